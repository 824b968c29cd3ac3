"""`truetwin/pending/`: a whole episode in one NPZ file, kept until LeRobot's files hold it."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.schema import Schema, check_text
from truetwin.logs.formats.lerobot.tables import Columns, frame_count, stored_vectors
from truetwin.logs.formats.lerobot.video import Video, read_packets
from truetwin.tasks.recorder import rules
from truetwin.tasks.recorder.attempt import Attempt
from truetwin.tasks.recorder.journal import Entry, EpisodeReceipt
from truetwin.tasks.recorder.lineage import Lineage, lineage_digest, make_lineage, untraced

MAX_BYTES = 2048 * storage.MIB  # An episode is held in memory whole, with its videos.


@dataclass(frozen=True)
class EpisodePayload:
    """An accepted attempt that keeps every rule, in the types that are stored."""

    entry: Entry  # without its receipt
    vectors: Columns
    lineage: Lineage
    videos: dict[str, Video]
    task: str | None  # None for the schema's

    @classmethod
    def of(
        cls, attempt: Attempt, entry: Entry, episode: int, schema: Schema, demands: rules.Demands
    ) -> "EpisodePayload":
        """Check an accepted attempt, which is to become this episode."""
        vectors = stored_vectors(schema, attempt.frames, episode)
        frames = frame_count(vectors)
        demands.check(entry.checks, attempt.terminal, attempt.trace, frames, schema)
        rules.check_videos(attempt.videos, schema, frames)
        trace = attempt.trace if attempt.trace and attempt.trace.calls else untraced(frames)
        lineage = make_lineage(episode, entry.number, attempt.terminal, trace)
        if attempt.task is not None:
            check_text(attempt.task)
        videos = {key: attempt.videos[key] for key in schema.cameras}
        task = None if attempt.task == schema.task else attempt.task
        return cls(entry, vectors, lineage, videos, task)

    def to_bytes(self) -> bytes:
        """Return the file's content, which the same payload always repeats."""
        header = {
            "entry": self.entry.model_dump(),
            "lineage": self.lineage,
            "vectors": list(self.vectors),
            "videos": {key: video.statistics for key, video in self.videos.items()},
            **({"task": self.task} if self.task else {}),
        }
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for k, values in enumerate(self.vectors.values()):
            arrays[f"vector{k}"] = values
        for k, video in enumerate(self.videos.values()):
            arrays[f"video{k}"] = np.frombuffer(video.data, np.uint8)
        np.savez(buffer := io.BytesIO(), **arrays)
        if buffer.tell() > MAX_BYTES:
            raise rules.RuleError(f"it takes over {MAX_BYTES // storage.MIB} MiB")
        return buffer.getvalue()

    def receipt(self, offset: int, payload_sha256: str) -> EpisodeReceipt:
        """Return the receipt of this payload, once its file is on the disk."""
        return EpisodeReceipt(
            episode=self.lineage["episode_index"],
            frames=frame_count(self.vectors),
            offset=offset,
            payload_sha256=payload_sha256,
            frames_sha256=frames_digest(self.vectors, self.vectors),
            lineage_sha256=lineage_digest(self.lineage),
            video_sha256={
                k: storage.digest(b"".join(read_packets(v.data))) for k, v in self.videos.items()
            },
            task=self.task,
        )


def read_payload(file: Path) -> EpisodePayload:
    """Read a payload. Its archive's checksums catch damage."""
    arrays = storage.read_npz(file, MAX_BYTES, DatasetError)
    try:
        header = json.loads(arrays["header"].tobytes())
        vectors = {key: arrays[f"vector{k}"] for k, key in enumerate(header["vectors"])}
        videos = {
            key: Video(arrays[f"video{k}"].tobytes(), statistics)
            for k, (key, statistics) in enumerate(header["videos"].items())
        }
        entry = Entry.model_validate(header["entry"])
        return EpisodePayload(entry, vectors, header["lineage"], videos, header.get("task"))
    except (LookupError, TypeError, ValueError) as error:
        raise DatasetError(f"{file} is damaged: it is not an episode's payload.") from error


def frames_digest(columns: Columns, keys: Iterable[str]) -> str:
    """Return the digest of these vectors' values."""
    return storage.digest(b"".join(columns[key].tobytes() for key in sorted(keys)))
