"""`demonstrate pick-place`: a scripted operator on a stand-in arm."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import ACTION
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.worlds.pickplace.chores import CHORES, FPS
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
    with storage.Output(folder, "pick-place demonstrations", force, folder=True).publish() as draft:
        for number in range(count):
            progress("Demonstrating", number / count)
            episodes.append(world.demonstration(seed, number))
        write_lerobot(
            draft,
            world.features,
            episodes,
            fps=FPS,
            task=CHORES[skill].text,
            robot_type=world.robot_type,
        )
    return PickPlaceDemonstrations(folder, count, sum(len(frames[ACTION]) for frames in episodes))
