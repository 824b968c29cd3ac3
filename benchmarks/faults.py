"""Faults of recording, planted at random in real logs; and false findings on sound ones."""

import argparse
import logging
import math
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.common import SHARED, row
from truetwin.commands.inspect.function import examine
from truetwin.logs.audit.gravity import payload_torques
from truetwin.logs.branches import on_one_turn
from truetwin.logs.cleaning import clean
from truetwin.logs.reading import Logs, open_logs
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.worlds.standin import StandInArm, varied_motions

SO101_SETS = ("so101_tape", "so101_sandrini", "so101_filmed", "so101_sage/test")
STAMPED_SETS = ("so101_tape", "so101_sandrini", "so101_filmed", "koch", "droid/train")
ALL_SETS = (*STAMPED_SETS, "so101_sage/test")
SOUND_SETS = (*ALL_SETS, "so101_sage", "droid", "franka_bag", "franka_csv", "rebot_b601", "piper")
KINDS = {
    *("swapped", "mirrored_joint", "model_zero", "slow_loop", "torque_drop_out", "episodes_joined"),
    *("leader_wrap", "encoder_wrap", "glitch", "commands_clipped", "payload"),
}
SERVO_GAIN = 14.0  # N m/rad, about what real SO-101s are fitted with
SERVO_LAG_S = 0.08
TOP_SPEED = 4.0


@cache
def logs_of(name: str) -> Logs:
    logs = open_logs(SHARED / "data" / name)
    on_one_clock = [
        replace(e, command_time_s=e.time_s, command=e.command_at(e.time_s))
        for e in logs.recording.episodes
    ]
    return replace(logs, recording=logs.recording.with_episodes(on_one_clock), findings=())


def some(episodes, rng, most_share=0.4):
    count = rng.integers(1, max(int(most_share * len(episodes)), 1) + 1)
    return rng.choice(len(episodes), count, replace=False).tolist()


def swap(episodes, joints, robot, rng):
    return [replace(e, position=e.command, command=e.position) for e in episodes], None


def recount(episodes, joint, sign, zero):
    for episode in episodes:
        for values in (episode.position, episode.command):
            values[:, joint] = sign * values[:, joint] + zero
    return episodes, None


def mirror(episodes, joints, robot, rng):
    return recount(episodes, rng.choice([1, 2, 3]), -1, 0.0)


def shift(episodes, joints, robot, rng):
    zero = rng.choice([-1, 1]) * np.radians(rng.uniform(45, 135))
    return recount(episodes, rng.choice([1, 2, 3]), 1, zero)


def slow_loop(episodes, joints, robot, rng):
    factor, chosen = rng.uniform(1.4, 3), some(episodes, rng)
    for k in chosen:
        e = episodes[k]
        true_s = e.time_s[0] + np.arange(0, e.duration_s, factor * np.median(np.diff(e.time_s)))
        position, command = (
            np.column_stack([np.interp(true_s, e.time_s, own) for own in values.T])
            for values in (e.position, e.command)
        )
        episodes[k] = Episode(e.name, true_s / factor, position, true_s / factor, command)
    return episodes, chosen


def drop_out(episodes, joints, robot, rng):
    """The joint sticks or sinks, and then hurries back. It must stray by 0.15 rad to count."""
    while True:
        e, joint = episodes[k := rng.integers(len(episodes))], rng.choice(joints)
        began_s = rng.uniform(e.time_s[0] + 0.5, e.time_s[-1] - 1.5)
        rows = np.flatnonzero((e.time_s > began_s) & (e.time_s < began_s + rng.uniform(1, 3)))
        sinking = rng.choice([0, rng.uniform(-0.4, 0.4)]) * (e.time_s[rows] - began_s)
        strayed = e.position[rows[0], joint] + sinking - e.position[rows, joint]
        if np.median(np.abs(strayed)) > 0.15:
            break
    e.position[rows, joint] += strayed
    left = np.abs(strayed[-1]) - TOP_SPEED * (e.time_s[rows[-1] + 1 :] - e.time_s[rows[-1]])
    e.position[rows[-1] + 1 :, joint] += np.sign(strayed[-1]) * np.maximum(left, 0)
    return episodes, [k]


def join(episodes, joints, robot, rng):
    """Each is cut short at random, since real ones often end where the next begins."""
    while True:
        first, second = (episodes[k] for k in rng.choice(len(episodes), 2, replace=False))
        head = first.frames(slice(int(rng.uniform(0.3, 1) * len(first.time_s))))
        if np.abs(head.position[-1] - second.position[0])[joints].max() > 0.15:
            break
    later_s = head.time_s[-1] + np.median(np.diff(head.time_s)) - second.time_s[0]
    time_s = np.append(head.time_s, second.time_s + later_s)
    position = np.vstack([head.position, second.position])
    k = episodes.index(first)
    episodes[k] = Episode(
        first.name, time_s, position, time_s, np.vstack([head.command, second.command])
    )
    return episodes, [k]


def wrapped(episodes, joints, rng, streams):
    joint = rng.choice(joints)
    edge = np.quantile(np.vstack([e.position for e in episodes])[:, joint], rng.uniform(0.8, 0.95))
    for episode in episodes:
        for values in (getattr(episode, stream) for stream in streams):
            values[values[:, joint] > edge, joint] -= math.tau
    return joint


