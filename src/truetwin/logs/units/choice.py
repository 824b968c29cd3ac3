"""Decide each joint's unit, with the evidence."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from truetwin.logs.recording import SHARE_UNITS
from truetwin.logs.units.encoder import (
    FULL_SCALE,
    LEAST_TICKS_PEAK,
    TICKS_PER_TURN,
    Lattice,
    find_lattice,
    step_alike,
)
from truetwin.logs.units.kinds import (
    ARM_UNITS,
    FAR_BEYOND,
    OLD_ZEROS,
    AmbiguousUnitsError,
    Column,
    Decision,
)

_TURN_RAD = math.tau + 0.1
_MOST_RADIANS = 2 * _TURN_RAD
_MOST_DEGREES = 800.0
_BEYOND_LIMITS_RAD = 1.5  # Real arms pass a model's limits, and may have other zeros.
_REACH_DEG = {"deg": (-120, 120), "old-deg": (-30, 210)}  # of shoulder_lift and elbow_flex
_FINE_ROUNDING = 1e-3  # With three decimals, a peak of just 100 is no accident.
_AS_BEFORE = "as in the twin or the first log"
_PEAKS = {  # that an arm's values may have, and still be believed to be in an earlier log's unit
    "rad": (0.0, math.inf),
    "deg": (_TURN_RAD, _MOST_DEGREES),
    "old-deg": (_TURN_RAD, _MOST_DEGREES),
    "normalized": (_TURN_RAD, 110.0),
    "ticks": (LEAST_TICKS_PEAK, math.inf),
}


@dataclass(frozen=True)
class _Arm:
    """What the hinges have shown, for the grippers and slides to lean on."""

    unit: str
    lattice: Lattice | None
    as_before: bool
    lerobot: bool

    @property
    def angle(self) -> str:
        """The arm's unit as far as it can apply to a gripper."""
        return "deg" if self.unit in ("old-deg", "normalized") else self.unit


def decide_units(columns: Sequence[Column], forced: str | None) -> list[Decision]:
    """Decide on one unit for the arm's hinges, and then on each gripper's and slide's."""
    lerobot = any(column.is_lerobot for column in columns)
    hinges = [c for c in columns if _is_hinge(c) and not c.is_gripper]
    hinges = hinges or [c for c in columns if _is_hinge(c) and c.slides is None]
    units_before = Counter(c.known_unit for c in hinges)
    before = units_before.most_common(1)[0][0] if hinges else None
    # Hinges that differed from the rest before, by an exception in --units, are judged apart.
    hinges = [c for c in hinges if c.known_unit == before and not c.forced]
    undecided = [c for c in hinges if not c.stated]
    lattice = _lattice(undecided or hinges, by_commands=any(c.known for c in columns))

    if forced:
        shared = Decision(forced, "set by --units")
    elif undecided:
        shared = _arm_unit(undecided, lattice, before, lerobot)
    else:
        declared = (_declared(c) for c in (*hinges, *columns) if not c.is_gripper)
        shared = next((d for d in declared if d and d.unit in ARM_UNITS), Decision("rad", ""))
    arm = _Arm(shared.unit, lattice, before in (None, shared.unit), lerobot)
    covered = hinges if forced else undecided
    return [shared if c in covered else _declared(c) or _other_unit(c, arm) for c in columns]


def _is_hinge(column: Column) -> bool:
    hint = column.forced or column.stated or column.known_unit or "si"
    return not column.slides and hint in (*ARM_UNITS, "si")


def _declared(column: Column) -> Decision | None:
    if column.forced:
        return Decision(column.forced, "set by --units")
    if column.stated:
        si = "m" if column.slides else "rad"
        return Decision(si if column.stated == "si" else column.stated, "the file says so")
    return None


def _lattice(hinges: Sequence[Column], by_commands: bool) -> Lattice | None:
    lattice = find_lattice([column.numbers.states for column in hinges])
    if lattice or not by_commands:
        return lattice
    # A log to replay need not have states. A leader arm's steps tell the unit as well.
    commands = [column.numbers.commands for column in hinges]
    lattice = find_lattice(commands)
    if lattice is None or (lattice.unit == "normalized" and step_alike(commands)):
        return None
    return replace(lattice, seen_in="commands")


