"""Does the search find planted mechanisms, and do the intervals cover the planted values?

Each stand-in arm has ordinary servos (gain, damping, armature, delay, dry friction) and two to four
planted faults. Every planted fault counts towards recall, however small its effect turns out.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common import fit_so101, in_parallel, row
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.rigid_body import tool_positions
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

# Mechanisms that positions can hardly tell apart share a class. Those of ordinary servos have none.
CLASSES = {
    **dict.fromkeys(("delay", "dry_friction"), None),
    **dict.fromkeys(("speed_limit", "torque_limit", "acceleration_limit"), "saturation"),
    **dict.fromkeys(("backlash", "dead_band"), "play"),
    **dict.fromkeys(("payload", "held_payload", "link_mass", "zero_angle"), "mass"),
    **dict.fromkeys(("lower_stop", "upper_stop"), "stop"),
    **{n: n for n in ("lag", "integral_action", "zero_offset", "drift", "surface")},
    **{n: n for n in ("load_friction", "stribeck_friction")},
}
OF_THE_ARM = ("mass", "surface")

# A field of `Faults`: its mechanism, the comparable parameter, the range drawn, the joints allowed.
PLANTS = {
    "gear_loss": ("load_friction", "motor_share", (0.12, 0.3), (1, 2)),
    "breakaway": ("stribeck_friction", None, (0.5, 1.0), range(6)),
    "top_speed": ("speed_limit", "speed", (0.8, 1.6), range(6)),
    "top_torque": ("torque_limit", "limit", (1.0, 1.4), (0, 3, 4)),
    "smoothing_s": ("lag", "time_constant", (0.05, 0.12), range(6)),
    "integral_gain": ("integral_action", "gain", (8.0, 30.0), range(6)),
    "bias": ("zero_offset", "angle", (0.006, 0.03), range(6)),
    "creep": ("drift", "rate", (8e-4, 2e-3), range(6)),
    "play": ("backlash", "width", (0.01, 0.03), range(6)),
    "lowest": ("lower_stop", "position", (0.1, 0.25), range(5)),
    "highest": ("upper_stop", "position", (0.75, 0.9), range(5)),
    "density": ("link_mass", None, (1.4, 1.9), (2, 3)),
    "payload_kg": ("payload", None, (0.05, 0.15), None),
    "table_m": ("surface", None, (0.08, 0.2), None),
}
ORDINARY = {
    "gain": "servo.gain",
    "back_emf": "damping.coefficient",
    "rotor_inertia": "armature.inertia",
    "latency_s": "delay.time",
    "coulomb": "dry_friction.threshold",
}


@dataclass
class Outcome:
    planted: set
    found: set
    covered: dict  # by parameter name


def plant(seed: int, count: int, motions: list) -> tuple[Faults, set, dict]:
    """Return an arm, its (class, joint) pairs, and the true value of each comparable parameter."""
    rng, faults, commands = np.random.default_rng([seed, 3]), Faults.plain(seed), np.vstack(motions)
    truth = {
        f"{joint}.{name}": getattr(faults, field)[k]
        for field, name in ORDINARY.items()
        for k, joint in enumerate(SO101_JOINTS)
    }
    planted = set()
    for field in rng.permutation(list(PLANTS))[:count]:
        mechanism, key, ends, joints = PLANTS[field]
        value, joint = rng.uniform(*ends), None if joints is None else int(rng.choice(joints))
        if field in ("lowest", "highest"):
            value = np.quantile(commands[:, joint], value)
        if field == "table_m":  # below every first pose
            heights = tool_positions(builtin("so101"), commands)[:, 0, 2]
            value = min(np.quantile(heights, value), heights[:: len(motions[0])].min() - 0.005)
        if joint is None:
            faults = replace(faults, **{field: value})
        else:
            getattr(faults, field)[joint] = value
            truth |= {f"{SO101_JOINTS[joint]}.{mechanism}.{key}": value} if key else {}
        planted.add(label(mechanism, None if joint is None else SO101_JOINTS[joint]))
    return faults, planted, truth


def label(mechanism: str, joint: str | None) -> tuple:
    return CLASSES[mechanism], None if CLASSES[mechanism] in OF_THE_ARM else joint


def trial(seed: int, count: int | None = None) -> Outcome:
    motions = varied_motions(seed, 8, seconds=10)
    faults, planted, truth = plant(seed, 2 + seed % 3 if count is None else count, motions)
    arm = StandInArm(seed, faults)
    twin = fit_so101([arm.record(str(k), motion) for k, motion in enumerate(motions)]).twin
    found = {label(e.name, e.joint) for e in twin.effects if CLASSES.get(e.name) and not e.assumed}
    intervals = twin.intervals
    covered = {
        n: intervals[n].low <= x <= intervals[n].high for n, x in truth.items() if n in intervals
    }
    if found != planted:
        print(
            f"  arm {seed}: missed {planted - found or '-'}, added {found - planted or '-'}",
            flush=True,
        )
    return Outcome(planted, found, covered)


def plain_trial(seed: int) -> Outcome:
    return trial(seed, count=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=40)
    parser.add_argument("--plain-arms", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    arguments = parser.parse_args()
    seeds = range(
        arguments.first_seed, arguments.first_seed + arguments.arms + arguments.plain_arms
    )

    outcomes = in_parallel(trial, seeds[: arguments.arms])
    hits = sum(len(o.planted & o.found) for o in outcomes)
    for name, field in (("Precision", "found"), ("Recall", "planted")):
        total = sum(len(getattr(o, field)) for o in outcomes)
        row(name, f"{hits}/{total} = {hits / total:.0%}", ">= 90%", hits >= 0.9 * total)
    by_kind: dict[str, list[bool]] = {}
    for name, inside in (item for o in outcomes for item in o.covered.items()):
        by_kind.setdefault(name.split(".", 1)[1], []).append(inside)
    covered = np.concatenate(list(by_kind.values()))
    share = covered.mean()
    row(
        "95% intervals that cover the truth",
        f"{covered.sum()}/{len(covered)} = {share:.1%}",
        "88 to 99%",
        0.88 <= share <= 0.99,
    )
    for kind, inside in by_kind.items():
        row(f"  {kind}", f"{sum(inside)}/{len(inside)}")
    if plain := in_parallel(plain_trial, seeds[arguments.arms :]):
        clean = sum(not outcome.found for outcome in plain)
        row(
            "Plain arms to which nothing is added",
            f"{clean}/{len(plain)}",
            ">= 90%",
            clean >= 0.9 * len(plain),
        )


if __name__ == "__main__":
    main()
