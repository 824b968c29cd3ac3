// Small plots side by side. `tracesOf` returns those of one panel.
function panels(id, items, across, xTitle, tracesOf) {
  const columns = Math.max(Math.min(across, items.length, Math.floor(document.body.clientWidth / 240)), 1);
  const rows = Math.ceil(items.length / columns);
  const layout = {
    height: 90 + 200 * rows, margin: { l: 60, r: 10, t: 40, b: 45 }, font: { family: "system-ui, sans-serif" },
    grid: { rows, columns, pattern: "independent", xgap: 0.3, ygap: 0.25 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
  };
  const traces = items.flatMap((item, k) => {
    const n = k ? k + 1 : "";
    layout[`yaxis${n}`] = { title: { text: label(item.name), standoff: 4 }, type: item.logarithmic ? "log" : "linear", minorloglabels: "complete", nticks: 6 };
    layout[`xaxis${n}`] = { title: { text: k >= items.length - columns ? xTitle : "" }, zeroline: false };
    return tracesOf(item).map((own) => ({ xaxis: `x${n}`, yaxis: `y${n}`, legendgroup: own.name, showlegend: !k, ...own }));
  });
  Plotly.newPlot(id, traces, layout, plotConfig);
}

const compared = (own, name, x) => [
  { name: "observed", x, y: unpack(own.observed), mode: "markers", marker: { size: 3, color: "#1c233066" } },
  { name: "base simulator", x, y: unpack(own.plain), mode: "lines", line: { width: 1.5, dash: "dot", color: "#b4500a" } },
  { name, x, y: unpack(own.predicted), mode: "lines", line: { width: 1.8, color: "#0b6bcb" } },
];