def _arm_unit(
    columns: Sequence[Column], lattice: Lattice | None, before: str | None, lerobot: bool
) -> Decision:
    if before and _still_in(before, columns, lattice):
        return Decision(before, _AS_BEFORE)
    if all(map(_like_grouped_ticks, columns)):
        raise AmbiguousUnitsError(
            "The units are ambiguous: values such as 2.048 fit radians, and ticks with a thousands"
            " separator. Pass --units rad, or save the table without such separators."
        )
    so101 = all(column.so101_role for column in columns)
    if so101 and (reason := _old_zeros(columns, lattice, lerobot)):
        return Decision("old-deg", reason)
    if lattice is None:
        return _arm_unit_by_size(columns, so101)
    states = [column.numbers.states for column in columns]
    if lattice.unit == "normalized" and not so101 and step_alike(states):
        raise AmbiguousUnitsError(
            "The units are ambiguous: every joint has the same step, which fits a coarse encoder in"
            " degrees as well as LeRobot's -100..100. Pass --units deg or --units normalized."
        )
    return Decision(lattice.unit, lattice.evidence)


def _like_grouped_ticks(column: Column) -> bool:
    states = column.numbers.states
    grouped = (states.values >= 1) & (states.values <= TICKS_PER_TURN / 1000)
    plain = (states.values >= 100) & (states.values < 1000) & (states.values % 1 == 0)
    three_decimals = 1e-4 < states.rounding < 1e-3
    return three_decimals and bool((grouped | plain).all())


def _still_in(unit: str, columns: Sequence[Column], lattice: Lattice | None) -> bool:
    least, most = _PEAKS[unit]
    peak = max(column.peak for column in columns)
    if unit in ("deg", "old-deg") and _only_zeros(columns) not in (None, unit):
        return False
    if lattice:
        return lattice.unit == unit.removeprefix("old-") and peak <= most
    return _fit_radians(columns) if unit == "rad" else least < peak <= most


def _only_zeros(columns: Sequence[Column]) -> str | None:
    """Return "deg" or "old-deg" if an SO-100's degrees are within reach by just those zeros."""
    moved = [column for column in columns if column.so101_role in OLD_ZEROS]
    fitting = [unit for unit, reach in _REACH_DEG.items() if all(c.within(*reach) for c in moved)]
    return fitting[0] if len(fitting) == 1 else None


def _fit_radians(columns: Sequence[Column]) -> bool:
    return all(
        c.peak <= _MOST_RADIANS
        and c.within(c.low - _BEYOND_LIMITS_RAD, c.high + _BEYOND_LIMITS_RAD)
        for c in columns
    )


def _arm_unit_by_size(columns: Sequence[Column], so101: bool) -> Decision:
    peak = max(column.peak for column in columns)
    if peak > _MOST_DEGREES:
        if all(column.within(-200, TICKS_PER_TURN + 200) for column in columns):
            return Decision("ticks", f"values reach {peak:.0f}, and stay within 0..4096")
        raise AmbiguousUnitsError(
            f"Values reach {peak:.4g}, which fits no unit that truetwin knows. Check the columns,"
            " or pass --units."
        )
    if peak <= _TURN_RAD and _fit_radians(columns):
        return Decision("rad", f"no value passes {peak:.2f}")
    if peak <= _TURN_RAD or _fit_radians(columns):
        raise AmbiguousUnitsError(
            f"The units are ambiguous: values reach {peak:.1f}, which is a lot for radians and"
            " little for degrees. Pass --units rad or --units deg."
        )
    if _ends_at_full_scale(columns):
        return Decision("normalized", "the states reach exactly ±100, and never pass it")
    beyond = [c.name for c in columns if not c.within(*_degrees_allowed(c))]
    if beyond and peak <= FULL_SCALE and not so101:
        raise AmbiguousUnitsError(
            f"The units are ambiguous: in degrees, {beyond[0]} is far outside the model's range,"
            " and all values fit LeRobot's -100..100. Pass --units normalized or --units deg."
        )
    if so101 and peak <= FULL_SCALE:
        raise AmbiguousUnitsError(
            "The units are ambiguous: the values fit both degrees and LeRobot's -100..100, and the"
            " states show no encoder steps to tell by. Pass --units deg or --units normalized."
        )
    steps = ", and do not step like -100..100" if peak <= FULL_SCALE else ""
    return Decision("deg", f"values reach {peak:.1f}, too large for radians{steps}")


def _ends_at_full_scale(columns: Sequence[Column]) -> bool:
    """Tell whether states were clipped to -100..100. Coarse ones may hit 100 by chance."""
    states = [column.numbers.states for column in columns]
    peak = max(float(abs(own.values).max(initial=0)) for own in states)
    return peak == 100 and all(own.rounding < _FINE_ROUNDING for own in states)


def _degrees_allowed(column: Column) -> tuple[float, float]:
    slack = FAR_BEYOND * (column.high - column.low)
    return math.degrees(column.low - slack), math.degrees(column.high + slack)


