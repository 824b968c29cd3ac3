"""`verify`: whether a dataset is whole."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.check import check_format
from truetwin.logs.formats.lerobot.listing import DatasetProblem
from truetwin.logs.formats.lerobot.reader import is_dataset
from truetwin.tasks.recorder.audit import audit, is_recorded
from truetwin.tasks.recorder.replay_index import check_index_path, write_index


@dataclass(frozen=True)
class VerifyResult:
    """What was found. `attempts` is None for a dataset that truetwin did not record."""

    dataset: Path
    version: str | None  # LeRobot's, if the check came that far
    episodes: int
    attempts: int | None
    finished: bool
    problems: tuple[DatasetProblem, ...]
    notes: tuple[str, ...]
    index: Path | None = None

    @property
    def status(self) -> Literal["whole", "unfinished", "damaged"]:
        """The verdict, in a word."""
        return "damaged" if self.problems else "whole" if self.finished else "unfinished"

    @property
    def passed(self) -> bool:
        """Whether the dataset is whole."""
        return self.status == "whole"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "dataset": str(self.dataset),
            "status": self.status,
            "passed": self.passed,
            "checked": "format" if self.attempts is None else "everything",
            "version": self.version,
            "episodes": self.episodes,
            "attempts": self.attempts,
            "problems": [asdict(problem) for problem in self.problems],
            "notes": list(self.notes),
            "index": self.index and str(self.index),
        }


def verify(
    dataset: str | os.PathLike[str], *, index: str | os.PathLike[str] | None = None
) -> VerifyResult:
    """Check a dataset, without changing it.

    One that truetwin recorded has its digests, journal, receipts, traces and source bundles
    checked too; any other LeRobot dataset, its format alone.

    Args:
        index: A new file for the replay index. It is written only if the dataset is whole.
    """
    folder = Path(dataset)
    try:
        if is_recorded(folder):
            return _verify_recorded(folder, None if index is None else Path(index))
        if not is_dataset(folder):
            cause = "it has no meta/info.json" if folder.exists() else "it does not exist"
            raise DatasetError(f"{folder} is not a LeRobot dataset: {cause}. Name its top folder.")
        if index is not None:
            raise DatasetError(f"{folder} has no journal of attempts to index. Leave out --index.")
        found = check_format(folder)
    except OSError as error:
        raise DatasetError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error
    note = "Only the format was checked: it has no digests or journal of truetwin's."
    problems, notes = tuple(found.problems), (note,)
    return VerifyResult(folder, found.version, found.episodes, None, True, problems, notes)


def _verify_recorded(folder: Path, index: Path | None) -> VerifyResult:
    if index:
        check_index_path(index, folder)
    found = audit(folder)
    notes = []
    if index and (found.problems or not found.finished):
        notes.append("No index was written.")
        index = None
    if index:
        write_index(folder, index)
    return VerifyResult(
        folder,
        found.format.version,
        found.episodes,
        found.attempts,
        found.finished,
        tuple(found.problems),
        tuple(notes),
        index,
    )
