"""Stands in for your tracker: a puck that a fan blows, and that the air slows.

It writes blown.csv and thrown.csv here. Then: truetwin discover scene.xml blown.csv thrown.csv
"""

from pathlib import Path

import mujoco
import numpy as np

SCENE = Path(__file__).with_name("scene.xml")
HEADER = "time,puck_x,puck_y,puck_z,puck_qw,puck_qx,puck_qy,puck_qz,fan_on"


def record(path, rng, fan_n=0.05, drag=0.1, noise_m=0.001, throw=0.0, fan_s=(0, 0), scene=SCENE):
    """Track at about 30 Hz, with jitter and dropped frames. The air acts at every physics step."""
    model = mujoco.MjModel.from_xml_path(str(scene))
    data, puck, rows = mujoco.MjData(model), model.body("puck").id, []
    data.qvel[0] = throw
    frames_s = np.arange(110) / 30 + np.append(0, rng.uniform(-0.003, 0.003, 109))
    for time_s in frames_s[np.append(True, rng.random(109) > 0.04)]:
        while data.time < time_s - model.opt.timestep / 2:
            velocity, blows = data.qvel[:3], fan_s[0] <= data.time < fan_s[1]
            air_n = -drag * np.linalg.norm(velocity) * velocity
            data.xfrc_applied[puck, :3] = air_n + np.array([fan_n * blows, 0, 0])
            mujoco.mj_step(model, data)
        turn = data.qpos[3:7] + rng.normal(0, 0.004, 4)
        pose = *rng.normal(data.qpos[:3], noise_m), *turn / np.linalg.norm(turn)
        rows.append([1.7e9 + data.time, *pose, fan_s[0] <= data.time < fan_s[1]])
    np.savetxt(path, rows, ["%.5f"] * 8 + ["%d"], ",", header=HEADER, comments="")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    record("blown.csv", generator, fan_s=(0.52, 1.91))
    record("thrown.csv", generator, throw=0.9)