def _old_zeros(columns: Sequence[Column], lattice: Lattice | None, lerobot: bool) -> str | None:
    """Give the reason to read an SO-100's degrees by the zeros from before June 2025."""
    peak = max(column.peak for column in columns)
    if (lattice and lattice.unit != "deg") or not _TURN_RAD < peak <= _MOST_DEGREES:
        return None
    if all(column.name.startswith("main_") for column in columns):
        return "the names begin with main_, as before June 2025"
    if any(column.name.endswith(".pos") for column in columns):
        return None
    if not all(c.within(*_REACH_DEG["old-deg"]) for c in columns if c.so101_role in OLD_ZEROS):
        return None
    if _only_zeros(columns) == "old-deg":
        return "shoulder_lift or elbow_flex passes 120°, which only the old zeros allow"
    if lerobot and lattice and lattice.ticks_per_turn == TICKS_PER_TURN:
        return f"{lattice.evidence}, as LeRobot's did before June 2025"
    return None


def _other_unit(column: Column, arm: _Arm) -> Decision:
    """Decide for a gripper or a slide, whose unit need not be the arm's."""
    if column.known_unit and arm.as_before and _same_scale(column):
        return Decision(column.known_unit, _AS_BEFORE)
    return _slide_unit(column, arm) if column.slides else _gripper_unit(column, arm)


def _slide_unit(column: Column, arm: _Arm) -> Decision:
    travel = column.high - column.low
    if column.within(column.low - travel / 4, column.high + travel / 4):
        return Decision("m", "the values fit the model's travel in metres")
    if not column.is_gripper:
        return Decision("mm", "the values pass the model's travel in metres")
    narrowest = 2 * abs(column.closed - column.fingers_meet)
    if column.within(narrowest - travel / 4, narrowest + 2 * travel + travel / 4):
        return Decision("opening-m", "the values fit twice a finger's travel in metres")
    if share := _share_unit(column, arm):
        return share
    raise AmbiguousUnitsError(
        f"Cannot tell the unit of {column.name}. Pass --units {column.name}=UNIT."
    )


def _gripper_unit(column: Column, arm: _Arm) -> Decision:
    if arm.unit == "ticks" and column.peak > 110:
        return Decision("ticks", "as the arm")
    angular = arm.lattice if arm.lattice and arm.lattice.unit in ("deg", "rad") else None
    if angular and column.numbers.states.steps_by(angular.step):
        return Decision(arm.angle, "it steps as the arm does")
    if share := _share_unit(column, arm):
        return share
    if column.so101_role and arm.unit == "deg" and column.within(0, 100):
        return Decision("percent", "assumed, as LeRobot does: the values stay within 0..100")
    return Decision(arm.angle, "assumed to be the arm's")


def _share_unit(column: Column, arm: _Arm) -> Decision | None:
    """Recognise a fraction or a percentage of the travel."""
    fitting = [u for u in ("fraction", "percent") if _is_share(column, SHARE_UNITS[u])]
    for unit in fitting:
        if ticks := column.numbers.states.range_ticks(0, SHARE_UNITS[unit]):
            return Decision(unit, f"the states step by {SHARE_UNITS[unit]:g}/{ticks}")
    if not fitting:
        return None
    unit = fitting[0]
    as_lerobot = column.so101_role and arm.lerobot and arm.unit == "deg"
    usual = as_lerobot or arm.unit in ("normalized", "old-deg")
    if usual and (unit == "percent" or column.span < 0.05):
        return Decision("percent", "LeRobot logs this gripper in percent")
    if unit == "fraction":
        unlike_the_arm = arm.unit != "rad"
    else:
        unlike_the_arm = arm.unit == "ticks" or (arm.unit == "rad" and column.peak > _TURN_RAD)
    if column.slides or unlike_the_arm:
        return Decision(unit, f"the values stay within 0..{SHARE_UNITS[unit]:g}")
    return None


def _is_share(column: Column, full: float) -> bool:
    return column.within(-0.1 * full, 1.1 * full)


def _same_scale(column: Column) -> bool:
    """Tell whether the earlier mapping takes this column's numbers to sensible positions."""
    if (known := column.known) is None:
        return False
    if known.unit in ("deg", "ticks", "percent", "mm") and _is_share(column, 1.0):
        return column.span < 0.3  # or else it has become a fraction
    room = min(column.high - column.low, math.tau)
    ends = (
        known.scale * x + known.offset for x in (column.numbers.smallest, column.numbers.largest)
    )
    return all(column.low - room < end < column.high + room for end in ends)
