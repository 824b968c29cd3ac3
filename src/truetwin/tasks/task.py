"""What a task file holds. docs/scene.md explains the values."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from truetwin.core.storage import FileFormat
from truetwin.errors import TaskError
from truetwin.tasks.scene.acceptance import PHASES, Acceptance, Events
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.scene.shapes import CONTAINERS, HOLLOW, ShapeKind

FORMAT = FileFormat(  # Version 2 only added keys, each with a default.
    "truetwin.task", 2, TaskError, {1: dict}, advice="`annotate` makes one."
)
NAME_PATTERN = r"\w[\w.-]{0,59}"
LINK = "link/"  # before the name of a body that carries a camera
MOST_BELOW_TABLE_M = 0.1  # that an arm's wrong zeros can put an object

# A dataset is resumed only if its task's digest is the same, so unused keys must not change it.
_WRITTEN_IF_USED = (
    *("wall_m", "receptacle", "receptacles", "zeros_rad", "gripper_turn_deg", "looks"),
    *("pixel_aspect", "distortion", "late_s", "joint", "offset_m", "stands_for", "travel"),
    *("skill", "skipped", "instruction", "tidy", "lift", "lower", "release", "retract"),
)


def _checked_name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError(
            f"a name is up to 60 letters, digits, dots, dashes and underscores, not {text[:40]}"
        )
    return text


def _checked_mount(text: str) -> str:
    if text not in ("world", "gripper") and not text.startswith(LINK):
        raise ValueError(f"it should be world, gripper, or {LINK} and the name of a link")
    return text


Metres = Annotated[float, Field(ge=-10, le=10)]
Size = Annotated[float, Field(ge=0.001, le=5)]
Degrees = Annotated[float, Field(ge=-360, le=360)]
Point = tuple[Metres, Metres, Metres]
Color = tuple[Annotated[float, Field(ge=0, le=1)], ...]
Name = Annotated[str, AfterValidator(_checked_name)]
Instruction = Annotated[str, Field(min_length=1, max_length=2000)]
Frame = Annotated[int, Field(ge=0)]
Phase = Literal["approach", "close", "lift", "transport", "lower", "release", "retract"]
FreePhase = Literal["approach", "transport", "lower", "retract"]


class Section(BaseModel):
    """A part of the file. A key that is not known is an error, since it is usually a typo."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        return {
            key: value
            for key, value in dump(self).items()
            if key not in _WRITTEN_IF_USED or value not in (fields[key].default, [])
        }


class Solid(Section):
    """The shape of an object or an obstacle."""

    shape: ShapeKind = "box"
    width_m: Size | None = None  # along x, which the fingers close on; or the diameter
    length_m: Size | None = None
    height_m: Size | None = None
    wall_m: Size | None = None  # of a ring, a bin or a bowl, and of the floor
    file: str | None = None
    body: str | None = None
    color: Annotated[Color, Field(min_length=3, max_length=3)] = (0.5, 0.5, 0.55)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needed = {
            "box": ("width_m", "length_m", "height_m"),
            "cylinder": ("width_m", "height_m"),
            "ring": ("width_m", "height_m", "wall_m"),
            "bin": ("width_m", "length_m", "height_m", "wall_m"),
            "bowl": ("width_m", "height_m", "wall_m"),
            "mjcf": ("file",),
        }[self.shape]
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f"the shape {self.shape} needs {' and '.join(missing)}")
        if self.file and self.shape != "mjcf":
            raise ValueError("a file is used only with shape: mjcf")
        if self.wall_m and self.shape in HOLLOW:
            if 2 * self.wall_m >= min(self.size_m[:-1]):
                raise ValueError("wall_m must be less than half of the width and the length")
            if self.shape in CONTAINERS and self.wall_m >= self.size_m[-1]:
                raise ValueError("wall_m is also the floor's thickness, and must be below height_m")
        return self

    @property
    def size_m(self) -> tuple[float, ...]:
        """Along x, y and z, or the diameter and the height."""
        length_m = self.length_m if self.shape in ("box", "bin") else None
        return tuple(filter(None, (self.width_m, length_m, self.height_m)))


class Receptacle(Solid):
    """Something that objects stand on or in. Each episode says where it is."""

    shape: Literal["box", "cylinder", "bin", "bowl"] = "box"


class Object(Solid):
    """Something that the arm moves: loose, or a part on a joint."""

    color: Annotated[Color, Field(min_length=3, max_length=3)] = (0.85, 0.2, 0.15)
    friction: Annotated[float, Field(gt=0, le=5)] = 0.8
    density_kg_m3: Annotated[float, Field(ge=1, le=25_000)] = 700.0
    least_mass_kg: Annotated[float, Field(ge=0, le=100)] = 0.015
    mass_kg: Annotated[float, Field(ge=1e-4, le=100)] | None = None
    joint: Articulation | None = None
    offset_m: Point = (0.0, 0.0, 0.0)  # of a part's shape, from the origin of its pose
    stands_for: Name | None = None  # the object whose place it takes in an observation

    @model_validator(mode="after")
    def _is_centred_if_loose(self) -> Self:
        if any(self.offset_m) and (self.file or not self.joint):
            raise ValueError("offset_m is for a part with a joint, whose shape is not mjcf")
        return self


