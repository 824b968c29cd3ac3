"""The layout of a twin's JSON files. docs/twin.md describes it."""

from typing import Annotated, Any

from pydantic import Field, StrictFloat, StringConstraints

from truetwin.core.storage import FileFormat, Record
from truetwin.errors import TwinError
from truetwin.twin.scores import HeldOutScores, Stretch
from truetwin.twin.sightings import MOST_POSES
from truetwin.vision.camera import Rig

_FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Of all that was measured, version 1 kept only the pose in which the episodes began."""
    envelope = content.get("envelope")
    if not isinstance(envelope, dict) or not isinstance(rest := envelope.get("rest"), list):
        return content
    return content | {"envelope": envelope | {"fastest": [0.0] * len(rest), "seen": [rest]}}


FORMAT = FileFormat("truetwin.twin", 2, TwinError, {1: _from_version_1})


class StoredJoint(Record):
    name: str
    low: float | None
    high: float | None


class StoredRobot(Record):
    name: str
    joints: list[StoredJoint] = Field(min_length=1)
    tool_sites: list[str]
    files: dict[_FileName, str]  # SHA-256 of each file under robot/


class StoredChannel(Record):
    name: str
    joint: str
    unit: str
    scale: float
    offset: float
    range_ticks: int | None
    slides: bool
    flipped: bool
    command_unit: str | None = None


class StoredValue(Record):
    value: StrictFloat
    unit: str
    # For the reader. Both are computed anew from belief.json.
    interval: tuple[float, float] | None = None
    determined: bool | None = None


class StoredEffect(Record):
    name: str
    joint: str | None
    parameters: dict[str, StoredValue]
    assumed: bool
    held_out_gain: float | None


class StoredEnvelope(Record):
    low: list[float]
    high: list[float]
    top_speed: list[float]
    rest: list[float]
    fastest: list[float]
    seen: list[list[float]] = Field(min_length=1, max_length=2 * MOST_POSES)


class StoredGroup(Record):
    gain_factor: float = Field(ge=1e-3, le=1e3)
    extra_delay_s: float = Field(ge=-10, le=10)
    acceleration_rad_s2: float | None = Field(gt=0, le=1e6)
    episodes: list[str]


class FittedEpisode(Record):
    name: str
    fingerprint: str


class TwinManifest(Record):
    """`twin.json`."""

    format: str
    version: int
    robot: StoredRobot
    step_s: float = Field(ge=1e-4, le=0.1)
    channels: list[StoredChannel]
    mechanisms: list[StoredEffect]
    native_mechanisms: list[StoredEffect]
    validation: HeldOutScores | None
    envelope: StoredEnvelope | None
    unexplained: list[Stretch]
    notes: list[str]
    belief_sha256: str | None
    values_sha256: str | None = None  # of `mechanisms`, to notice an edit
    groups: list[StoredGroup] = Field(default_factory=list)
    fitted_episodes: list[FittedEpisode] = Field(default_factory=list)
    rig: Rig | None = None


class StoredPrior(Record):
    unit: str
    low: float
    high: float
    typical: float = Field(gt=0)
    centre: float


class StoredBelief(Record):
    """`belief.json`."""

    priors: dict[str, StoredPrior]
    covariance: list[list[float]]
    blur: list[float]
    band_weights: dict[str, list[float]]  # one a joint, by the name of its sign
    miss: list[Annotated[float, Field(ge=0)]] | None = None  # one a joint; version 1 had none
