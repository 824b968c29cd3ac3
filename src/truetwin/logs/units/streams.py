"""Find the unit of a log's commands, where it is not the unit of its states.

An arm follows its commands. So they are in the unit that puts them where the states are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.logs.units.conversion import Conversion, convert
from truetwin.logs.units.encoder import FULL_SCALE, NO_READINGS, Readings
from truetwin.logs.units.kinds import LENGTH_UNITS, AmbiguousUnitsError, Column
from truetwin.logs.units.survey import side_by_side

_FEWEST_ROWS = 20
_FOLLOWS = 0.7  # the correlation from which a joint tells anything of its commands' scale
_GROSS = 8.0  # A servo that drops its load may move a fifth as far; ticks are 11 to a degree.
_MOST_HELD = 1.0  # rad or m of commands, against which friction may hold a joint
_CLEAR_GAIN = 2.0  # the factor by which another unit must cut the error
_MOST_STRETCH = 1.5  # between the two streams' spreads, once they are in one unit
_NEAR_TIE = 1.25  # Errors within this factor do not tell two units apart.
_SAG_RAD = 0.1  # how far a sound joint may stay from its command
_SAG_M = 0.003
_ANGLE_UNITS = ("rad", "deg", "ticks", "normalized")
_SHARES = ("fraction", "percent")


@dataclass(frozen=True, eq=False)
class StreamPair:
    """Some states of one joint and the commands that they answer, as the file has them."""

    state: Floats
    command: Floats

    @cached_property
    def likeness(self) -> float:
        """The correlation of the two, or 0 if either stands still."""
        if len(self.state) < _FEWEST_ROWS or not (np.ptp(self.state) and np.ptp(self.command)):
            return 0.0
        return float(np.corrcoef(self.state, self.command)[0, 1])

    @property
    def follows(self) -> bool:
        """Whether the joint moves with its commands, or against them."""
        return abs(self.likeness) > _FOLLOWS

    @cached_property
    def ratio(self) -> float:
        """How many times as far the states move as the commands."""
        return float(self.state.std() / self.command.std())

    @property
    def is_gross(self) -> bool:
        """Whether the two move alike, and yet cannot be in one unit."""
        return self.follows and not 1 / _GROSS < self.ratio < _GROSS

    @cached_property
    def least_error(self) -> float:
        """The error that is left with whatever scale and zero suit the commands."""
        gap = self.state - np.sign(self.likeness) * self.ratio * self.command
        return float(np.median(np.abs(gap - np.median(gap))))

    @property
    def is_suspect(self) -> bool:
        """Whether another unit might fit clearly better."""
        return self.follows and self.error(1.0, 0.0) > _CLEAR_GAIN * self.least_error

    def error(self, scale: float, offset: float) -> float:
        """Return the usual distance of the states from `scale * command + offset`."""
        return float(np.median(np.abs(self.state - scale * self.command - offset)))


def compare_streams(episodes: Sequence[Episode]) -> list[StreamPair]:
    """Sample each joint, at the lag that makes its two streams most alike."""
    samples = side_by_side(episodes)
    return [
        max((StreamPair(s[:, k], c[:, k]) for s, c in samples), key=lambda own: abs(own.likeness))
        for k in range(episodes[0].position.shape[1])
    ]


@dataclass(frozen=True, eq=False)
class Streams:
    """One joint: what its states are read as, and what is known of its commands."""

    column: Column
    states: Conversion
    commands: Readings
    seen: StreamPair
    stated: str | None  # the commands' unit, by the file

    @property
    def unit(self) -> str:
        """The states' unit."""
        return self.states.channel.unit

    @property
    def follows(self) -> bool:
        """Whether its motion tells anything. Friction may hold a joint against small commands."""
        if not (self.seen.is_gross and self.seen.ratio < 1):
            return self.seen.follows
        return bool(abs(self.states.channel.scale) * np.ptp(self.seen.command) > _MOST_HELD)

    @property
    def is_gross(self) -> bool:
        """Whether it follows commands that cannot be in the states' unit."""
        return self.follows and self.seen.is_gross

    @property
    def candidates(self) -> list[str]:
        """The units that the commands may be in, the states' own first."""
        plain = LENGTH_UNITS if self.states.channel.slides else _ANGLE_UNITS
        shares = _SHARES if self.column.is_gripper else ()
        barred = "normalized" if self.column.is_gripper else "opening-m"
        return [self.unit, *(unit for unit in (*plain, *shares) if unit not in (self.unit, barred))]

    def to_states(self, unit: str) -> tuple[float, float]:
        """Return the scale and offset that take commands in `unit` to the states' unit."""
        scale, offset = self._as(unit).channel.command_mapping
        own_scale, own_offset = self.states.channel.command_mapping
        return scale / own_scale, (offset - own_offset) / own_scale

    def error(self, unit: str) -> float:
        """Return the usual error in radians or metres, with the commands read in `unit`."""
        own, (scale, offset) = self.states.channel, self._as(unit).channel.command_mapping
        return abs(own.scale) * self.seen.error(
            scale / own.scale, (offset - own.offset) / own.scale
        )

    def stretch(self, unit: str) -> float:
        """Return by how much the two streams' spreads then differ, as a logarithm."""
        return abs(float(np.log(self.seen.ratio / abs(self.to_states(unit)[0]))))

    def is_explained(self, unit: str) -> bool:
        """Tell whether `unit` fits nearly as well as any scale and zero would."""
        own = self.states.channel
        least = abs(own.scale) * self.seen.least_error
        return self.error(unit) < _CLEAR_GAIN * least + (_SAG_M if own.slides else _SAG_RAD)

    def is_exact(self, unit: str) -> bool:
        """Tell whether `unit` converts to the states' unit with no guess at a range or a zero."""
        return unit == self.unit or not (self.states.is_guess or self._as(unit).is_guess)

    def _as(self, unit: str) -> Conversion:
        if unit == self.unit:
            return self.states
        # The commands' steps show a leader arm's range, which is only a guess at this arm's.
        column = replace(self.column, known=None)
        blind = convert(replace(column, numbers=replace(column.numbers, states=NO_READINGS)), unit)
        if blind.is_guess and unit == "normalized":
            numbers = replace(column.numbers, states=self.commands)
            blind = replace(convert(replace(column, numbers=numbers), unit), is_guess=True)
        return replace(blind, channel=replace(blind.channel, flipped=self.states.channel.flipped))


