"""An episode as a dataset's frames, in the names and units of the source logs."""

from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.logs.columns import key_of
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature, Schema
from truetwin.logs.recording import Recording
from truetwin.robots.poses import to_vectors
from truetwin.tasks.generation.units import ColumnUnits
from truetwin.tasks.planning.layouts import PlacedLayout
from truetwin.tasks.planning.planner import Plan
from truetwin.tasks.planning.script import Script
from truetwin.tasks.scene.execution import Rollout
from truetwin.tasks.scene.naming import pose_names
from truetwin.tasks.scene.tabletop import Tabletop

RECOVERY = "recovery"


def own_features(
    recording: Recording, objects: Sequence[str], recovery: bool
) -> dict[str, Feature]:
    """Return the vectors of a generated dataset."""
    joints = Feature(tuple(channel.name for channel in recording.channels))
    marks = {RECOVERY: Feature((RECOVERY,))} if recovery else {}
    return {ACTION: joints, STATE: joints, ENVIRONMENT: Feature(pose_names(objects)), **marks}


def targets_of(script: Script, setting: PlacedLayout, plan: Plan, frames: int) -> Floats:
    """Return (frames, objects, 4, 4): where each object goes next, or else where it is to stay."""
    targets = np.tile(setting.resting(script.steps, len(script.steps)), (frames, 1, 1, 1))
    for step, at, place in list(zip(script.steps, plan.events, setting.places, strict=True))[::-1]:
        targets[: at.end + 1, step.item] = place
    return targets


class Features(ColumnUnits):
    """The state is simulated and the action is what was sent. Neither is the plan."""

    def __init__(
        self, recording: Recording, scene: Tabletop, schema: Schema, bounds: tuple[Floats, Floats]
    ) -> None:
        self._scene, self._keys = scene, list(schema.vectors)
        sent, shown = (
            [recording.channels[k] for k in _columns(recording, schema.vectors[key])]
            for key in (ACTION, STATE)
        )
        super().__init__(recording, sent, shown, bounds)
        self.channels = {ACTION: sent, STATE: shown}

    def of(
        self, rollout: Rollout, actions: Floats, targets: Floats, disturbed: bool
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return the frames, and the observation after the last action."""
        objects = rollout.objects(self._scene)
        told = self._scene.told(objects[0])
        poses = np.concatenate([objects[:, told], targets[:, told]], axis=1).reshape(-1, 4, 4)
        observed = {
            STATE: self.state(rollout.readings),
            ENVIRONMENT: to_vectors(poses).reshape(len(targets), -1),
        }
        frames = {key: values[:-1] for key, values in observed.items()} | {
            ACTION: self.action(actions),
            RECOVERY: np.full((len(actions), 1), float(disturbed)),
        }
        terminal = {key: values[-1] for key, values in observed.items() if key in self._keys}
        return {key: frames[key] for key in self._keys}, terminal


def source_schema(source: Schema, generated: Mapping[str, Feature]) -> Schema:
    """Return another dataset's schema, if all of its vectors can be generated."""
    for key in (ACTION, STATE):
        if key not in source.vectors:
            raise TaskError(f"The source dataset has no {key}, so its features cannot be matched.")
    for key, feature in source.vectors.items():
        same = key in generated and len(feature.names) == len(generated[key].names)
        if not same or (key == ENVIRONMENT and feature.names != generated[key].names):
            raise TaskError(
                f"The source dataset's {key} has values that a twin cannot give. Remove that"
                " feature from a copy of it, and annotate the copy; or leave out"
                " --source-features."
            )
    return source


def _columns(recording: Recording, feature: Feature) -> list[int]:
    """A source may list its commands in another order than its states."""
    ours, theirs = [key_of(c.name) for c in recording.channels], list(map(key_of, feature.names))
    return (
        [ours.index(key) for key in theirs]
        if sorted(ours) == sorted(theirs)
        else list(range(len(ours)))
    )
