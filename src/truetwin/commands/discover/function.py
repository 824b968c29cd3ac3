"""Find the physics that a scene lacks, in a user's own recordings."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from truetwin.commands.discover.recordings import read_recordings
from truetwin.commands.discover.tracks import TrackOptions
from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import LogError
from truetwin.explore.account import account_of
from truetwin.explore.discovery.inquiry import inquire
from truetwin.explore.workbench import Workbench
from truetwin.twin.engines.plain import no_log_file

File = str | os.PathLike[str]

_MODEL, _REPORT, _RESULT = "model.py", "report.html", "result.json"
_TABLES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class FoundLaw:
    """A law in words, and each of its numbers with a 90% interval."""

    words: str
    unknowns: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class DiscoverResult:
    """The laws `fit` if they leave only noise. Otherwise they are patches.

    `explained` also needs them to have stood a test, and `standing` says it all in words.
    `held_out` has each recording's worst RMS error, in units of the noise, by numbers that were
    fitted without it. `bench` is a workbench with the recordings and the fitted model.
    """

    fit: bool
    explained: bool
    standing: str
    laws: tuple[FoundLaw, ...]
    rivals: tuple[str, ...]
    record_next: tuple[str, ...]
    held_out: dict[str, float]
    noise: dict[str, float]
    notes: tuple[str, ...]
    model: Path | None
    report: Path | None
    bench: Workbench = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        plain = {own.name: getattr(self, own.name) for own in fields(self)[:-1]}
        plain["laws"] = [asdict(own) for own in self.laws]
        return dict(json.loads(json.dumps(plain, default=os.fspath)))


def discover(
    scene: File,
    recordings: File | Sequence[File],
    out: File | None = None,
    *,
    inputs: Sequence[str] = (),
    noise: Mapping[str, float] | Sequence[str] = (),
    units: str | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    rate: float | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> DiscoverResult:
    """Find the laws that make a scene move as it was recorded to.

    Args:
        scene: An MJCF file. Each named body directly under its world body is a thing.
        recordings: Tables from a tracker, one row a frame, or folders of them.
        out: A folder for the model and the report.
        inputs: Columns that were set from outside. Those that change in steps are found anyway.
        noise: Standard deviations in SI units, by "position", "angle" or column. By default, they
            are estimated.
        units: Of the columns whose names do not say, such as "mm,deg".
        time: The time column.
        time_unit: Its unit: s, ms, us or ns.
        rate: Frames a second, for recordings without times.
        seed: Makes the run repeatable.
        force: Replaces an earlier output.
        progress: Is told the present stage.
    """
    from truetwin.commands.discover.report import render_discovery

    output = None if out is None else storage.Output(out, "discovery", force, folder=True)
    options, inputs = (
        TrackOptions(units, time, time_unit, rate),
        [inputs] if isinstance(inputs, str) else inputs,
    )
    with no_log_file():
        read = read_recordings(Path(scene), _files(recordings), options, inputs, _noise(noise))
        if output:
            output.check()
        found = inquire(bench := Workbench(read.traces, seed=seed), progress)
        account, seen = account_of(bench), read.scene.noise.tolist()
    numbers = {
        name: dict(zip(("value", "low", "high"), own.fitted, strict=True))
        | {"unit": own.unit, "determined": own.determined}
        for name, own in account.unknowns.items()
    }
    laws = zip(found.source.sentences(), found.source.names(), strict=True)
    result = DiscoverResult(
        found.standing.fits,
        found.standing.explains,
        found.standing.words,
        tuple(
            FoundLaw(words, {k: numbers[k] for k in names if k in numbers}) for words, names in laws
        ),
        tuple(found.rivals),
        tuple(found.advice),
        found.held_out,
        {k: own for k, own in zip(read.scene.columns, seen, strict=True) if own},
        tuple(read.notes),
        output.path / _MODEL if output else None,
        output.path / _REPORT if output else None,
        bench,
    )
    if output and bench.model:
        text = _with_values(bench.model.text, numbers, result.fit, read.scene.period_s)
        summary = result.to_dict() | {"model": _MODEL, "report": _REPORT}
        with no_log_file(), output.publish() as draft:
            (draft / _MODEL).write_text(text, "utf-8")
            (draft / _RESULT).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
            page = render_discovery(Path(scene).name, summary, bench, account, text)
            (draft / _REPORT).write_text(page, "utf-8")
    return result


def _files(given: File | Sequence[File]) -> list[Path]:
    found = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        tables = (own for own in sorted(path.glob("[!.]*")) if own.suffix.lower() in _TABLES)
        found += list(tables) if path.is_dir() else [path]
    if not found:
        raise LogError("There is no recording. Pass tables with one row a frame, or their folder.")
    # One that is named twice would count as its own test.
    return list({own.resolve(): own for own in found}.values())


def _noise(given: Mapping[str, float] | Sequence[str]) -> dict[str, float]:
    if isinstance(given, Mapping):
        return dict(given)
    try:
        return {
            name.strip(): float(value) for name, _, value in (own.partition("=") for own in given)
        }
    except ValueError:
        raise LogError("--noise takes NAME=NUMBER, as in position=0.002.") from None


def _with_values(text: str, numbers: Mapping[str, Any], fit: bool, period_s: float) -> str:
    rows = [
        f'    "{k}": {own["value"]:.6g},  # {own["low"]:.4g} to {own["high"]:.4g}'
        for k, own in numbers.items()
    ]
    lines = [
        "# These laws are patches: they do not explain the recordings." if not fit else "",
        f"# Discovered.given(FITTED) has these values, for a Scene with period_s={period_s:g}.",
        "FITTED = {  # with 90% intervals",
        *rows,
        "}",
    ]
    return f"{text}\n\n" + "\n".join(filter(None, lines)) + "\n"