def command_units(joints: Sequence[Streams]) -> list[str]:
    """Return the unit of each joint's commands, or raise why it cannot be known."""
    units = _by_motion(joints) if any(j.follows for j in joints) else _as_before(joints)
    for joint, unit in zip(joints, units, strict=True):
        _check(joint, unit)
    return units


def _by_motion(joints: Sequence[Streams]) -> list[str]:
    """Judge the arm's hinges together, and then whatever they leave open."""
    arm = [j for j in joints if not (j.column.is_gripper or j.states.channel.slides)]
    arm = [j for j in arm if j.unit == arm[0].unit and j.stated in (None, j.unit)]
    shared = _unit_of([joint for joint in arm if joint.follows])
    units = []
    for joint in joints:
        if joint.stated not in (None, joint.unit):
            unit = joint.stated or joint.unit
        elif joint in arm and shared:
            unit = shared
        elif joint.follows and (shared or joint.is_gross or joint.column.is_gripper):
            unit = _unit_alone(joint, arm_differs=bool(shared))
        else:
            unit = _unit_at_rest(joint, shared)
        units.append(unit)
    return units


def _unit_of(arm: Sequence[Streams]) -> str | None:
    """Return another unit than the states', if it clearly suits these joints' commands better."""
    if not arm:
        return None
    own = arm[0].unit
    errors = {unit: sum(joint.error(unit) for joint in arm) for unit in arm[0].candidates}
    best = min(errors, key=errors.__getitem__)
    # An SO-101's ranges are near ±100°, and sag can hide the difference.
    within_scale = all(np.abs(joint.seen.command).max() <= FULL_SCALE for joint in arm)
    if best == "deg" != own and within_scale and errors["normalized"] < _NEAR_TIE * errors[best]:
        best = "normalized"
    if 2 * sum(joint.is_gross for joint in arm) > len(arm):
        return None if best == own else best
    # A joint with another zero can look like another unit, but its spread does not.
    stretches = [sum(joint.stretch(unit) for joint in arm) for unit in (best, own)]
    is_better = _CLEAR_GAIN * errors[best] < errors[own] and stretches[0] < stretches[1]
    return best if is_better and not any(joint.is_gross for joint in arm) else None


