const episodes = {{ episodes | tojson }};
const sharedShapes = {{ shapes | tojson }};
const [picker, slider, button, view] = ["picker", "frame", "play", "view"].map((id) => document.getElementById(id));
const pen = view.getContext("2d"), pitch = 0.45;
let shown, shapes, turn = 0.9, clock = 0;

function choose() {
  const episode = episodes[picker.value];
  shapes = (episode.shapes ?? sharedShapes).map((shape) => ({ ...shape, corners: unpack(shape.corners) }));
  shown = { ...episode, poses: unpack(episode.poses) };
  slider.max = shown.poses.length / shapes.length / 12 - 1;
  slider.value = clock = 0;
}

// To the screen's x and y, and the distance towards the viewer.
function project([x, y, z]) {
  const [dx, dy, dz] = [x - shown.middle[0], y - shown.middle[1], z - shown.table], scale = 250 / shown.reach;
  const near = dx * Math.cos(turn) + dy * Math.sin(turn), right = dy * Math.cos(turn) - dx * Math.sin(turn);
  return [500 + scale * right, 400 + scale * (near * Math.sin(pitch) - dz * Math.cos(pitch)), near * Math.cos(pitch) + dz * Math.sin(pitch)];
}

function hull(points) {
  const half = (ordered) => ordered.reduce((chain, c) => {
    for (let [a, b] = chain.slice(-2); b && (b[0] - a[0]) * (c[1] - a[1]) <= (b[1] - a[1]) * (c[0] - a[0]); [a, b] = chain.slice(-2)) chain.pop();
    return [...chain, c];
  }, []).slice(0, -1);
  const sorted = [...points].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  return [...half(sorted), ...half(sorted.reverse())];
}

function paint(points, fill, edge) {
  pen.beginPath();
  for (const [x, y] of hull(points)) pen.lineTo(x, y);
  pen.closePath();
  Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineJoin: "round" }).fill();
  pen.stroke();
}

// Each name goes under its shape, unless another is already there.
function writeNames(placed) {
  const taken = [];
  Object.assign(pen, { font: "13px system-ui, sans-serif", textAlign: "center", fillStyle: "#1c2330", strokeStyle: "#ffffffcc", lineWidth: 3 });
  for (const { shape, points } of placed.filter(({ shape }) => shape.label)) {
    const x = points.reduce((sum, point) => sum + point[0], 0) / points.length, y = Math.max(...points.map((point) => point[1])) + 13;
    const half = pen.measureText(shape.label).width / 2;
    if (taken.some((name) => Math.abs(name.x - x) < name.half + half + 4 && Math.abs(name.y - y) < 13)) continue;
    taken.push({ x, y, half });
    pen.strokeText(shape.label, x, y);
    pen.fillText(shape.label, x, y);
  }
  pen.lineWidth = 1;
}

function draw() {
  const ring = ([x, y, z], radius) => Array.from({ length: 40 }, (_, k) => project([x + radius * Math.cos(k / 6.3), y + radius * Math.sin(k / 6.3), z]));
  pen.clearRect(0, 0, view.width, view.height);
  paint(ring([...shown.middle, shown.table], 0.85 * shown.reach), "#f5f6f8", "#dfe3ea");
  for (const top of shown.stands) {
    paint([...top, ...top.map(([x, y]) => [x, y, shown.table])].map(project), "#cfd4dd", "#b3bac6");
    paint(top.map(project), "#e4e8ee", "#b3bac6");
  }
  for (const target of shown.targets) paint(ring(target, 0.025), "#1b8a4b22", "#1b8a4b");
  const placed = shapes.map((shape, k) => {
    const pose = shown.poses.subarray((slider.value * shapes.length + k) * 12), points = [];
    for (let c = 0; c < shape.corners.length; c += 3) {
      const [x, y, z] = shape.corners.subarray(c);
      points.push(project([0, 4, 8].map((r) => pose[r] * x + pose[r + 1] * y + pose[r + 2] * z + pose[r + 3])));
    }
    return { shape, points, near: shape.floor ? pose[11] - 100 : project([pose[3], pose[7], pose[11]])[2] };
  });
  for (const { shape, points } of placed.sort((a, b) => a.near - b.near)) paint(points, ...shape.colours);
  writeNames(placed.reverse());
  document.getElementById("clock").textContent = `${(slider.value * shown.period).toFixed(1)} s.`;
}

picker.onchange = choose;
slider.oninput = () => { button.textContent = "play"; clock = slider.value * shown.period; };
button.onclick = () => { button.textContent = button.textContent === "play" ? "pause" : "play"; };
view.onpointermove = (event) => { if (event.buttons) turn -= event.movementX / 150; };
choose();
setInterval(() => {
  if (button.textContent === "pause") slider.value = Math.floor((clock += 0.05) / shown.period) % (+slider.max + 1);
  draw();
}, 50);
