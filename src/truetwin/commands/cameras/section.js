{% if video.found %}
{
  const scene = {{ video.scene | tojson }};
  const xyz = ([x, y, z]) => ({ x, y, z });
  const [i, j, k] = scene.faces;
  const names = [...new Set(scene.cameras.map((camera) => camera.name))];
  const colours = ["#0b6bcb", "#b4500a", "#1a8a4a", "#8a3fb0"];
  Plotly.newPlot("cameras-3d", [
    { type: "mesh3d", ...xyz(scene.vertices), i, j, k, color: "#c9ced8", flatshading: true, hoverinfo: "skip" },
    { type: "scatter3d", ...xyz(scene.tool), mode: "markers", name: "where the tool went", hoverinfo: "skip",
      marker: { size: 1.5, color: "#5b6575" } },
    ...scene.cameras.map((camera, place) => ({
      type: "scatter3d", ...xyz(camera.path), mode: "lines", name: label(camera.name), legendgroup: camera.name,
      showlegend: scene.cameras.findIndex((other) => other.name === camera.name) === place,
      hovertext: label(`${camera.name}, ${camera.episodes}`), hoverinfo: "text",
      line: { width: 3, color: colours[names.indexOf(camera.name) % colours.length] },
    })),
  ], { legend: { x: 0 }, margin: { l: 0, r: 0, t: 0, b: 0 }, scene: { aspectmode: "data", camera: { eye: { x: 1.9, y: 1.1, z: 0.9 } } } }, plotConfig);
}
{% endif %}
