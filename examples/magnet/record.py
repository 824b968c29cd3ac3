"""Stands in for your hardware: plain MuJoCo writes two recordings to the working folder."""

from pathlib import Path

import mujoco
import numpy as np

PULL_N, REACH_M, DRAG = 0.9, 0.09, 0.35

model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("scene.xml")))
model.dof_damping[0] = DRAG
rng = np.random.default_rng(0)
for name, on, off in (("short.csv", 20, 45), ("long.csv", 30, 160)):
    data, lines = mujoco.MjData(model), ["time,cart.slide,magnet.on"]
    for step in range(250):
        running = on <= step < off
        lines.append(f"{step / 50},{rng.normal(data.qpos[0], 0.0005):.5f},{running:d}")
        data.qfrc_applied[0] = running * PULL_N * np.exp((data.qpos[0] - 0.15) / REACH_M)
        mujoco.mj_step(model, data, 10)
    Path(name).write_text("\n".join(lines) + "\n")
