"""What a set-up looks like, and the file that keeps it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from truetwin.core import storage
from truetwin.core.arrays import Pixels
from truetwin.errors import TaskError
from truetwin.vision.camera import WORLD_NAME, Camera
from truetwin.vision.pictures.fittings import Fittings
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pinhole import Pinhole

ATLAS_PX = 1024  # across the table
ATLAS_SHAPE = (ATLAS_PX, ATLAS_PX * 3 // 2)
DOME = 1.5  # table radii, to where the room is taken to be

_WIDEST_PX = 4096
_FORMAT = storage.FileFormat("truetwin.looks", 1, TaskError, advice="`annotate` makes one.")
_MOST_BYTES = 512 * storage.MIB  # A dozen episodes with three cameras take under a tenth of it.
_ADVICE = "Annotate again, or delete the line `looks:` from the task."

_Share = Annotated[float, Field(ge=0, le=1)]
_Gain = Annotated[float, Field(ge=0, le=10)]
Rgb = tuple[float, float, float]


class Light(storage.Record):
    """One distant lamp, and the light of the room. The defaults are an office's."""

    direction: tuple[float, float, PositiveFloat] = (0.28, -0.19, 0.94)  # towards the lamp
    glow: tuple[float, float, float] = (0.0, 0.0, 1.0)  # towards the brighter side of the room
    # A surface shows its colour times: the first, and the others as it faces the glow, the camera
    # and the lamp. They give 1 for a top that is lit.
    response: tuple[_Gain, _Gain, _Gain, _Gain] = (0.3, 0.15, 0.2, 0.45)
    darkening: _Share = 0.3  # of the table, in full shadow
    softness_m: Annotated[float, Field(ge=0, le=0.2)] = 0.004


class CameraLooks(storage.Record):
    """How one camera shows things."""

    width_px: PositiveInt | None = None  # of the frames that the next two were measured in
    blur_px: Annotated[float, Field(ge=0, le=20)] = 0.7
    noise: Annotated[float, Field(ge=0, le=100)] = 0.0  # its standard deviation, in levels of 255
    colours: dict[str, Rgb] = Field(default_factory=dict)  # of the arm, by `Figure.part_names`
    tints: dict[str, Rgb] = Field(default_factory=dict)  # added to each thing's, by its body


@dataclass(frozen=True, eq=False)
class Take:
    """One episode's surroundings, with the arm and the things taken out."""

    episode: str
    cameras: Mapping[str, Camera]  # where they stood
    backdrops: Mapping[str, Pixels]  # of the fixed ones
    atlas: Pixels  # the table from above, and beside it the room; see `kernels.atlas_places`


@dataclass(frozen=True, eq=False)
class Looks:
    """Without takes, the table is plain."""

    table: TableDisc
    light: Light = field(default_factory=Light)
    cameras: Mapping[str, CameraLooks] = field(default_factory=dict)
    takes: Sequence[Take] = ()  # in the order of the logs
    placements: Sequence[Camera] = ()  # of the cameras, in all the episodes
    fittings: Fittings | None = None

    @property
    def current_takes(self) -> list[Take]:
        """Those in which the most cameras stood where they last did."""
        counts = [
            sum(camera == self.last_seen(name) for name, camera in take.cameras.items())
            for take in self.takes
        ]
        return [
            take for take, count in zip(self.takes, counts, strict=True) if count == max(counts)
        ]

    def last_seen(self, name: str) -> Camera | None:
        """Return a camera where it last stood."""
        return next((t.cameras[name] for t in reversed(self.takes) if name in t.cameras), None)

    def take_like(self, episode: str, cameras: Mapping[str, Pinhole]) -> Take | None:
        """Return an episode's own take, or else the one whose cameras stood nearest to these."""

        def distance(take: Take) -> float:
            return sum(
                np.abs(Pinhole.of(take.cameras[name]).pose - own.pose).sum()
                if name in take.cameras
                else 10.0
                for name, own in cameras.items()
            )

        return min(self.takes, key=lambda t: (t.episode != episode, distance(t)), default=None)


