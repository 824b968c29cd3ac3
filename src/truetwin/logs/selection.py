"""Number the episodes of several logs, and choose among them as `--episodes` says."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truetwin.errors import LogError
from truetwin.logs.raw import RawLog


def numbered(logs: Sequence[RawLog]) -> list[RawLog]:
    """Continue the episodes' numbers from one log to the next, and keep their names apart."""
    if len(logs) == 1:
        return list(logs)
    names = Counter(episode.name for log in logs for episode in log.episodes.values())
    labels = [Path(log.source).stem for log in logs]
    if len(set(labels)) < len(labels):
        labels = [str(k) for k in range(len(logs))]
    result: list[RawLog] = []
    first = 0
    for log, label in zip(logs, labels, strict=True):
        clash = any(names[episode.name] > 1 for episode in log.episodes.values())
        shift = first - min([*log.episodes, *log.skipped], default=0) if result else 0
        episodes = {
            shift + number: replace(e, name=f"{label}/{e.name}") if clash else e
            for number, e in log.episodes.items()
        }
        lost = {shift + number: finding for number, finding in log.skipped.items()}
        result.append(replace(log, episodes=episodes, skipped=lost))
        first = max([first - 1, *episodes, *lost]) + 1
    return result


def selection(text: str | None, logs: Sequence[RawLog]) -> set[int]:
    """Return the numbers that "A:B", "A:", ":B" or "A" selects, damaged episodes included."""
    numbers = {number for log in logs for number in (*log.episodes, *log.skipped)}
    return selected(text, numbers)


def selected(text: str | None, numbers: set[int]) -> set[int]:
    """Return the same among some numbers."""
    if text is None or not numbers:
        return numbers
    match = re.fullmatch(r"(\d{0,9}):(\d{0,9})|(\d{1,9})", text.replace(" ", ""))
    if match is None:
        raise LogError(f"--episodes takes A:B, from A up to but not including B, not {text!r}.")
    first = int(match[1] or match[3] or 0)
    stop = first + 1 if match[3] else int(match[2]) if match[2] else math.inf
    chosen = {number for number in numbers if first <= number < stop}
    if not chosen:
        raise LogError(
            f"--episodes {text} selects nothing: the episodes are numbered {min(numbers)} to"
            f" {max(numbers)}, and the range leaves its end out."
        )
    return chosen
