"""One annotated piece of a demonstration, in the units and frames that it was recorded in."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import InstanceOf

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import Items, Names, Rigid, Sha256, Text, Whole, array

Skill = Literal["pick_up", "move_held_object", "place", "move_in_contact", "let_go"]
PhaseKind = Literal["free", "contact", "hold"]
Reference = Literal["object", "target", "gravity"]
JointUnit = Literal["rad", "deg", "m", "mm"]
Alignment = Literal["between_states", "post_step", "sample_aligned_reference"]
StateSemantics = Literal["measured_state", "design_reference"]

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

    name: Text
    start: Whole
    stop: Whole
    kind: PhaseKind
    reference: Reference
    allowed_operators: Names = ()
    authority: Literal["qpos", "eef_pose"] | None = None  # Which stream a hybrid planner follows.

    def __post_init__(self) -> None:
        with checks.within(f"Phase {self.name!r}"):
            checks.fields(self)
            if self.stop <= self.start:
                raise PrototypeError(f"stop must be {self.start + 1} or more, not {self.stop}.")
            if self.allowed_operators and self.kind != "free":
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

    source_id: Text
    source_revision: Text
    unit_id: Text
    skill_id: Skill
    origin: Literal["measured", "synthetic_reference"]
    joint_names: Names
    joint_units: Items[JointUnit]
    qpos: Annotated[Floats, array("N", "J"), checks.TWO_SAMPLES]
    timestamps: checks.Clock
    time_unit: Literal["s", "ms"]
    phases: Items[InstanceOf[PhaseAnnotation]]
    eef_poses: checks.Poses | None = None  # (N, 7) position, then quaternion
    pose_length_unit: Literal["m", "mm"] | None = None
    quaternion_order: Literal["xyzw", "wxyz"] | None = None
    world_from_pose_frame: Rigid | None = None
    observed_link_to_tcp: Rigid | None = None
    object_pose: Rigid | None = None
    target_pose: Rigid | None = None
    qvel: Annotated[Floats, array("N", "J")] | None = None
    initial_observed_qpos: Annotated[Floats, array("J")] | None = None
    commands: Annotated[Floats, array(None, None)] | None = None  # N - 1 rows if `between_states`
    command_representation: Text | None = None
    command_alignment: Alignment | None = None
    calibration_revision: Text = "unverified"
    annotation_revision: Text = "unverified"
    pose_origin: Literal["measured", "fk_derived", "transformed"] | None = None
    robot_geometry_sha256: Sha256 | None = None
    object_geometry_sha256: Sha256 | None = None
    target_geometry_sha256: Sha256 | None = None

    def __post_init__(self) -> None:
        with checks.within(f"Unit {self.unit_id!r}"):
            checks.fields(self)
            self._check_joints()
            self._check_phases()
            self._check_commands()
            missing = [name for name in _NEEDED_BY_POSES if getattr(self, name) is None]
            if self.eef_poses is not None and missing:
                raise PrototypeError(f"eef_poses are ambiguous. Give {', '.join(missing)} too.")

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

    def _check_joints(self) -> None:
        names, units = self.joint_names, self.joint_units
        if not names or len(units) != len(names):
            raise PrototypeError(
                f"there are {len(names)} joint_names and {len(units)} joint_units. Give at least"
                " one joint, and a unit for each."
            )
        checks.check_shape("qpos", self.qpos, (None, len(names)))

    def _check_phases(self) -> None:
        with checks.within("phases"):
            checks.distinct([phase.name for phase in self.phases])
        fix = f"Phases must cover the samples 0:{len(self.qpos)} in order, each sample once."
        reached = 0
        for phase in self.phases:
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
