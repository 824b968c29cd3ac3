"""`make conformance`: `truetwin play` drives LeRobot's real SO101Follower, over mock servos.

This runs in LeRobot's environment, where truetwin is installed beside it. Every claim is checked
on what reached the servos, in their own ticks.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from servos import P_GAIN, TORQUE, Servos

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RANGES = np.array([(700, 3388), (850, 3195), (900, 3100), (950, 3184), (0, 4095), (2000, 3452)])
FOLDED = [3.0, -99.0, 93.0, 70.0, -2.0, 2.0]  # degrees and percent; the model overlaps here
UPRIGHT = [0.0, -20.0, 15.0, 25.0, 0.0, 30.0]


def ticks_of(values, unit="deg"):
    """Convert as LeRobot's documentation says, without its code or ours."""
    values, span = np.array(values, dtype=float), np.diff(RANGES)[:, 0]
    ticks = RANGES.mean(axis=1) + values * (4095 / 360 if unit == "deg" else span / 200)
    ticks[..., 5] = RANGES[5, 0] + values[..., 5] * span[5] / 100
    return ticks


def start(*arguments):
    command = [sys.executable, "-m", "truetwin", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, code=0):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == code, (process.returncode, out, errors)
    assert "Traceback" not in errors, errors
    return out + errors


def run(*arguments, code=0):
    return finish(start(*arguments), code)


def write_commands(name, rows):
    header = ["time_s", *(f"{joint} (deg)" for joint in JOINTS[:5]), "gripper (percent)"]
    table = np.column_stack([np.arange(len(rows)) / 50, rows])
    np.savetxt(name, table, delimiter=",", header=",".join(header), comments="")


def sweep(seconds, gripper=30.0):
    rows = np.tile([*UPRIGHT[:5], gripper], (50 * seconds, 1))
    rows[:, 0] = 50 * np.sin(np.arange(len(rows)) / 50)
    return rows


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rows_in(log):
    return len(Path(log).read_text().splitlines()) - 1 if Path(log).exists() else 0


def goals_of(servos):
    return np.array([goals for _, goals, _, torque in servos.history if torque.all()])


def assert_gentle_and_released_folded(servos):
    powered = [(goals - ticks)[torque > 0] for _, goals, ticks, torque in servos.history]
    assert np.abs(next(own for own in powered if len(own))).max() <= 1  # no leap at switching on
    assert np.abs(np.diff(goals_of(servos)[:, :5], axis=0)).max() < 80  # 7° a command
    last = max(k for k, (*_, torque) in enumerate(servos.history) if torque.all())
    released_at = servos.history[last + 1][2]
    assert np.abs(released_at - ticks_of(FOLDED))[1:3].max() < 70
    assert not servos.register(TORQUE).any()


def assert_sent(servos, wanted):
    """Nearly every row reached the servos, to a tick. A busy machine may skip a few."""
    misses = np.abs(goals_of(servos)[None] - wanted[:, None]).max(axis=2).min(axis=1)
    assert np.mean(misses <= 1.01) > 0.9, misses


def check_probes():
    calibration = {
        joint: {"id": k + 1, "drive_mode": 0, "homing_offset": 0}
        | {"range_min": int(RANGES[k, 0]), "range_max": int(RANGES[k, 1])}
        for k, joint in enumerate(JOINTS)
    }
    file = Path(os.environ["HF_LEROBOT_CALIBRATION"]) / "robots/so_follower/mine.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(calibration))
    for unit, flags in (("deg", ()), ("normalized", ("--id", "mine"))):
        name = f"{unit}.csv"
        run("probe", "--out", name, "--seconds", 14, "--units", unit, "--calibration", file)
        with Servos(RANGES, ticks_of(FOLDED)) as servos:
            run("play", "so101", name, "--port", servos.port, *flags)
        assert_sent(servos, ticks_of(np.loadtxt(name, delimiter=",", skiprows=1)[:, 1:], unit))
        assert_gentle_and_released_folded(servos)
        assert (servos.register(P_GAIN) == 16).all()
        print(f"ok: plays a probe in {unit}, with a ramp from rest and back")

    fitted = start("fit", "deg.log.csv", "normalized.log.csv", "--out", "twin", "--json")
    result = json.loads(fitted.communicate()[0])
    assert result["robot"] == "so101"
    assert result["held_out"]["after"]["arm"]["mae"] < 0.01
    print("ok: fit reads the logs with no flag")

    run("probe", "twin", "--out", "dataset", "--seconds", 14)
    dataset = LeRobotDataset("local/probe", root="dataset")
    with Servos(RANGES, ticks_of(FOLDED)) as servos:
        run("play", "twin", "dataset", "--port", servos.port)
    assert_sent(servos, ticks_of([dataset[k]["action"].numpy() for k in range(len(dataset))]))
    print("ok: plays a probe's dataset, which LeRobot loads too")


