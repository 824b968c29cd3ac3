"""What video says of a set-up: its cameras, the joints' zeros, and what went wrong in filming."""

import math
from typing import Any, Literal

import mujoco
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.core.storage import Record, digest
from truetwin.logs.recording import Episode

WORLD_NAME = "world"

_Vector = tuple[float, float, float]
_Quaternion = tuple[float, float, float, float]


def body_names(model: mujoco.MjModel) -> list[str]:
    """Return what a camera calls each body, by id, as its parent."""
    return [WORLD_NAME, *(model.body(k).name or f"body_{k}" for k in range(1, model.nbody))]


def readings_digest(episode: Episode) -> str:
    """Identify an episode by its motion."""
    readings = np.rint(episode.position[episode.has_reading] * 1e5).astype("<i8")
    return digest(readings.tobytes())[:16]


class Camera(Record):
    """One camera, over a run of episodes in which it stood still or stayed on its link.

    Its axes are MuJoCo's: x to the right, y up, and it looks along -z. Pixels are those of the
    stored frames. One that is not `determined` has only a name, episodes and a reason.
    """

    name: str
    episodes: list[int] = Field(min_length=1)
    determined: bool
    reason: str | None = None
    parent: str | None = None
    """A body of the robot, or "world"."""
    position_m: _Vector | None = None
    quaternion_wxyz: _Quaternion | None = None
    focal_px: tuple[PositiveFloat, PositiveFloat] | None = None
    size_px: tuple[PositiveInt, PositiveInt] | None = None
    """Width and height. The optical axis is taken to pass through their middle."""
    distortion: float | None = None
    """OpenCV's k1. It is 0 unless the video shows it."""
    late_s: float | None = None
    """A frame shows the arm as it was so long before the row that it is stored with."""
    error_px: float | None = None
    """The median error of tracked corners: in the episode `held_out`, if there is one."""
    held_out: int | None = None
    position_sd_m: _Vector | None = None
    rotation_sd_rad: float | None = None
    focal_sd_px: float | None = None
    relative_sd: tuple[float, float] | None = None
    """Metres and radians: how sure the pose is if undetermined zeros are taken to be right."""

    @model_validator(mode="after")
    def _is_whole(self) -> "Camera":
        optional = {"name", "episodes", "determined", "reason", "held_out"}
        lacking = [key for key, value in self if value is None and key not in optional]
        if self.determined and lacking:
            raise ValueError(f"a determined camera needs {lacking[0]}")
        if self.quaternion_wxyz and not math.isclose(
            math.hypot(*self.quaternion_wxyz), 1, abs_tol=0.01
        ):
            raise ValueError("quaternion_wxyz must have a length of 1")
        return self

    @property
    def rotation(self) -> Rotation:
        """From its own axes to its parent's."""
        return Rotation.from_quat(np.array(self.quaternion_wxyz), scalar_first=True)

    def pixels(self, points_m: Floats) -> Floats:
        """Return where points in its parent's frame fall. The first pixel's middle is (0, 0)."""
        seen = (points_m - np.array(self.position_m)) @ self.rotation.as_matrix()
        flat = seen[..., :2] * [1, -1] / -seen[..., 2:]
        bent = flat * (1 + (self.distortion or 0.0) * (flat**2).sum(axis=-1, keepdims=True))
        return np.asarray((np.array(self.size_px) - 1) / 2 + np.array(self.focal_px) * bent)


class JointZero(Record):
    """True angle = reading + `value`. One that is not `determined` stays at 0."""

    value: float
    sd: float = Field(ge=0)
    determined: bool
    unit: Literal["rad", "m"]

    def spell(self, size: float) -> str:
        """Write a size in degrees, or for a slide in millimetres."""
        return f"{1000 * size:.1f} mm" if self.unit == "m" else f"{math.degrees(size):.2f}°"


class VideoFinding(Record):
    """Something that the owner should know about a camera."""

    kind: str  # bumped, crept, swapped, frozen, late or unreadable
    camera: str
    episodes: list[int]
    message: str
    size: float | None = None  # pixels for a move, and seconds for a freeze or a delay


class Rig(Record):
    """The cameras of a dataset, and the zeros that they share."""

    zeros: dict[str, JointZero]
    cameras: list[Camera]
    findings: list[VideoFinding]
    numbers: dict[str, int] = Field(default_factory=dict)
    """Each episode's number, by its `readings_digest`, so that other logs are not taken for it."""

    @property
    def zeros_rad(self) -> dict[str, float]:
        """Each joint's zero."""
        return {joint: zero.value for joint, zero in self.zeros.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints of it."""
        return {"zeros_rad": self.zeros_rad} | self.model_dump(mode="json", exclude={"numbers"})

    def cameras_in(self, episode: Episode) -> dict[str, Camera]:
        """Return the determined cameras that filmed an episode, if it is one of this rig's."""
        number = self.numbers.get(readings_digest(episode))
        return {c.name: c for c in self.cameras if c.determined and number in c.episodes}

    def latest(self) -> dict[str, Camera]:
        """Return each camera where it last stood, of the places that are determined."""
        return {camera.name: camera for camera in self.cameras if camera.determined}
