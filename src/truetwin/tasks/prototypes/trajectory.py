"""One annotated piece of a demonstration, in the units and frames that it was recorded in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks

Skill = Literal["pick_up", "move_held_object", "place"]
Origin = Literal["measured", "synthetic_reference"]
PhaseKind = Literal["free", "contact", "hold"]
Reference = Literal["object", "target", "gravity"]
Authority = Literal["qpos", "eef_pose"]
TimeUnit = Literal["s", "ms"]
LengthUnit = Literal["m", "mm"]
QuaternionOrder = Literal["xyzw", "wxyz"]
PoseOrigin = Literal["measured", "fk_derived", "transformed"]
Alignment = Literal["between_states", "post_step", "sample_aligned_reference"]
StateSemantics = Literal["measured_state", "design_reference"]

_JOINT_UNITS = ("rad", "deg", "m", "mm")
_NEEDED_BY_POSES = (
    "pose_length_unit",
    "quaternion_order",
    "pose_origin",
    "world_from_pose_frame",
    "observed_link_to_tcp",
)


@dataclass(frozen=True)
class PhaseAnnotation:
    """The samples `start:stop`, what they move relative to, and how a planner may vary them."""

    name: str
    start: int
    stop: int
    kind: PhaseKind
    reference: Reference
    allowed_operators: tuple[str, ...] = ()
    authority: Authority | None = None  # Which stream a hybrid planner follows here.

    def __post_init__(self) -> None:
        checks.text("A phase's name", self.name)
        with checks.within(f"Phase {self.name!r}"):
            start = checks.whole("start", self.start)
            stop = checks.whole("stop", self.stop, least=start + 1)
            operators = checks.names("allowed_operators", self.allowed_operators)
            checks.keep(self, start=start, stop=stop, allowed_operators=operators)
            checks.choice("kind", self.kind, get_args(PhaseKind))
            checks.choice("reference", self.reference, get_args(Reference))
            if self.authority is not None:
                checks.choice("authority", self.authority, get_args(Authority))
            if operators and self.kind != "free":
                raise PrototypeError(
                    f"a {self.kind} phase may not be varied. Leave allowed_operators empty."
                )


@dataclass(frozen=True, eq=False)
class Real2SimTrajectory:
    """The N samples of one skill, with everything needed to interpret them.

    The TCP in the world is `world_from_pose_frame @ eef_pose @ observed_link_to_tcp`. All four
    matrices are in metres, whatever `pose_length_unit` is. `object_pose` is where the object is
    when the grasp is taken: at the first `lift` sample of a pick, and otherwise at sample 0.
    """

    source_id: str
    source_revision: str
    unit_id: str
    skill_id: Skill
    origin: Origin
    joint_names: tuple[str, ...]
    joint_units: tuple[str, ...]
    qpos: Floats  # (N, J)
    timestamps: Floats  # (N,)
    time_unit: TimeUnit
    phases: tuple[PhaseAnnotation, ...]
    eef_poses: Floats | None = None  # (N, 7) position, then quaternion
    pose_length_unit: LengthUnit | None = None
    quaternion_order: QuaternionOrder | None = None
    world_from_pose_frame: Floats | None = None
    observed_link_to_tcp: Floats | None = None
    object_pose: Floats | None = None
    target_pose: Floats | None = None
    qvel: Floats | None = None  # (N, J)
    initial_observed_qpos: Floats | None = None  # (J,)
    commands: Floats | None = None  # N - 1 rows if `between_states`, else N; of any width
    command_representation: str | None = None
    command_alignment: Alignment | None = None
    calibration_revision: str = "unverified"
    annotation_revision: str = "unverified"
    pose_origin: PoseOrigin | None = None
    robot_geometry_sha256: str | None = None
    object_geometry_sha256: str | None = None
    target_geometry_sha256: str | None = None

    def __post_init__(self) -> None:
        checks.text("unit_id", self.unit_id)
        with checks.within(f"Unit {self.unit_id!r}"):
            self._check_labels()
            self._check_joints()
            self._check_optional_fields()
            self._check_phases()
            self._check_commands()

    @property
    def qpos_semantics(self) -> StateSemantics:
        """Whether a robot was seen in these positions, or they were only designed."""
        return "measured_state" if self.origin == "measured" else "design_reference"

    @property
    def qvel_semantics(self) -> StateSemantics | None:
        """The same for the velocities, if there are any."""
        return None if self.qvel is None else self.qpos_semantics

    @property
    def command_semantics(self) -> Literal["actual_submission", "design_reference"] | None:
        """Whether the commands, if there are any, were sent to a robot."""
        if self.commands is None:
            return None
        designed = self.command_alignment == "sample_aligned_reference"
        return "design_reference" if designed else "actual_submission"

    def _check_labels(self) -> None:
        for name in ("source_id", "source_revision", "calibration_revision", "annotation_revision"):
            checks.text(name, getattr(self, name))
        checks.choice("skill_id", self.skill_id, get_args(Skill))
        checks.choice("origin", self.origin, get_args(Origin))
        checks.choice("time_unit", self.time_unit, get_args(TimeUnit))

    def _check_joints(self) -> None:
        names = checks.names("joint_names", self.joint_names)
        units = checks.items("joint_units", self.joint_units, str)
        if not names or len(units) != len(names):
            raise PrototypeError(
                f"there are {len(names)} joint_names and {len(units)} joint_units. Give at least"
                " one joint, and a unit for each."
            )
        for name, unit in zip(names, units, strict=True):
            checks.choice(f"the unit of {name!r}", unit, _JOINT_UNITS)
        qpos = checks.array("qpos", self.qpos, (None, len(names)))
        if len(qpos) < 2:
            raise PrototypeError(f"qpos must have two samples or more, not {len(qpos)}.")
        times = checks.clock("timestamps", self.timestamps, len(qpos))
        checks.keep(self, joint_names=names, joint_units=units, qpos=qpos, timestamps=times)

    def _check_optional_fields(self) -> None:
        rows, joints = self.qpos.shape
        rules: dict[str, Callable[[str, object], object]] = {
            "eef_poses": partial(checks.poses, rows=rows),
            "pose_length_unit": partial(checks.choice, options=get_args(LengthUnit)),
            "quaternion_order": partial(checks.choice, options=get_args(QuaternionOrder)),
            "pose_origin": partial(checks.choice, options=get_args(PoseOrigin)),
            "world_from_pose_frame": checks.rigid,
            "observed_link_to_tcp": checks.rigid,
            "object_pose": checks.rigid,
            "target_pose": checks.rigid,
            "qvel": partial(checks.array, shape=(rows, joints)),
            "initial_observed_qpos": partial(checks.array, shape=(joints,)),
            "commands": partial(checks.array, shape=(None, None)),
            "command_representation": checks.text,
            "command_alignment": partial(checks.choice, options=get_args(Alignment)),
            "robot_geometry_sha256": checks.sha256,
            "object_geometry_sha256": checks.sha256,
            "target_geometry_sha256": checks.sha256,
        }
        for name, rule in rules.items():
            if (value := getattr(self, name)) is not None:
                checks.keep(self, **{name: rule(name, value)})
        missing = [name for name in _NEEDED_BY_POSES if getattr(self, name) is None]
        if self.eef_poses is not None and missing:
            raise PrototypeError(f"eef_poses are ambiguous. Give {', '.join(missing)} too.")

    def _check_phases(self) -> None:
        phases = checks.items("phases", self.phases, PhaseAnnotation)
        checks.names("phases", [phase.name for phase in phases])
        checks.keep(self, phases=phases)
        fix = f"Phases must cover the samples 0:{len(self.qpos)} in order, each sample once."
        reached = 0
        for phase in phases:
            if phase.start != reached:
                raise PrototypeError(
                    f"phase {phase.name!r} starts at {phase.start}, not at {reached}. {fix}"
                )
            reached = phase.stop
        if reached != len(self.qpos):
            raise PrototypeError(f"the phases stop at {reached}. {fix}")

    def _check_commands(self) -> None:
        alignment = self.command_alignment
        if (self.commands is None) != (alignment is None):
            raise PrototypeError("commands and command_alignment go together. Give both or none.")
        if alignment == "sample_aligned_reference" and self.origin == "measured":
            raise PrototypeError(
                f"{alignment} is for synthetic commands. For a measured unit, set"
                " command_alignment to between_states or post_step."
            )
        rows = len(self.qpos) - (alignment == "between_states")
        if self.commands is not None and len(self.commands) != rows:
            raise PrototypeError(
                f"commands must have {rows} rows for {alignment}, not {len(self.commands)}."
            )
