"""Twins of real arms in scenes: do they jam, and are they as strong as the arm?"""

import argparse
import logging
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import truetwin
from benchmarks.common import SHARED, row, twin_of
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.scores import score

MAKERS = SHARED / "models/so101"
SO101_SETS = ("so101_tape", "so101_sandrini", "so101_filmed", "so101_sage/train")
LOAD_NM, LOAD_S = 7.0, 1.0


def attached_mae(twin, file: str, episodes, contacts: bool) -> float:
    model = mujoco.MjModel.from_xml_path(str(MAKERS / file))
    arm = twin.attach(model)
    if not contacts:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    lines = (Timeline.of(episode, model.opt.timestep) for episode in episodes)
    readings = [arm.replay(mujoco.MjData(model), line) for line in lines]
    return 1000 * score(twin.robot, episodes, readings).arm.mae


def exported_mae(twin, episodes, contacts: bool) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        file = truetwin.export(twin, Path(scratch) / "twin.xml").file
        model = mujoco.MjModel.from_xml_path(str(file))
    readings = [replay_plain(model, twin.joint_names, e, contacts=contacts) for e in episodes]
    return 1000 * score(twin.robot, episodes, readings).arm.mae


def give_rad(twin, joint: str, direction: int) -> float:
    """Return how far a load moves a joint that is told to hold the zero pose."""
    model = mujoco.MjModel.from_xml_path(str(MAKERS / "so101_new_calib.xml"))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    arm, data, pose = twin.attach(model), mujoco.MjData(model), np.zeros(6)
    arm.reset(data, pose)
    data.joint(joint).qfrc_applied = direction * LOAD_NM
    while data.time < LOAD_S:
        arm.step(data, pose)
    return abs(data.joint(joint).qpos[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to keep the twins in")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch)
        twins = {name: twin_of(name, folder) for name in SO101_SETS}
    tests = {"so101_tape": ("so101_tape", "40:50"), "so101_sage/train": ("so101_sage/test", None)}
    for name, (logs, chosen) in tests.items():
        twin, options = twins[name], truetwin.LogOptions(episodes=chosen)
        episodes = truetwin.read_logs(SHARED / "data" / logs, twin=twin, options=options).episodes
        attached = [attached_mae(twin, "so101_new_calib.xml", episodes, on) for on in (True, False)]
        exported = [exported_mae(twin, episodes, on) for on in (True, False)]
        for form, (on, off) in (("attached", attached), ("exported", exported)):
            what = f"{name}, {form}: MAE with / without contacts"
            row(what, f"{on:.2f} / {off:.2f} mrad", "<= 1.2 x", on <= 1.2 * off)
        if name == "so101_tape":
            mae = attached_mae(twin, "scene.xml", episodes, True)
            row("  in the maker's scene, with its floor", f"{mae:.2f} mrad", "<= 8", mae <= 8)
    for name, twin in twins.items():
        joints = ("shoulder_lift", "elbow_flex")
        least = min(give_rad(twin, joint, sign) for joint in joints for sign in (-1, 1))
        row(f"{name}: least give under 7 N m, in 1 s", f"{least:.2f} rad", "> 1", least > 1)


if __name__ == "__main__":
    main()
