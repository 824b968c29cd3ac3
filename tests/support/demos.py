"""Demonstrations by the stand-in arm, on objects and tables whose true places are known."""

import copy
import csv
from dataclasses import dataclass
from functools import cache

import numpy as np
import yaml

import truetwin
from support.twins import make_twin
from truetwin.robots.builtin import builtin
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import upright
from truetwin.tasks.scene.execution import Rollout
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.twin.store import write_twin
from truetwin.worlds.pickplace.bench import StandInBench
from truetwin.worlds.pickplace.operator import REST, Carry, carrying, demonstrate
from truetwin.worlds.standin import Faults

RATE_HZ, TABLE_M, FINGERTIP_M = 30, -0.021, 0.006
SIZE_M = (0.016, 0.03, 0.02)
PICK, PLACE = (0.22, 0.07, -0.9), (0.24, -0.08, -1.4)  # x, y and yaw


@dataclass(frozen=True)
class Shown:
    rollout: Rollout
    commands: np.ndarray
    objects: np.ndarray


@cache
def gripper():
    return Gripper(builtin("so101"))


@cache
def show(moves=((PICK, PLACE, 0.0),), objects=(PICK,), size_m=SIZE_M, stand_m=0.0, seed=0):
    """Each move is a pick, a place, and the height of the place over the table."""
    items = [Item(f"thing_{k}", Shape("box", size_m), 0.8, 700, 0.015) for k in range(len(objects))]
    scene = Tabletop(gripper(), items, [], 1, 1 / RATE_HZ)

    def at(spot, height_m):
        return upright([*spot[:2], TABLE_M + height_m], spot[2])

    poses = np.array([at(spot, size_m[2] / 2) for spot in objects])
    stands = [at(moves[0][1], stand_m)] if stand_m else []
    bench = StandInBench(scene, Faults.draw(1), Arrangement(TABLE_M, stands, poses), REST)
    carries = [Carry(at(a, FINGERTIP_M), at(b, FINGERTIP_M + up), size_m[0]) for a, b, up in moves]
    rng = np.random.default_rng(seed)
    stops = [stop for carry in carries for stop in carrying(carry, gripper(), rng)]
    rollout, commands = demonstrate(bench, gripper(), stops, 1 / RATE_HZ, rng)
    return Shown(rollout, commands, rollout.objects(scene))


def write_log(path, episodes, frames=slice(None)):
    """Write demonstrations as a CSV in degrees."""
    names = builtin("so101").joint_names
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        columns = [f"{kind}_{name} (deg)" for kind in ("state", "command") for name in names]
        writer.writerow(["episode", "time", *columns])
        for number, shown in enumerate(episodes):
            rows = np.degrees(np.hstack([shown.rollout.readings[:-1], shown.commands]))[frames]
            writer.writerows([number, k / RATE_HZ, *row] for k, row in enumerate(rows.round(4)))
    return path


def annotated(folder, episodes=None, twin=None, **options):
    """Write a twin and a log into a folder, and annotate the log."""
    (folder / "twin").mkdir(parents=True)
    write_twin(twin or make_twin(), folder / "twin")
    log = write_log(folder / "demos.csv", episodes or [show()])
    return truetwin.annotate(log, folder / "twin", folder / "task.yaml", **options)


def edited(task, name, **changes):
    """Write a copy of a task beside it. Keys are paths, with __ between their parts."""
    content = copy.deepcopy(yaml.safe_load(task.read_text(encoding="utf-8")))
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("__"))
        node = content
        for key in parents:
            node = node[key]
            node = node.get("inferred", node) if isinstance(node, dict) else node
        node[last] = value
    copied = task.with_name(f"{name}.yaml")
    copied.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
    return copied
