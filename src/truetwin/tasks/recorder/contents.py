"""Move confirmed episodes from their payloads into the dataset's files, and read them back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from truetwin.core import storage
from truetwin.errors import DatasetError
from truetwin.logs.formats.lerobot.layout import DATA, EPISODES, TASKS, VIDEO
from truetwin.logs.formats.lerobot.listing import listed_tasks
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.stream import (
    Filing,
    NewEpisode,
    append_episodes,
    extend_table,
    read_episodes,
    read_tasks,
)
from truetwin.logs.formats.lerobot.video import read_packets
from truetwin.tasks.recorder.journal import EpisodeReceipt
from truetwin.tasks.recorder.lineage import lineage_digest, lineage_table, read_lineage
from truetwin.tasks.recorder.manifest import LINEAGE, payload_name
from truetwin.tasks.recorder.payload import frames_digest, read_payload
from truetwin.tasks.recorder.transaction import Transaction


def add_episodes(
    change: Transaction,
    folder: Path,
    schema: Schema,
    filing: Filing,
    receipts: Sequence[EpisodeReceipt],
) -> None:
    """Draft the files that gain these episodes, and check the drafts against the receipts."""
    episodes, lineages = [], []
    for receipt in receipts:
        file = folder / payload_name(receipt.episode)
        storage.check_digest(file, receipt.payload_sha256, DatasetError)
        payload = read_payload(file)
        statistics = {key: video.statistics for key, video in payload.videos.items()}
        text = payload.task or schema.task
        episodes.append(NewEpisode(payload.vectors, statistics, partial(_video, file), text))
        lineages.append(payload.lineage)
    first = receipts[0].episode
    exists = first % filing.episodes_per_file > 0
    extend_table(change, filing.file(LINEAGE, first), lineage_table(lineages), exists)
    append_episodes(change, schema, filing, episodes)
    for name, episode in mismatches(change.draft, schema, filing, receipts):
        raise OSError(f"episode {episode} did not read back from {name} as it was written")


def mismatches(
    locate: Callable[[str], Path],
    schema: Schema,
    filing: Filing,
    receipts: Sequence[EpisodeReceipt],
) -> Iterator[tuple[str, int]]:
    """Yield the file and episode wherever a receipt is not met. They follow on in one file."""
    first = receipts[0]
    start = first.episode % filing.episodes_per_file
    data, lineage = (filing.file(template, first.episode) for template in (DATA, LINEAGE))
    parts = read_episodes(locate(data), start)
    rows = map(lineage_digest, read_lineage(locate(lineage), start))
    tasks, listing = read_tasks(locate(TASKS)), filing.listing(first.episode).path(EPISODES)
    listed = {row["episode_index"]: row["tasks"] for row in listed_tasks(locate(listing))}
    for receipt in receipts:
        part, text = next(parts, None), receipt.task or schema.task
        if part is None or frames_digest(part, schema.vectors) != receipt.frames_sha256:
            yield data, receipt.episode
        elif text not in tasks:
            yield TASKS, receipt.episode
        elif (part["task_index"] != tasks[text]).any():
            yield data, receipt.episode
        if listed.get(receipt.episode) != [text]:
            yield listing, receipt.episode
        if next(rows, None) != receipt.lineage_sha256:
            yield lineage, receipt.episode
    for camera in schema.cameras:
        video = filing.file(VIDEO, first.episode, camera)
        packets = islice(read_packets(locate(video)), first.offset, None)
        for receipt in receipts:
            stored = b"".join(islice(packets, receipt.frames))
            if storage.digest(stored) != receipt.video_sha256.get(camera):
                yield video, receipt.episode


def _video(payload: Path, camera: str) -> bytes:
    return read_payload(payload).videos[camera].data
