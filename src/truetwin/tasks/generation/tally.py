"""Count a run's attempts, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from truetwin.tasks.recorder.journal import Entry

_MOST_POINTS = 3000  # More would only cover each other in the report's map of layouts.
_SHOWN_ACCEPTED = 3  # animations in the report, each of which adds to its size
_SHOWN_FAILED = 4  # likewise


@dataclass
class Tally:
    """An attempt out of the arm's reach counts as `unreachable`, and not as `attempted`."""

    accepted: int = 0
    attempted: int = 0
    unreachable: int = 0
    levelled: int = 0
    recoveries: int = 0  # among the accepted
    frames: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # of each reason
    beyond_fit: Counter[tuple[str, str]] = field(default_factory=Counter)  # episodes
    groups: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # accepted, attempted
    points: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list, repr=False)
    likenesses: list[dict[str, float]] = field(default_factory=list, repr=False)  # if undisturbed
    shown: list[Entry] = field(default_factory=list, repr=False)  # with their motion

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Tally":
        """Read a journal."""
        tally = cls()
        for entry in entries:
            tally._add(entry)
        return tally

    def _add(self, entry: Entry) -> None:
        record, accepted = entry.record, entry.outcome == "accepted"
        if entry.reason:
            self.examples.setdefault(entry.reason, f"attempt {entry.number}: {record['detail']}")
        if len(self.points) < _MOST_POINTS:
            where = {key: record[key][0] for key in ("offsets", "picks", "places")}
            self.points.append((entry.reason or "accepted", where | {"number": entry.number}))
        if entry.outcome == "unreachable":
            self.unreachable += 1
            return
        self.attempted += 1
        self.accepted += accepted
        self.levelled += record["levelled"]
        self.recoveries += accepted and bool(record.get("recovery"))
        if "likeness" in record and len(self.likenesses) < _MOST_POINTS:
            self.likenesses.append(record["likeness"])
        self.frames += entry.receipt.frames if entry.receipt else 0
        self.failures.update([entry.reason] if entry.reason else [])
        self.beyond_fit.update((joint, kind) for joint, kind in record.get("beyond_fit", ()))
        for kind, name in _groups(record).items():
            counts = self.groups.setdefault(kind, {}).setdefault(name, [0, 0])
            counts[0], counts[1] = counts[0] + accepted, counts[1] + 1
        alike = sum((shown.outcome == "accepted") == accepted for shown in self.shown)
        if "motion" in record and alike < (_SHOWN_ACCEPTED if accepted else _SHOWN_FAILED):
            self.shown.append(entry)


def _groups(record: Mapping[str, Any]) -> dict[str, str]:
    groups = {"demonstration": record["demonstration"], "recipe": record["recipe"]}
    if record.get("recovery"):
        groups["recovery from"] = record["recovery"]["kind"]
    if record["layout"] is not None:
        return groups | {"layout": record["layout"]}
    for what, (x, y, _) in zip(("object", "target"), record["offsets"][0], strict=True):
        groups[f"{what} quarter"] = f"{'+' if x >= 0 else '-'}x {'+' if y >= 0 else '-'}y"
    return groups