class _StoredTake(storage.Record):
    episode: str
    cameras: dict[str, Camera]


class _StoredLooks(storage.Record):
    format: str
    version: int
    table_middle_m: tuple[float, float, float]
    table_radius_m: PositiveFloat
    light: Light
    cameras: dict[str, CameraLooks]
    takes: list[_StoredTake]
    placements: list[Camera]
    fittings: Fittings | None


def looks_bytes(looks: Looks) -> bytes:
    """Return a ZIP archive of `looks.json` and PNG pictures."""
    entries = {
        name: cv2.imencode(".png", image[..., ::-1])[1].tobytes()
        for name, image in _pictures(looks)
    }
    return storage.zipped({"looks.json": _values(looks), **entries})


def looks_digest(looks: Looks) -> str:
    """Identify the content. The archive's bytes depend on the PNG library."""
    return storage.digest(
        b"".join([_values(looks), *(image.tobytes() for _, image in _pictures(looks))])
    )


def _pictures(looks: Looks) -> Iterator[tuple[str, Pixels]]:
    for k, take in enumerate(looks.takes):
        yield f"{k}/atlas.png", take.atlas
        yield from ((f"{k}/camera-{name}.png", image) for name, image in take.backdrops.items())


def _values(looks: Looks) -> bytes:
    stored = _StoredLooks(
        **_FORMAT.head,
        table_middle_m=looks.table.middle_m,
        table_radius_m=looks.table.radius_m,
        light=looks.light,
        cameras=dict(looks.cameras),
        takes=[_StoredTake(episode=t.episode, cameras=dict(t.cameras)) for t in looks.takes],
        placements=list(looks.placements),
        fittings=looks.fittings,
    )
    return json.dumps(stored.model_dump(mode="json")).encode()


def read_looks(file: Path) -> Looks:
    """Read what `looks_bytes` wrote."""

    def check(entries: Sequence[Any]) -> None:
        if sum(entry.file_size for entry in entries) > _MOST_BYTES:
            raise TaskError(f"{file} unpacks to over {_MOST_BYTES // storage.MIB} MiB. {_ADVICE}")

    if not file.is_file():
        raise TaskError(f"The task's looks, {file}, are not there. {_ADVICE}")
    data = storage.read_bytes(file, _MOST_BYTES, TaskError)
    entries = dict(storage.unzipped(data, file, TaskError, check))

    def picture(name: str, shape: tuple[int, int] | None = None) -> Pixels:
        encoded = entries.get(name, b"")
        width, height = (int.from_bytes(encoded[at : at + 4]) for at in (16, 20))  # PNG's header
        image = None
        if encoded.startswith(b"\x89PNG") and max(width, height) <= _WIDEST_PX:
            image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)
        if image is None or shape not in (None, image.shape[:2]):
            raise TaskError(f"{file} is damaged at {name}. {_ADVICE}")
        return np.ascontiguousarray(image[..., ::-1])

    content = _FORMAT.upgraded(
        storage.parse_json(entries.get("looks.json", b"{}"), file, TaskError), file
    )
    stored = storage.validated(_StoredLooks, content, file, TaskError, _ADVICE)
    takes = [
        Take(
            take.episode,
            take.cameras,
            {
                name: picture(f"{k}/camera-{name}.png")
                for name, camera in take.cameras.items()
                if camera.parent == WORLD_NAME
            },
            picture(f"{k}/atlas.png", ATLAS_SHAPE),
        )
        for k, take in enumerate(stored.takes)
    ]
    every = [*stored.placements, *(own for take in takes for own in take.cameras.values())]
    if not all(camera.determined for camera in every):
        raise TaskError(f"{file} is damaged: a camera has no pose. {_ADVICE}")
    table = TableDisc(stored.table_middle_m, stored.table_radius_m)
    return Looks(table, stored.light, stored.cameras, takes, stored.placements, stored.fittings)
