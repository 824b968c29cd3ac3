"""`demonstrate pick-place`: a scripted operator on a stand-in arm."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import ACTION, Schema
from truetwin.logs.formats.lerobot.stream import NewEpisode, write_dataset
from truetwin.logs.formats.lerobot.tables import stored_vectors
from truetwin.worlds.pickplace.chores import CHORES, FPS
from truetwin.worlds.pickplace.footage import Cameras
from truetwin.worlds.pickplace.world import StandInWorld


@dataclass(frozen=True)
class PickPlaceDemonstrations:
    """A LeRobot dataset of the stand-in arm."""

    out: Path
    episodes: int
    frames: int

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {"out": str(self.out), "episodes": self.episodes, "frames": self.frames}


def demonstrate_pick_place(
    out: str | os.PathLike[str],
    *,
    count: int = 5,
    arm: int = 0,
    skill: str = "place",
    cameras: Sequence[str] = (),
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> PickPlaceDemonstrations:
    """Record a scripted operator who does one skill with one of many stand-in arms."""
    if not (1 <= count <= 1000 and 0 <= arm < 2**32 and seed >= 0):
        raise TaskError("--count must be from 1 to 1,000, and --arm and --seed not negative.")
    if skill not in CHORES:
        raise TaskError(f"There is no --skill {skill!r}. Choose from {', '.join(CHORES)}.")
    world, folder, episodes = StandInWorld(arm, skill=skill), Path(out), []
    names = cameras.split(",") if isinstance(cameras, str) else cameras
    rig = Cameras(world.scene, [own.strip() for own in names]) if names else None
    text = CHORES[skill].text
    schema = Schema(FPS, world.robot_type, text, world.features, rig.features if rig else {})
    with storage.Output(folder, "pick-place demonstrations", force, folder=True).publish() as draft:
        for number in range(count):
            progress("Demonstrating", number / count)
            frames, videos = world.filmed(seed, number, rig)
            statistics = {key: own.statistics for key, own in videos.items()}
            data = {key: own.data for key, own in videos.items()}
            vectors = stored_vectors(schema, frames, number)
            episodes.append(NewEpisode(vectors, statistics, data.__getitem__, text))
        write_dataset(draft, schema, episodes)
    return PickPlaceDemonstrations(folder, count, sum(len(own.vectors[ACTION]) for own in episodes))
