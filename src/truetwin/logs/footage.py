"""What one camera filmed of one episode, whatever format holds it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from truetwin.core.arrays import Ints, Pixels


@dataclass(frozen=True, eq=False)
class Footage:
    """Nothing is opened until frames are asked for."""

    camera: str  # as the user knows it: "front" for LeRobot's observation.images.front
    read: Callable[[Ints], Iterator[tuple[int, Pixels]]] = field(repr=False)
    """Given increasing frame numbers, yield each that exists with its RGB image. It raises
    `VideoError` if the video is absent, damaged or too large."""
    rows_a_frame: int = 1  # Frame k was taken with row k * rows_a_frame of the episode.