def check_stops():
    write_commands("sweep.csv", sweep(20))
    with Servos(RANGES, ticks_of(FOLDED)) as servos:
        process = start("play", "twin", "sweep.csv", "--port", servos.port, "--out", "cut.csv")
        wait_for(lambda: rows_in("cut.csv") > 60)
        process.send_signal(signal.SIGINT)
        finish(process, 130)
    assert 60 < rows_in("cut.csv") < 200
    assert_gentle_and_released_folded(servos)
    print("ok: Ctrl-C brings the arm to rest before the torque goes, and keeps the log")

    with Servos(RANGES, ticks_of(FOLDED)) as servos:
        servos.walls[0, 1] = wall = ticks_of([15, 0, 0, 0, 0, 0])[0]
        said = run("play", "twin", "sweep.csv", "--port", servos.port, code=1)
    assert "shoulder_pan" in said
    assert goals_of(servos)[:, 0].max() - wall < 30 * 4095 / 360
    assert not servos.register(TORQUE).any()
    print("ok: stops at an obstacle, and comes to rest")

    with Servos(RANGES, ticks_of(FOLDED)) as servos:
        process = start("play", "twin", "sweep.csv", "--port", servos.port, "--out", "lost.csv")
        wait_for(lambda: rows_in("lost.csv") > 20)
        servos.mute = True
        assert "torque is still on" in finish(process, 2)
    assert rows_in("lost.csv") > 20
    print("ok: a bus that goes dead keeps the log, and the torque")


def check_a_held_object():
    write_commands("carry.csv", sweep(2, gripper=0.0))
    goals = ticks_of([*UPRIGHT[:5], 0.0]).round().tolist()
    with Servos(RANGES, ticks_of([*UPRIGHT[:5], 10.0]), powered=True, goals=goals) as servos:
        servos.walls[5, 0] = servos.ticks[5] = ticks_of([0, 0, 0, 0, 0, 10.0])[5]
        assert "holding something" in run(
            "play", "twin", "sweep.csv", "--port", servos.port, code=2
        )
        assert not servos.history
        run("play", "twin", "carry.csv", "--port", servos.port)
    assert goals_of(servos)[:, 5].max() <= RANGES[5, 0] + 1
    assert all(torque.all() for *_, torque in servos.history[:-6])
    print("ok: an arm that holds something keeps its torque and its grip until it is at rest")


def check_refusals():
    before = set(Path().iterdir())
    run("play", "twin", "sweep.csv", "--port", "no-such-port", code=2)
    other = RANGES + np.array([0, 200]) * (np.arange(6) == 1)[:, None]
    for ranges, flags, cause in (
        ([(0, 4095)] * 6, (), "not calibrated"),
        (other, ("--id", "mine"), "does not have the calibration"),
    ):
        with Servos(ranges, ticks_of(FOLDED)) as servos:
            assert cause in run("play", "twin", "sweep.csv", "--port", servos.port, *flags, code=2)
        assert not servos.history
    assert set(Path().iterdir()) == before
    print("ok: a wrong port or a wrong arm moves nothing, and leaves nothing behind")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["HF_LEROBOT_CALIBRATION"] = str(Path(folder) / "calibration")
        for check in (check_probes, check_stops, check_a_held_object, check_refusals):
            check()
    print("Playing conforms.")