class Fixture(Solid):
    """An obstacle. Its position is that of its centre, or of its model's origin."""

    position_m: Point = (0.0, 0.0, 0.0)
    yaw_deg: Degrees = 0.0
    supports: bool = False


class ReceptacleSpot(Section):
    """Where a receptacle stands."""

    name: Name
    xy_m: tuple[Metres, Metres]
    yaw_deg: Degrees = 0.0


class Spot(Section):
    """Where an object stands upright. A part would, at a `travel` of zero."""

    xy_m: tuple[Metres, Metres]
    yaw_deg: Degrees
    support_height_m: Metres
    receptacle: ReceptacleSpot | None = None
    travel: Annotated[float, Field(ge=-7, le=7)] = 0.0


class PhaseFrames(Section):
    """The frame of the log at which each phase begins, and the last one of the move.

    A skill has only some of the phases, and an episode may end before the last of those.
    """

    approach: Frame
    close: Frame
    lift: Frame | None = None
    transport: Frame
    lower: Frame | None = None
    release: Frame | None = None
    retract: Frame | None = None
    end: Frame


class Move(Section):
    """One skill, done to one object."""

    object: Name
    skill: Name = "place"
    frames: PhaseFrames
    skipped: tuple[tuple[Frame, Frame], ...] = ()  # failed tries, each from one frame to another
    held_width_m: Annotated[float, Field(ge=0, le=1)]
    fingertip_height_m: Annotated[float, Field(ge=0, le=1)]
    pick: Spot
    place: Spot
    onto: Name | None = None  # the object that this one is stacked on

    @property
    def at(self) -> Events:
        """Its frames. A phase that it lacks has no length."""
        return Events.of(self.frames.model_dump())


class Demonstration(Section):
    """One episode of the logs."""

    episode: str
    instruction: Instruction | None = None  # if not the task's
    use: bool = True
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    sha256: str | None = None
    table_height_m: Metres | None = None
    moves: Annotated[tuple[Move, ...], Field(max_length=20)] = ()

    @property
    def spots(self) -> list[Spot]:
        """Each move's pick and place, in turn."""
        return [spot for move in self.moves for spot in (move.pick, move.place)]

    @property
    def objects(self) -> list[str]:
        """Those that it moves, or stacks on."""
        return list(
            dict.fromkeys(filter(None, (n for m in self.moves for n in (m.object, m.onto))))
        )

    @property
    def table_m(self) -> float:
        """The table's height, lowered to any support that the user has put beneath it."""
        assert self.table_height_m is not None
        return min(self.table_height_m, *(spot.support_height_m for spot in self.spots))

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.use and (not self.moves or self.table_height_m is None):
            raise ValueError("it needs moves and table_height_m, or else use: false")
        return self


class Region(Section):
    """How far a spot may lie from where it was demonstrated, either way."""

    xy_m: Annotated[float, Field(ge=0, le=2)] = 0.05
    yaw_deg: Annotated[float, Field(ge=0, le=180)] = 30.0


class ListedLayout(Section):
    """A chosen layout, as offsets in metres and radians."""

    id: str
    object_xyyaw: tuple[Metres, Metres, Annotated[float, Field(ge=-3.15, le=3.15)]] = (0, 0, 0)
    target_xyyaw: tuple[Metres, Metres, Annotated[float, Field(ge=-3.15, le=3.15)]] = (0, 0, 0)


class Layouts(Section):
    """Layouts are drawn from the regions, unless some are listed."""

    object: Region = Region()
    target: Region = Region()
    listed: tuple[ListedLayout, ...] = ()


class Recipe(Section):
    """A way to vary the free phases of a plan."""

    id: str
    joint_share: Annotated[float, Field(ge=0, le=0.1)] = 0.0  # of each joint's range
    task_space_m: Annotated[float, Field(ge=0, le=0.2)] = 0.0
    time_scale: Annotated[float, Field(ge=0.5, le=5)] = 1.0
    seed: Annotated[int, Field(ge=0)] = 0


RECIPES = (
    Recipe(id="nominal"),
    Recipe(id="joint_7", joint_share=0.002, seed=7),
    Recipe(id="joint_11", joint_share=0.002, seed=11),
    Recipe(id="task_space", task_space_m=0.005),
    Recipe(id="time_115", time_scale=1.15),
    Recipe(id="time_130", time_scale=1.3),
)