def leader_wraps(episodes, joints, robot, rng):
    joint = wrapped(episodes, joints, rng, ["command"])
    if rng.random() < 0.7:  # Else only the log wraps.
        for e in episodes:
            gone = np.zeros(len(e.time_s))
            wanted = math.tau * np.round((e.command[:, joint] - e.position[:, joint]) / math.tau)
            for k, reach in enumerate(TOP_SPEED * np.diff(e.time_s), 1):
                gone[k] = gone[k - 1] + np.clip(wanted[k - 1] - gone[k - 1], -reach, reach)
            e.position[:, joint] += gone
    return episodes, None


def follower_wraps(episodes, joints, robot, rng):
    wrapped(episodes, joints, rng, ["position", "command"][: rng.integers(1, 3)])
    return episodes, None


def bad_cell(episodes, joints, robot, rng):
    e = episodes[k := rng.integers(len(episodes))]
    size = rng.choice([-1, 1]) * math.exp(rng.uniform(math.log(0.2), math.log(3)))
    e.position[rng.integers(len(e.time_s)), rng.choice(joints)] += size
    return episodes, [k]


def clipped(episodes, joints, robot, rng):
    """Real readings cannot be clipped afterwards, so a simple servo plays the real commands."""
    errors = np.abs(np.vstack([e.command - e.position for e in episodes]))[:, joints]
    distance = rng.uniform(0.25, 0.6) * np.sort(np.quantile(errors, 0.99, axis=0))[-2]
    for e in episodes:
        goal = e.position[0]
        for k, period_s in enumerate(np.diff(e.time_s)):
            share = 1 - math.exp(-period_s / SERVO_LAG_S)
            e.position[k + 1] = (
                np.round((e.position[k] + share * (goal - e.position[k])) * 652) / 652
            )
            goal = e.position[k] + np.clip(e.command[k] - e.position[k], -distance, distance)
    return episodes, None


def payload(episodes, joints, robot, rng):
    mass_kg, chosen = rng.uniform(0.1, 0.3), some(episodes, rng)
    for k in chosen:
        episodes[k].position[:] += (
            mass_kg * payload_torques(robot, episodes[k].position) / SERVO_GAIN
        )
    return episodes, chosen


PLANTS = {
    swap: ({"swapped"}, ALL_SETS),
    mirror: ({"mirrored_joint"}, SO101_SETS),
    shift: ({"model_zero"}, SO101_SETS),
    slow_loop: ({"slow_loop"}, STAMPED_SETS),
    drop_out: ({"torque_drop_out"}, ALL_SETS),
    join: ({"episodes_joined"}, ALL_SETS),
    leader_wraps: ({"leader_wrap"}, ALL_SETS),
    follower_wraps: ({"encoder_wrap"}, ALL_SETS),
    bad_cell: ({"glitch"}, ALL_SETS),
    clipped: ({"commands_clipped"}, SO101_SETS),
    payload: ({"payload"}, SO101_SETS),
}


def findings_of(logs: Logs, episodes) -> list:
    """Repair the episodes as reading does, and inspect them."""
    names = logs.recording.joint_names
    in_si = [Channel(name, name, "rad", 1.0) for name in names]
    cleaned, found = clean(episodes, in_si, names)
    wrapped = {finding.joint for finding in found if finding.kind == "encoder_wrap"}
    recording = on_one_turn(logs.recording.with_episodes(cleaned), wrapped, None)
    inspection = examine(replace(logs, recording=recording, findings=tuple(found)))[0]
    return [finding for finding in inspection.findings if finding.kind in KINDS]


def is_found(plant, seed: int, verbose: bool) -> bool:
    (kinds, sets), rng = PLANTS[plant], np.random.default_rng([seed, list(PLANTS).index(plant)])
    logs = logs_of(name := sets[seed % len(sets)])
    copies = [
        replace(e, position=e.position.copy(), command=e.command.copy())
        for e in logs.recording.episodes
    ]
    episodes, chosen = plant(copies, np.flatnonzero(logs.robot.arm_joints), logs.robot, rng)
    findings = findings_of(logs, episodes)
    words = (
        " ".join(f.message for f in findings if f.kind in kinds)
        .replace(",", " ")
        .replace(". ", " ")
    )
    found = bool(words) and all(episodes[k].name in words.split() for k in chosen or ())
    if verbose and (not found or any(f.kind not in kinds for f in findings)):
        print(
            f"  {seed} {name} {found} {chosen}", *(f.message[:150] for f in findings), sep="\n     "
        )
    return found


def stand_in_logs(seed: int) -> Logs:
    arm, robot = StandInArm(seed), builtin("so101")
    episodes = [arm.record(str(k), motion) for k, motion in enumerate(varied_motions(seed, 6, 10))]
    channels = tuple(Channel(name, name, "rad", 1.0) for name in SO101_JOINTS)
    return Logs(Recording(SO101_JOINTS, tuple(episodes), channels), robot, "", (), ("",) * 6, ())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--arms", type=int, default=40)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(arguments.first_seed, arguments.first_seed + 20)
    for plant in (own for own in PLANTS if not arguments.only or own.__name__ in arguments.only):
        found = sum(is_found(plant, seed, arguments.verbose) for seed in seeds)
        row(f"{plant.__name__}: found", f"{found} of 20", ">= 18", found >= 18)
    if arguments.only:
        return
    sound = {
        "real sets": [open_logs(SHARED / "data" / name) for name in SOUND_SETS],
        "simulated arms": [stand_in_logs(seeds[0] + k) for k in range(arguments.arms)],
    }
    for what, each in sound.items():
        false = [f for logs in each for f in examine(logs)[0].findings if f.kind in KINDS]
        row(f"{len(each)} sound {what}: false findings", str(len(false)), "none", not false)
        for finding in false:
            print(f"  {finding.message[:200]}")


if __name__ == "__main__":
    main()