def _unit_alone(joint: Streams, arm_differs: bool) -> str:
    """A gripper that closes on things falls short, so beside a sound arm it takes strong proof."""
    # No log has just one joint in -100..100, which is easily taken for degrees.
    best = min(
        (u for u in joint.candidates if u != "normalized" or u == joint.unit), key=joint.error
    )
    is_jammed = (
        joint.is_gross and joint.seen.ratio < 1 and joint.stretch(best) > np.log(_MOST_STRETCH)
    )
    if is_jammed and not arm_differs:
        return joint.unit
    if joint.is_gross or (arm_differs and not joint.is_explained(joint.unit)):
        return best
    is_proven = joint.is_exact(best) and joint.is_explained(best)
    is_better = _CLEAR_GAIN * joint.stretch(best) < joint.stretch(joint.unit)
    return best if is_proven and is_better and not joint.is_explained(joint.unit) else joint.unit


def _unit_at_rest(joint: Streams, shared: str | None) -> str:
    """Where its motion tells nothing, the arm's unit may still suit a joint's level better."""
    if shared is None or shared not in joint.candidates:
        return joint.unit
    return min(joint.unit, shared, key=joint.error)


def _as_before(joints: Sequence[Streams]) -> list[str]:
    """A log to replay may have only first states. It keeps the twin's units if those suit them."""
    before = [
        j.column.known.command_unit if j.column.known and j.column.known_unit == j.unit else None
        for j in joints
    ]
    plain = [joint.stated or joint.unit for joint in joints]
    kept = [j.stated or unit or j.unit for j, unit in zip(joints, before, strict=True)]
    if kept == plain or not len(joints[0].seen.state):
        return kept
    first = [replace(j, seen=StreamPair(j.seen.state[:1], j.seen.command[:1])) for j in joints]
    return min(kept, plain, key=lambda units: sum(map(Streams.error, first, units)))


def _check(joint: Streams, unit: str) -> None:
    """Refuse a unit that rests on a guess, or that the motion contradicts."""
    name, own = joint.column.name, joint.unit
    if unit == own and not (joint.is_gross and joint.seen.ratio > 1):
        return
    if joint.follows and (unit == own or joint.stretch(unit) > np.log(_MOST_STRETCH)):
        cause = f"{name} moves {joint.seen.ratio:.3g} times as far as its commands"
    elif not joint.is_exact(unit):
        raise AmbiguousUnitsError(
            f"States and commands are in different units: {name} is in {own}, and its commands"
            f" may be in {unit}. Converting them takes the servo's range and zero. Pass"
            " --calibration, or log both in one unit."
        )
    elif joint.follows and not (unit == joint.stated or joint.is_explained(unit)):
        cause = f"the commands of {name} are nearest to {unit}, but do not meet its states in that"
    else:
        return
    raise AmbiguousUnitsError(
        f"States and commands are in different units: {cause}. With the states in {own}, no unit"
        " makes the two agree. Check the states' unit (--units), or log both in one unit."
    )
