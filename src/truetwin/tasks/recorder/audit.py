"""Check a recorded dataset against its manifest, its journal and its receipts. Nothing is written.

Each stage trusts what the stages before it checked, so a damaged file is blamed and no other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.check import FormatCheck, check_format
from truetwin.logs.formats.lerobot.layout import INFO
from truetwin.logs.formats.lerobot.listing import DatasetProblem, FileProblemError, examining
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.tasks.prototypes.bundles import load_prototype
from truetwin.tasks.prototypes.evidence import check_unit_evidence
from truetwin.tasks.recorder import rules
from truetwin.tasks.recorder.contents import mismatches
from truetwin.tasks.recorder.journal import Entry, Journal
from truetwin.tasks.recorder.lineage import Lineage, read_lineage, terminal_of, trace_of
from truetwin.tasks.recorder.manifest import (
    ATTACHMENTS,
    HOME,
    JOURNAL,
    LINEAGE,
    LOCK,
    MANIFEST,
    PENDING,
    STAGING,
    DatasetManifest,
    NewerFormatError,
    names_under,
    read_manifest,
)
from truetwin.tasks.recorder.provenance import PROVENANCE, Provenance, read_provenance
from truetwin.tasks.recorder.sources import (
    BUNDLE_MANIFEST,
    EVIDENCE,
    RECORDING,
    events_of,
    read_recording,
)
from truetwin.tasks.recorder.transaction import PLAN

_OF_GIT_AND_THE_HUB = (".git", ".gitattributes", ".cache", "README.md")
_OF_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass
class DatasetAudit:
    """What was found. A dataset is whole if it is finished, and has no problems."""

    finished: bool = False
    attempts: int = 0
    episodes: int = 0
    problems: list[DatasetProblem] = field(default_factory=list)
    format: FormatCheck = field(default_factory=FormatCheck)


def is_recorded(folder: Path) -> bool:
    """Tell whether the recorder has worked in a folder, whatever is left of its files."""
    names = MANIFEST, JOURNAL, LOCK, STAGING, ATTACHMENTS, f"{HOME}/lineage"
    return any((folder / name).exists() for name in names)


def audit(folder: Path) -> DatasetAudit:
    """Check digests, journal, format, receipts, traces and bundles."""
    result = DatasetAudit()
    if (folder / PLAN).exists() or _only_begun(folder):
        return result  # Files are half way to their places, and cannot be judged until resumed.
    try:
        manifest = _manifest(folder)
        result.finished = manifest.finished and not any(names_under(folder, STAGING))
        result.problems += _changed_files(folder, manifest.files)
        sound = not result.problems
        result.problems += _stray_files(folder, manifest)
        with examining(folder, JOURNAL):
            journal = Journal(folder, manifest)
        result.attempts, result.episodes = journal.attempts, journal.episodes
        result.problems += _changed_files(folder, journal.payloads)
        if sound:
            result.format = check_format(folder)
            named = {problem.file for problem in result.problems}
            result.problems += [p for p in result.format.problems if p.file not in named]
        if not result.problems:
            result.problems += _episodes(folder, manifest, journal, result.format)
    except FileProblemError as error:
        if isinstance(error.__cause__, NewerFormatError):
            raise error.__cause__ from None
        result.problems.append(error.problem)
    return result


def _only_begun(folder: Path) -> bool:
    return not any((folder / name).exists() for name in (MANIFEST, JOURNAL, INFO))


def _manifest(folder: Path) -> DatasetManifest:
    try:
        return read_manifest(folder)
    except DatasetError as error:
        raise FileProblemError(DatasetProblem(MANIFEST, str(error))) from error


def _problem(folder: Path, name: str, cause: str) -> DatasetProblem:
    return DatasetProblem(name, f"{folder / name} {cause}.")


def _changed_files(folder: Path, digests: Mapping[str, str]) -> Iterator[DatasetProblem]:
    for name, sha256 in digests.items():
        if fault := storage.fault(folder / name, sha256):
            yield _problem(folder, name, fault)


def _stray_files(folder: Path, manifest: DatasetManifest) -> Iterator[DatasetProblem]:
    working = (f"{STAGING}/",) if manifest.finished else (f"{STAGING}/", f"{PENDING}/")
    for name in names_under(folder):
        known = name in manifest.files or name in (MANIFEST, JOURNAL, LOCK)
        parts = name.split("/")
        harmless = parts[0] in _OF_GIT_AND_THE_HUB or parts[-1] in _OF_FILE_BROWSERS
        if not (known or harmless or name.startswith(working)):
            yield _problem(folder, name, "was not recorded with the dataset")


def _episodes(
    folder: Path, manifest: DatasetManifest, journal: Journal, found: FormatCheck
) -> Iterator[DatasetProblem]:
    if found.episodes != manifest.episodes:
        cause = f"has {found.episodes} episodes, but there are {manifest.episodes} receipts"
        yield _problem(folder, INFO, cause)
        return
    with examining(folder, INFO):
        schema = Schema.of_dataset(folder, manifest.task)
    events = {
        bundle: _bundle_events(folder, manifest, bundle) for bundle in sorted(manifest.bundles)
    }
    if (name := f"{ATTACHMENTS}/{PROVENANCE}") in manifest.files:
        with examining(folder, name) as file:
            _check_provenance(read_provenance(file), manifest)

    demands = rules.Demands.of(manifest)
    filing, size = manifest.filing, manifest.filing.episodes_per_file
    accepted = islice((entry for entry in journal if entry.receipt), manifest.episodes)
    for file_number, group in groupby(accepted, lambda entry: (entry.episode or 0) // size):
        entries = list(group)
        receipts = [entry.receipt for entry in entries if entry.receipt]
        name = filing.file(LINEAGE, file_number * size)
        with examining(folder, name) as file:
            for wrong, episode in mismatches(folder.joinpath, schema, filing, receipts):
                yield _problem(
                    folder, wrong, f"does not hold episode {episode} as its receipt says"
                )
            for entry, lineage in zip(entries, read_lineage(file), strict=True):
                try:
                    _check_rules(entry, lineage, schema, demands, events)
                except rules.RuleError as error:
                    yield _problem(folder, name, f"is wrong in episode {entry.episode}: {error}")


def _bundle_events(folder: Path, manifest: DatasetManifest, bundle: str) -> list[int]:
    """Check a bundle, and any evidence beside it."""
    place = f"{ATTACHMENTS}/{bundle}"
    with examining(folder, f"{place}/{BUNDLE_MANIFEST}") as file:
        prototype = load_prototype(file)
    source = prototype.unit.source
    if any(f"{place}/{name}" in manifest.files for name in (EVIDENCE, RECORDING)):
        with examining(folder, f"{place}/{EVIDENCE}") as file:
            check_unit_evidence(file, source)
        with examining(folder, f"{place}/{RECORDING}") as file:
            if read_recording(file).sha256 != source.source_revision:
                raise ValueError("it pins another recording than its bundle was cut from")
    return events_of(prototype)


def _check_provenance(provenance: Provenance, manifest: DatasetManifest) -> None:
    if strange := provenance.videos.keys() - manifest.bundles:
        raise ValueError(f"it names the bundle {min(strange)!r}, which is not attached")
    for pin in provenance.calibrations:
        if pin.kind == "twin_cameras" and manifest.files.get(pin.name) != pin.sha256:
            raise ValueError(f"it pins another {pin.name} than the attached one")


def _check_rules(
    entry: Entry,
    lineage: Lineage,
    schema: Schema,
    demands: rules.Demands,
    events: dict[str, list[int]],
) -> None:
    assert entry.receipt
    terminal, trace = terminal_of(lineage), trace_of(lineage)
    demands.check(entry.checks, terminal, trace, entry.receipt.frames, schema)
    for number, call in enumerate(lineage["calls"]):
        # A last phase of one sample starts at the last sample, which may then be listed once.
        if set(call["source_events"]) != set(expected := events[call["source"]]):
            raise rules.RuleError(
                f"call {number} of its trace has the events {call['source_events']}, but"
                f" {call['source']} has {expected}"
            )
