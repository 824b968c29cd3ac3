"""`imitate arm`: from a LeRobot dataset to a policy."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.verify.function import verify
from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import LogError, PolicyError
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.formats.lerobot.meta import read_meta
from truetwin.logs.formats.lerobot.reader import is_dataset, read_lerobot
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, STATE
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.reading import warn_or_refuse
from truetwin.tasks.generation.journalled import disturbed_frames
from truetwin.tasks.policies.chunks import STEPS, TrainingSet, train_policy
from truetwin.tasks.policies.policy import Policy
from truetwin.tasks.recorder.audit import is_recorded

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ArmImitation:
    """A trained policy, and what it was trained on."""

    policy: Policy
    out: Path
    episodes: int
    frames: int
    steps: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        about = self.policy.description
        sizes = {"episodes": self.episodes, "frames": self.frames, "steps": self.steps}
        return {"out": str(self.out), **sizes, "fps": about.fps, "chunk": about.chunk}


def imitate_arm(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] = "policy",
    *,
    steps: int | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> ArmImitation:
    """Train on `observation.state`, `observation.environment_state` and `action`."""
    if seed < 0:
        raise PolicyError(f"--seed must not be negative, and is {seed}.")
    folder, steps = Path(out), STEPS if steps is None else steps
    output = storage.Output(folder, "policy", force, folder=True)
    lessons = _read_lessons(os.fspath(dataset))
    policy = train_policy(lessons, steps, seed, progress)
    with output.publish() as draft:
        policy.write(draft)
    return ArmImitation(policy, folder, len(lessons.actions), sum(map(len, lessons.actions)), steps)


def _read_lessons(location: str) -> TrainingSet:
    folder = hub.fetch(location)[0] if hub.is_address(location) else Path(location)
    if not is_dataset(folder):
        problem = "is not a LeRobot dataset" if folder.exists() else "does not exist"
        raise LogError(f"{location} {problem}. Pass a folder such as `expand` writes.")
    is_sound = is_recorded(folder)
    if is_sound and (problems := verify(folder).problems):
        is_sound = False
        logger.warning(
            "%s has changed since it was recorded; see `truetwin verify`.", problems[0].file
        )
    meta = read_meta(folder)[0]
    if meta.features and ENVIRONMENT not in meta.features:
        raise LogError(
            f"{location} has no {ENVIRONMENT}, from which the policy sees where things are."
            " `expand` writes it, unless given --source-features."
        )
    arm, scene = (read_lerobot(folder, ReadOptions(state=key)) for key in (STATE, ENVIRONMENT))
    warn_or_refuse([*arm.findings, *arm.skipped.values()])
    pairs = [(arm.episodes[k], scene.episodes[k]) for k in arm.episodes if k in scene.episodes]
    if not pairs or not arm.command_names:
        raise LogError(f"{location} has no episode with {STATE}, {ENVIRONMENT} and action.")
    for joints, objects in pairs:
        if not all(
            np.abs(values).max() < 1e9
            for values in (joints.position, joints.command, objects.position)
        ):
            raise LogError(f"Episode {joints.name} of {location} has a value that is not finite.")
    periods_s = np.concatenate([np.diff(joints.time_s) for joints, _ in pairs])
    if not meta.fps and not (periods_s > 0).any():
        raise LogError(f"{location} gives no rate, and its timestamps show none.")
    disturbed = disturbed_frames(folder) if is_sound else {}
    return TrainingSet(
        [joints.position for joints, _ in pairs],
        [objects.position for _, objects in pairs],
        [joints.command for joints, _ in pairs],
        (arm.state_names, scene.state_names, arm.command_names),
        meta.fps or round(1 / float(np.median(periods_s[periods_s > 0])), 3),
        meta.robot_type,
        [disturbed.get(joints.number, range(0)) for joints, _ in pairs],
    )
