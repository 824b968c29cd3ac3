"""What a policy meets of a task, whether it runs one episode at a time or many."""

import os
from collections.abc import Iterable

import gymnasium
import numpy as np

from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, STATE
from truetwin.tasks.environment.dealer import Dealer
from truetwin.tasks.environment.opening import OpenedTask, Sizes, open_as_dataset
from truetwin.tasks.generation.workcell import Workcell
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.twin import Twin

Task = str | os.PathLike[str] | OpenedTask | Dealer

FAR = 1e3
"""In any unit of the scene. Beyond it, a simulation has diverged."""


def dealer_of(
    task: Task,
    twin: Twin | str | os.PathLike[str] | None,
    mechanisms: MechanismFiles,
    cameras: Iterable[str] | Sizes | None,
    vary_looks: bool,
    stress: str | None,
    told: bool | None,
    seconds: float | None,
) -> Dealer:
    """Open a task with an environment's arguments. Environments may share a dealer."""
    if isinstance(task, Dealer):
        return task
    opened = open_as_dataset(task, twin, mechanisms)
    sizes = opened.sizes(cameras)
    if told is None:
        told = opened.terms.has_poses or not (sizes and opened.terms.cameras)
    return Dealer(Workcell(opened.filmed(sizes, vary_looks)), stress, told, seconds)


def spaces_of(dealer: Dealer) -> tuple[gymnasium.spaces.Dict, gymnasium.spaces.Box]:
    """Return the observation space and the action space, in the dataset's units."""
    cell, schema, box = dealer.cell, dealer.brief.schema, gymnasium.spaces.Box
    ends = np.array(cell.arms.bounds)
    ends = np.where(np.isfinite(ends), ends, np.array([[-2 * np.pi], [2 * np.pi]]))
    actions = np.sort(cell.features.action(ends), axis=0).astype(np.float32)
    far = np.abs(cell.features.state(np.full_like(ends, FAR) * [[-1], [1]])).max(axis=0)
    observations: dict[str, gymnasium.Space[np.ndarray]] = {
        STATE: box(-far.astype(np.float32), far.astype(np.float32)),
        ENVIRONMENT: box(-FAR, FAR, (len(schema.vectors[ENVIRONMENT].names),)),
    }
    for key, camera in schema.cameras.items():
        observations[key] = box(0, 255, (camera.height, camera.width, 3), np.uint8)
    return gymnasium.spaces.Dict(observations), box(actions[0], actions[1])
