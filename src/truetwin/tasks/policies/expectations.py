"""What a policy was trained to see and send, and whether a task speaks the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.errors import PolicyError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature
from truetwin.logs.units.encoder import FULL_SCALE, Readings
from truetwin.logs.units.ranges import LEROBOT_TICK_RAD
from truetwin.tasks.environment.opening import OpenedTask, Sizes
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.policies.policy import Description

_BEYOND = 0.3  # of a joint's whole range; no arm was commanded that far outside it
_TIMES_SMALLER = 8.0  # Radians are 57 times smaller than degrees, and fractions 100 than percent.
_APART = 0.1  # of a joint's whole range, between where two datasets have it
_FLOAT32 = 3e-5  # the rounding of a value near 100
_ENOUGH_JOINTS = 3  # One joint's two extremes fit a lattice by luck once in some hundreds.
_CONVERT = "Train on data in the task's units, or make the task from the policy's own dataset."


@dataclass(frozen=True, eq=False)
class Expectations:
    """Keys are a dataset's. What is not known of a policy is left out, or None."""

    sizes: Mapping[str, int]  # of its vectors, the action included
    cameras: Mapping[str, tuple[int, int] | None] = field(default_factory=dict)  # width and height
    ranges: Mapping[str, Floats] = field(default_factory=dict)  # (2, size) in its training data
    fps: float | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, about: Description) -> "Expectations":
        """Take those of truetwin's own policy."""
        names = {STATE: about.state, ENVIRONMENT: about.environment, ACTION: about.action}
        ranges = {ACTION: np.array([about.lowest, about.highest])}
        return cls({key: len(own) for key, own in names.items()}, {}, ranges, about.fps, names)

    @property
    def observed(self) -> list[str]:
        """The vectors that it reads."""
        return [key for key in self.sizes if key != ACTION]

    def check_features(self, vectors: Mapping[str, Feature], fps: int) -> None:
        """Refuse other vectors, or another rate."""
        for key, size in self.sizes.items():
            if key not in vectors:
                raise PolicyError(f"It reads {key}, which a twin cannot give.")
            ours, theirs = vectors[key].names, self.names.get(key)
            if size != len(ours) or (theirs and [*map(key_of, theirs)] != [*map(key_of, ours)]):
                raise PolicyError(
                    f"The policy's {key} is {', '.join(theirs) if theirs else f'{size} numbers'},"
                    f" but here it is {', '.join(ours)}. Train on a dataset of this task."
                )
        if self.fps not in (None, fps):
            raise PolicyError(f"The policy acts at {self.fps:g} fps, but this task runs at {fps}.")

    def cameras_in(self, opened: OpenedTask) -> Sizes:
        """Return the cameras to film for it, if the dataset or the task has them at its sizes."""
        sizes = {}
        for name, size in self.cameras.items():
            known = [
                own[name] for own in (opened.terms.cameras, opened.task_cameras) if name in own
            ]
            if not known:
                has = listed([*{**opened.terms.cameras, **opened.task_cameras}]) or "none"
                raise PolicyError(
                    f"It looks through a camera {name!r}, and the task has {has}. Add it to the"
                    " task's cameras, or rename one there."
                )
            if size and size not in known:
                raise PolicyError(
                    f"It was trained on {name} at {size[0]}x{size[1]}, and here that is"
                    f" {known[0][0]}x{known[0][1]}. If the real camera films at that size, set its"
                    " width and height in the task."
                )
            sizes[name] = size or known[0]
        return sizes

    def check_units(self, cell: Workcell) -> list[str]:
        """Refuse a policy whose statistics are in other units. Return lesser doubts."""
        if not {STATE, ACTION} & set(self.ranges):
            return ["It has no statistics of its training data, so its units were not checked."]
        episodes, doubts = cell.brief.recording.episodes, []
        shown = np.vstack([episode.position[episode.has_reading] for episode in episodes])
        ends = np.array([shown.min(axis=0), shown.max(axis=0), *cell.arms.bounds])
        for key, convert in ((STATE, cell.features.state), (ACTION, cell.features.action)):
            if key in self.ranges:
                covered, possible = np.sort(convert(ends).reshape(2, 2, -1), axis=1)
                doubts += self._compared(cell, key, covered, possible)
        self._check_scale(cell)
        if ENVIRONMENT in self.ranges and np.abs(self.ranges[ENVIRONMENT]).max() > 10:
            raise PolicyError(f"Its {ENVIRONMENT} is not in metres, as a task's is. {_CONVERT}")
        return doubts[:1]

    def _compared(self, cell: Workcell, key: str, covered: Floats, possible: Floats) -> list[str]:
        theirs, channels = self.ranges[key], cell.features.channels[key]
        whole, arm = np.ptp(possible, axis=0), _on_the_arm(cell, key)

        def contrast(k: int) -> str:
            return (
                f"In its training data, {channels[k].name} of {key} runs from {theirs[0, k]:.4g} to"
                f" {theirs[1, k]:.4g}; in the task's, from {covered[0, k]:.4g} to"
                f" {covered[1, k]:.4g} ({channels[k].unit})."
            )

        beyond = np.maximum(possible[0] - theirs[0], theirs[1] - possible[1]) / whole
        if np.nanmax(beyond) > _BEYOND:
            raise PolicyError(
                f"It speaks other units. {contrast(int(np.nanargmax(beyond)))} {_CONVERT}"
            )
        for part in (arm, ~arm):
            ours, its = (np.abs(own).max(axis=0) * part for own in (covered, theirs))
            if ours.max() > _TIMES_SMALLER * its.max():
                raise PolicyError(
                    f"It speaks other units. {contrast(int(ours.argmax()))} {_CONVERT}"
                )
        apart = np.maximum(covered[0] - theirs[1], theirs[0] - covered[1]) / whole
        cause = "It was trained on another task, or on an arm with other zeros."
        return [f"{cause} {contrast(int(apart.argmax()))}"] if apart.max() > _APART else []

    def _check_scale(self, cell: Workcell) -> None:
        """Degrees and LeRobot's -100..100 have the same size, but not the same encoder steps."""
        if STATE not in self.ranges:
            return
        arm = _on_the_arm(cell, STATE)
        units = {c.unit for c, own in zip(cell.features.channels[STATE], arm, strict=True) if own}
        states = self.ranges[STATE][:, arm]
        ticks = np.ptp(states, axis=0) / np.degrees(LEROBOT_TICK_RAD)
        slack = 2 * _FLOAT32 / np.degrees(LEROBOT_TICK_RAD)
        by_degrees = np.sum((np.abs(ticks - np.rint(ticks)) < slack) & (ticks > 0.5))
        in_degrees = by_degrees >= _ENOUGH_JOINTS or np.abs(states).max() > 1.05 * FULL_SCALE
        sent = self.ranges.get(ACTION, np.zeros((2, len(arm))))[:, _on_the_arm(cell, ACTION)]
        by_range = sum(Readings(own, _FLOAT32).may_be_normalized for own in states.T)
        normalized = not in_degrees and (by_range >= _ENOUGH_JOINTS or (np.abs(sent) == 100).any())
        if (units == {"deg"} and normalized) or (units == {"normalized"} and in_degrees):
            theirs, ours = ("-100 to 100", "degrees")[:: 1 if normalized else -1]
            raise PolicyError(
                f"It speaks other units: by its statistics, its joints are in {theirs}, and the"
                f" task's are in {ours} (LeRobot's use_degrees). {_CONVERT}"
            )


def _on_the_arm(cell: Workcell, key: str) -> Bools:
    twin = cell.brief.twin
    joints = [twin.joint_names.index(channel.joint) for channel in cell.features.channels[key]]
    return np.asarray(twin.robot.arm_joints[joints])
