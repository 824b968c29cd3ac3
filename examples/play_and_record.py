"""Play a CSV of commands on an SO-101 through LeRobot, and record a log that `fit` reads.

    truetwin probe --out probe.csv --units deg
    python examples/play_and_record.py probe.csv log.csv --port /dev/ttyACM0 --id my_follower

Run it in LeRobot's environment; it does not import truetwin. It has not been run on hardware.
"""

import argparse
import csv
import time
from pathlib import Path

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RAMP_PER_S = 20.0  # degrees, or points of the calibrated range
FURTHEST_START = 25.0


def read_commands(path):
    """Return (time, pose) pairs."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    if [name.removesuffix(" (deg)").removesuffix(".pos") for name in header] != ["time_s", *JOINTS]:
        raise SystemExit(f"{path} must have the columns time_s, {', '.join(JOINTS)}.")
    return [(float(row[0]), [float(cell) for cell in row[1:]]) for row in rows]


def play(robot, commands, log):
    """Ramp to the first command, then send each at its time. The log is written as it goes."""

    def read():
        seen = robot.get_observation()
        return [seen[f"{joint}.pos"] for joint in JOINTS]

    def send(pose):
        robot.send_action({f"{joint}.pos": x for joint, x in zip(JOINTS, pose, strict=True)})

    here, first = read(), commands[0][1]
    gaps = [b - a for a, b in zip(here, first, strict=True)]
    if max(map(abs, gaps[:5])) > FURTHEST_START:
        raise SystemExit(f"The arm is at {here}, far from the start {first}. Check the units too.")
    steps = round(50 * max(map(abs, gaps)) / RAMP_PER_S) + 1
    for step in range(1, steps + 1):
        send([a + gap * step / steps for a, gap in zip(here, gaps, strict=True)])
        time.sleep(1 / 50)

    writer = csv.writer(log)
    writer.writerow(["time_s", *(f"{j}_pos" for j in JOINTS), *(f"{j}_cmd" for j in JOINTS)])
    began = time.perf_counter()
    for due_s, pose in commands:
        time.sleep(max(began + due_s - time.perf_counter(), 0))
        state = read()
        now_s = time.perf_counter() - began
        send(pose)
        writer.writerow([f"{now_s:.6f}", *state, *pose])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", type=Path)
    parser.add_argument("log", type=Path, help="a new file")
    parser.add_argument("--port", required=True)
    parser.add_argument("--id", required=True, help="the name of the arm's calibration")
    parser.add_argument("--normalized", action="store_true", help="the commands are in -100..100")
    arguments = parser.parse_args()
    commands = read_commands(arguments.commands)

    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

    config = SO101FollowerConfig(
        port=arguments.port, id=arguments.id, use_degrees=not arguments.normalized
    )
    robot = SO101Follower(config)
    with arguments.log.open("x", newline="") as log:
        robot.connect()
        try:
            play(robot, commands, log)
        finally:
            robot.disconnect()


if __name__ == "__main__":
    main()
