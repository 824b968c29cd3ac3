const episodes = {{ episodes | tojson }}, period = {{ period_s }};
const [picker, slider, button] = ["picker", "frame", "play"].map((id) => document.getElementById(id));
const pen = document.getElementById("arm").getContext("2d");
const curve = (name, values) => ({ name, y: unpack(values), x0: period, dx: period, mode: "lines", line: { width: 1.2 } });
const layout = (height, text) => ({
  height, margin: { l: 70, r: 10, t: 30, b: 45 }, font: { family: "system-ui, sans-serif" }, showlegend: true,
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" }, xaxis: { title: { text: "time, s" } }, yaxis: { title: { text } },
});
Plotly.newPlot("errors", episodes.map((e) => curve(`seed ${e.seed}`, e.error_mm)), layout(320, "error at the tip, mm"), plotConfig);

let shown;
function choose() {
  const episode = episodes[picker.value];
  shown = { errors: unpack(episode.error_mm), skeleton: unpack(episode.skeleton), path: unpack(episode.path) };
  slider.max = Math.max(shown.errors.length - 1, 0);
  const torques = episode.torques.map((values, k) => curve(`joint ${k + 1}`, values));
  Plotly.newPlot("torques", torques, layout(440, "commanded torque, N m"), plotConfig);
}

const place = (points, k) => [170 + 240 * points[2 * k], 230 - 240 * points[2 * k + 1]];
function stroke(points, first, count, color, width) {
  Object.assign(pen, { strokeStyle: color, lineWidth: width, lineCap: "round", lineJoin: "round" });
  pen.beginPath();
  for (let k = first; k < first + count; k++) pen.lineTo(...place(points, k));
  pen.stroke();
}

function draw() {
  const frame = +slider.value, count = shown.skeleton.length / 2 / shown.errors.length;
  pen.clearRect(0, 0, 420, 420);
  stroke(shown.path, 0, shown.path.length / 2, "#b9d8f7", 2);
  stroke(shown.skeleton, frame * count, count, "#1c2330", 7);
  pen.beginPath();
  pen.arc(...place(shown.path, frame), 8, 0, 7);
  Object.assign(pen, { strokeStyle: "#2b93f5", lineWidth: 2 }).stroke();
  document.getElementById("clock").textContent = `${((frame + 1) * period).toFixed(2)} s, ${(shown.errors[frame] ?? 0).toFixed(2)} mm`;
}

picker.onchange = choose;
slider.oninput = () => { button.textContent = "play"; };
button.onclick = () => { button.textContent = button.textContent === "play" ? "pause" : "play"; };
choose();
setInterval(() => {
  if (button.textContent === "pause") slider.value = (+slider.value + 2) % (+slider.max + 1);
  draw();
}, 2000 * period);
