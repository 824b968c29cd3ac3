"""Prototype bundles among a dataset's attachments, and the DROID evidence beside them."""

import shutil
from pathlib import Path

from pydantic import NonNegativeInt

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.tasks.prototypes.bundles import load_prototype
from truetwin.tasks.prototypes.checks import Sha256
from truetwin.tasks.prototypes.evidence import verify_droid_unit_evidence
from truetwin.tasks.prototypes.files import MAX_MANIFEST_BYTES
from truetwin.tasks.prototypes.prototype import SkillMotionPrototype
from truetwin.tasks.recorder.manifest import NewerFormatError
from truetwin.tasks.recorder.provenance import Pin, printable

BUNDLE_MANIFEST = "prototype.json"
EVIDENCE = "droid/evidence.npz"
RECORDING = "droid/recording.json"

_FORMAT = storage.FileFormat("truetwin.droid-recording", 1, NewerFormatError)


class _Recording(storage.Record):
    format: str = _FORMAT.name
    version: int = _FORMAT.version
    name: str
    sha256: Sha256
    bytes: NonNegativeInt


def attach_bundle(
    bundle: Path, destination: Path, evidence: Path | None = None, recording: Path | None = None
) -> SkillMotionPrototype:
    """Copy a bundle's own files to a new folder among the attachments, and return its prototype.

    With DROID's `evidence` and the `trajectory.h5` that it is of, both are verified against the
    bundle before anything is written. The evidence is kept, and of the recording its digest.
    """
    if (evidence is None) != (recording is None):
        raise DatasetError(
            f"The evidence of {bundle} is verified against its recording. Give both, or neither."
        )
    manifest, read = manifest_of(bundle), storage.Inputs()
    prototype = load_prototype(manifest)
    # What the loader read is the bundle. Its folder may hold anything else, such as the recording.
    copies = {file.relative_to(manifest.absolute().parent).as_posix(): file for file in read.files}
    copies[BUNDLE_MANIFEST] = copies.pop(manifest.name)
    if evidence and recording:
        verify_droid_unit_evidence(evidence, recording, prototype.unit.source)
        copies[EVIDENCE] = evidence
    for name, file in copies.items():
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, destination / name)
    if recording:
        record = _Recording(
            name=printable(recording.name),
            sha256=prototype.unit.source.source_revision,  # just verified to be the recording's
            bytes=recording.stat().st_size,
        )
        (destination / RECORDING).write_bytes(record.model_dump_json(indent=1).encode() + b"\n")
    return prototype


def manifest_of(bundle: Path) -> Path:
    """Return the manifest of a bundle that is named by that, or by its folder."""
    return bundle / BUNDLE_MANIFEST if bundle.is_dir() else bundle


def events_of(prototype: SkillMotionPrototype) -> list[int]:
    """Return the samples on which a trace must fall exactly: each phase's start, and the last."""
    unit = prototype.unit
    return [*(phase.start for phase in unit.phases), len(unit.qpos) - 1]


def read_recording(file: Path) -> Pin:
    """Read the pin of the recording that a bundle's evidence was verified against."""
    content = _FORMAT.upgraded(storage.read_json(file, MAX_MANIFEST_BYTES, DatasetError), file)
    record = storage.validated(_Recording, content, file, DatasetError)
    return Pin(kind="droid_recording", name=record.name, sha256=record.sha256, bytes=record.bytes)