class Planning(Section):
    """How demonstrations become plans. Limits are by joint, in radians or metres, and seconds."""

    authority: Literal["qpos", "eef_pose", "hybrid"] = "hybrid"
    phase_authority: dict[
        Literal["approach", "transport", "retract"], Literal["qpos", "eef_pose"]
    ] = {"approach": "qpos", "transport": "qpos", "retract": "qpos"}
    gripper: Literal["semantic", "recorded"] = "semantic"
    tidy: bool = True  # Pauses and hesitations are cut short.
    lift_clearance_m: Annotated[float, Field(ge=0, le=1)] = 0.045
    retime_phases: tuple[FreePhase, ...] = ("approach", "transport", "lower", "retract")
    vary_phases: tuple[Literal["approach", "transport", "retract"], ...] = (
        "approach",
        "transport",
        "retract",
    )
    repeat: Annotated[int, Field(ge=1, le=10)] = 1
    speed_limits: dict[str, PositiveFloat]
    acceleration_limits: dict[str, PositiveFloat]


class Contact(Section):
    """A contact that is allowed besides the usual ones."""

    between: tuple[str, str]
    phases: tuple[Phase, ...] = PHASES  # type: ignore[assignment]
    depth_m: Annotated[float, Field(gt=0, le=0.1)] = 0.002


class TaskCamera(Section):
    """A pinhole camera. Its points are in the frame of its mount."""

    mount: Annotated[str, AfterValidator(_checked_mount)] = "world"
    position_m: Point
    look_at_m: Point
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    fov_deg: Annotated[float, Field(ge=1, le=170)] = 45.0  # from top to bottom
    width: int = 320
    height: int = 240
    pixel_aspect: Annotated[float, Field(ge=0.25, le=4)] = 1.0  # focal length across, over down
    distortion: Annotated[float, Field(ge=-1, le=1)] = 0.0  # OpenCV's k1
    late_s: Annotated[float, Field(ge=-2, le=2)] = 0.0


class SourceLogs(Section):
    """The logs, and the flags that they were read with."""

    paths: Annotated[tuple[str, ...], Field(min_length=1)]
    options: dict[str, Any] = {}


class TaskSpec(Section):
    """All that `expand` needs, besides the twin and the logs."""

    format: str = FORMAT.name
    version: int = FORMAT.version
    instruction: Instruction
    fps: Annotated[int, Field(ge=5, le=1000)]
    twin: str | None = None
    logs: SourceLogs
    robot_geometry_sha256: str | None = None
    zeros_rad: dict[str, Annotated[float, Field(ge=-0.6, le=0.6)]] = {}  # added to the twin's
    gripper_turn_deg: Degrees = 0.0  # on its flange, from where the twin's model has it
    objects: Annotated[dict[Name, Object], Field(min_length=1, max_length=20)]
    receptacles: Annotated[dict[Name, Receptacle], Field(max_length=40)] = {}
    obstacles: Annotated[dict[Name, Fixture], Field(max_length=100)] = {}
    layouts: Layouts = Layouts()
    recipes: Annotated[tuple[Recipe, ...], Field(min_length=1)] = RECIPES
    planning: Planning
    acceptance: Acceptance = Acceptance()
    allowed_contacts: tuple[Contact, ...] = ()
    cameras: dict[Name, TaskCamera] = {}
    looks: str | None = None  # the file of what the logs' video showed
    demonstrations: tuple[Demonstration, ...]

    @property
    def objects_in_use(self) -> dict[str, Object]:
        """The objects that some used demonstration needs. Only they are in the scene."""
        names = {name for shown in self.used for name in shown.objects}
        return {name: solid for name, solid in self.objects.items() if name in names}

    @property
    def objects_told(self) -> list[str]:
        """Those of them that have a place of their own in an observation."""
        used = self.objects_in_use
        return [name for name, solid in used.items() if solid.stands_for not in used]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for kind, ids in (("recipes", self.recipes), ("layouts.listed", self.layouts.listed)):
            if len({entry.id for entry in ids}) < len(ids):
                raise ValueError(f"two of {kind} have the same id")
        for name, solid in self.objects.items():
            other = self.objects.get(solid.stands_for or name)
            if solid.stands_for and (other is None or other.stands_for):
                raise ValueError(f"{name} must stand for another object, which stands for none")
        for demonstration in self.used:
            where = f"in the demonstration of episode {demonstration.episode}"
            if strange := [name for name in demonstration.objects if name not in self.objects]:
                known = ", ".join(self.objects)
                raise ValueError(f"{where}, {strange[0]} is not one of the objects ({known})")
            told = [self.objects[name].stands_for or name for name in demonstration.objects]
            if len(set(told)) < len(told):
                raise ValueError(f"{where}, two objects stand for the same one")
            for k, move in enumerate(demonstration.moves):
                moved = [own.object for own in demonstration.moves]
                if move.onto == move.object or move.onto in set(moved[k:]) - set(moved[:k]):
                    raise ValueError(
                        f"{where}, `onto` must be another object, moved earlier or never"
                    )
                for under in (move.pick.receptacle, move.place.receptacle):
                    if under and under.name not in self.receptacles:
                        known = ", ".join(self.receptacles) or "there are none"
                        raise ValueError(
                            f"{where}, {under.name} is not one of the receptacles ({known})"
                        )
        return self

    @property
    def used(self) -> list[Demonstration]:
        """The demonstrations that are expanded."""
        return [demonstration for demonstration in self.demonstrations if demonstration.use]
