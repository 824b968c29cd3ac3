"""Source trajectories, their normalisation, retargeting and bundles."""

import hashlib
import json
import re
import shutil
import time
import tracemalloc
from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation, Slerp
from support import ROOT, TESTS

from truetwin.errors import PrototypeError
from truetwin.prototypes import (
    JointSpec,
    PhaseAnnotation,
    Real2SimTrajectory,
    SkillMotionPrototype,
    build_motion_prototype,
    load_prototype,
    load_trajectory,
    normalize_trajectory,
    prepare_prototype,
    retarget_motion_prototype,
    save_trajectory,
)
from truetwin.tasks.prototypes import files

pytestmark = pytest.mark.filterwarnings("error")


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0, roll=0.0):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xz", [roll, yaw], degrees=True).as_matrix()
    matrix[:3, 3] = x, y, z
    return matrix


TIME_S = np.arange(10) / 10
CAMERA, TOOL = pose(1, -2, 0.5, yaw=70, roll=20), pose(0.01, 0, 0.1, yaw=-45, roll=5)
OBJECT, TARGET = pose(0.3, 0.1, 0.02, yaw=10), pose(0.2, -0.2, 0.05, yaw=-30)
TCP = np.array([pose(0.3 + t**2 / 9, 0.1, 0.02 + abs(t - 0.6), 200 * t, 170) for t in TIME_S])
JOINTS = (
    JointSpec("tip", "prismatic", "right", 0.5, 0.001),  # Before its driver, which is a mimic too.
    JointSpec("right", "prismatic", "left", -1),
    JointSpec("left", "prismatic"),
    JointSpec("head", "revolute", initial_hold=0.25),
    JointSpec("elbow", "revolute"),
)
PHASES = {
    "pick_up": (
        PhaseAnnotation("approach", 0, 3, "free", "object", ("retime",), "eef_pose"),
        PhaseAnnotation("close", 3, 6, "contact", "object"),
        PhaseAnnotation("lift", 6, 10, "hold", "gravity"),
    ),
    "move_held_object": (PhaseAnnotation("transport", 0, 10, "free", "target"),),
    "place": (
        PhaseAnnotation("approach", 0, 3, "free", "target"),
        PhaseAnnotation("release", 3, 6, "contact", "target"),
        PhaseAnnotation("retract", 6, 10, "free", "target"),
    ),
}
APPROACH, CLOSE, LIFT = PHASES["pick_up"]
STORED = TESTS / "fixtures" / "prototype-v1"


def source(skill="pick_up", **changes):
    """Return the motion `TCP` as a camera would log it, with nothing in SI units."""
    link = np.linalg.inv(CAMERA) @ TCP @ np.linalg.inv(TOOL)
    wxyz = np.roll(Rotation.from_matrix(link[:, :3, :3]).as_quat(), 1, axis=1)
    wxyz[::2] *= -1
    values = {
        "source_id": "synthetic",
        "source_revision": "1",
        "unit_id": "unit-0",
        "skill_id": skill,
        "origin": "synthetic_reference",
        "joint_names": ("elbow", "left"),
        "joint_units": ("deg", "mm"),
        "qpos": np.column_stack([180 * TIME_S, 40 - 20 * TIME_S]),
        "timestamps": 1_700_000_000_000 + 100 * np.arange(10),
        "time_unit": "ms",
        "phases": PHASES[skill],
        "eef_poses": np.hstack([1000 * link[:, :3, 3], wxyz]),
        "pose_length_unit": "mm",
        "quaternion_order": "wxyz",
        "pose_origin": "transformed",
        "world_from_pose_frame": CAMERA,
        "observed_link_to_tcp": TOOL,
        "object_pose": OBJECT,
        "target_pose": TARGET,
    }
    return Real2SimTrajectory(**values | changes)


def normalized(trajectory=None, **options):
    options = {"joints": JOINTS, "control_dt": 0.1} | options
    return normalize_trajectory(trajectory or source(), **options)


def prototype(skill="pick_up", **changes):
    return build_motion_prototype(normalized(source(skill, **changes)))


def prepare(folder, trajectory=None, control_dt=0.05):
    trajectory = trajectory or source()
    return prepare_prototype(trajectory, joints=JOINTS, control_dt=control_dt, directory=folder)


def refused(message):
    return pytest.raises(PrototypeError, match=re.escape(message))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def edit(manifest, change):
    content = json.loads(manifest.read_text())
    change(content)
    manifest.write_text(json.dumps(content))


def forge(manifest, npz, digest_key, change):
    """Change a bundle's arrays, and put its digest right."""
    with np.load(path := manifest.with_name(npz)) as stored:
        arrays = dict(stored)
    change(arrays)
    np.savez_compressed(path, **arrays)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    edit(manifest, lambda content: content.update({digest_key: digest}))


def test_semantics_tell_recorded_streams_from_designed_ones():
    def semantics(**changes):
        made = source(**changes)
        return made.qpos_semantics, made.qvel_semantics, made.command_semantics

    streams = {"qvel": np.ones((10, 2)), "commands": np.ones((10, 3))}
    assert semantics() == ("design_reference", None, None)
    designed = semantics(**streams, command_alignment="sample_aligned_reference")
    assert designed == ("design_reference",) * 3
    recorded = semantics(**streams, command_alignment="post_step", origin="measured")
    assert recorded == ("measured_state", "measured_state", "actual_submission")


def test_values_own_their_arrays_and_cannot_change():
    qpos = np.zeros((10, 2))
    made = prototype(qpos=qpos, qvel=qpos)
    qpos += 1
    assert not made.unit.source.qpos.any()
    for record in (made, made.unit, made.unit.source, made.unit.report.time_map):
        values = [getattr(record, field.name) for field in fields(record)]
        assert {v.flags.writeable for v in values if isinstance(v, np.ndarray)} == {False}
        with pytest.raises(AttributeError):
            setattr(record, fields(record)[0].name, None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source_id": " "}, "Unit 'unit-0': source_id: it must be text"),
        ({"skill_id": "push"}, "'move_in_contact' or 'let_go', not push"),
        ({"origin": "real"}, "origin: it should be 'measured' or"),
        ({"time_unit": "us"}, "time_unit: it should be 's' or 'ms'"),
        ({"joint_names": ("a", "a")}, "joint_names: 'a' is repeated"),
        ({"joint_names": "ab"}, "joint_names: it should be a list"),
        ({"joint_units": ("rad",)}, "2 joint_names and 1 joint_units"),
        ({"joint_units": ("rad", "cm")}, "joint_units.1: it should be 'rad', 'deg', 'm' or 'mm'"),
        ({"qpos": np.ones((10, 3))}, "shape (any, 2), not (10, 3)"),
        ({"qpos": np.ones((1, 2))}, "two samples"),
        ({"qpos": [[1, 2], [3]]}, "rows of one length"),
        ({"qpos": np.ones((10, 2), complex)}, "an array of numbers"),
        ({"qvel": [[0, 0]] * 9 + [[0, np.nan]]}, "qvel: it is not finite in row 9"),
        ({"timestamps": [0, 1, 2, 3, 2, 5, 6, 7, 8, 9]}, "backwards at sample 4"),
        ({"phases": (APPROACH, LIFT)}, "'lift' starts at 6, not at 3"),
        ({"phases": (APPROACH, CLOSE)}, "the phases stop at 6"),
        ({"phases": (APPROACH, CLOSE, replace(LIFT, name="close"))}, "phases: 'close' is repeated"),
        ({"phases": ({},)}, "phases.0: it should be an instance of PhaseAnnotation"),
        ({"quaternion_order": None}, "Give quaternion_order"),
        ({"eef_poses": np.ones((10, 7))}, "quaternion of length 2 in row 0"),
        ({"object_pose": np.diag([1, 1, -1, 1])}, "object_pose: it is not a rigid"),
        ({"target_pose": np.diag([1, 1, 1e200, 1])}, "target_pose: it is not a rigid"),
        ({"observed_link_to_tcp": TOOL.T}, "observed_link_to_tcp: it is not a rigid"),
        ({"robot_geometry_sha256": "abc"}, "64 lower-case hex"),
        ({"commands": np.ones((9, 2))}, "go together"),
        ({"commands": np.ones((9, 2)), "command_alignment": "post_step"}, "10 rows"),
        ({"commands": np.ones((10, 2)), "command_alignment": "between_states"}, "9 rows"),
        (
            {"commands": TCP[:, 0], "command_alignment": "sample_aligned_reference"}
            | {"origin": "measured"},
            "is for synthetic commands",
        ),
    ],
)
def test_a_bad_source_is_refused(changes, message):
    with refused(message):
        source(**changes)


@pytest.mark.parametrize(
    ("record", "changes", "message"),
    [
        (CLOSE, {"stop": 3}, "Phase 'close': stop must be 4 or more"),
        (CLOSE, {"start": 3.0}, "start: it should be a valid integer"),
        (CLOSE, {"kind": "soft"}, "kind: it should be 'free', 'contact' or"),
        (CLOSE, {"reference": "world"}, "reference: it should be 'object', 'target' or"),
        (CLOSE, {"authority": "hybrid"}, "authority: it should be 'qpos' or"),
        (CLOSE, {"allowed_operators": ["retime"]}, "a contact phase may not be varied"),
        (JOINTS[1], {"kind": "ball"}, "Joint 'right': kind: it should be 'revolute' or"),
        (JOINTS[1], {"mimic_offset": np.inf}, "a finite number"),
        (JOINTS[1], {"initial_hold": 0}, "Remove its initial_hold"),
        (JOINTS[1], {"mimic_driver": None}, "Name its mimic_driver"),
        (normalized().report.time_map, {"weight": np.full(10, 2)}, "weights from 0 to 1"),
    ],
)
def test_a_bad_record_is_refused(record, changes, message):
    with refused(message):
        replace(record, **changes)


def test_numpys_scalars_and_any_iterable_are_kept_as_plain_values():
    names = np.array(["retime"])
    phase = PhaseAnnotation(np.str_("a"), np.int64(0), np.int8(2), np.str_("free"), "object", names)
    assert phase == PhaseAnnotation("a", 0, 2, "free", "object", ("retime",))
    assert (type(phase.start), type(phase.stop)) == (int, int)
    assert repr(JointSpec("a", "revolute", initial_hold=1).initial_hold) == "1.0"
    assert normalized(joints=iter(JOINTS)).joint_names == tuple(joint.name for joint in JOINTS)


def test_joints_come_out_complete_and_in_si_units():
    unit = normalized(control_dt=0.025)
    t = np.linspace(0, 0.9, 37)
    left = 0.04 - 0.02 * t
    truth = np.column_stack([0.001 - left / 2, -left, left, np.full(37, 0.25), np.pi * t])
    assert_allclose(unit.timestamps, t)
    assert_allclose(unit.qpos, truth, atol=1e-12)
    assert [(phase.start, phase.stop) for phase in unit.phases] == [(0, 12), (12, 24), (24, 37)]
    assert unit.phases[0] == replace(APPROACH, stop=12)
    assert unit.report.joint_source_indices == (None, None, 1, None, 0)


@pytest.mark.parametrize(
    ("changes", "origin", "elbow"),
    [
        ({}, "reference_assumption", 0),
        ({"origin": "measured"}, "first_measured_sample", 0),
        ({"initial_observed_qpos": [90, 40]}, "observed", np.pi / 2),
    ],
)
def test_the_initial_state_says_where_it_is_from(changes, origin, elbow):
    unit = normalized(source(**changes))
    assert unit.report.initial_state_origin == origin
    assert_allclose(unit.initial_qpos, [-0.019, -0.04, 0.04, 0.25, elbow])


def test_a_recorded_mimic_joint_must_obey_its_rule():
    qpos = np.column_stack([source().qpos, 0.02 * TIME_S - 0.04])
    qpos[4, 2] += 1e-4
    three = source(
        joint_names=("elbow", "left", "right"), joint_units=("deg", "mm", "m"), qpos=qpos
    )
    with refused("in row 4 of qpos, the mimic joint 'right' is 0.0001 from"):
        normalized(three)
    assert_array_equal(normalized(three, mimic_tolerance=2e-4).qpos, normalized().qpos)


def test_planted_frames_are_undone_in_either_quaternion_order():
    assert_allclose(normalized().world_tcp, TCP, atol=1e-12)
    poses = source().eef_poses[:, [0, 1, 2, 4, 5, 6, 3]] / [1000, 1000, 1000, 1, 1, 1, 1]
    other = source(eef_poses=poses, quaternion_order="xyzw", pose_length_unit="m")
    assert_allclose(normalized(other).world_tcp, TCP, atol=1e-12)


@pytest.mark.parametrize("control_dt", [0.013, 1 / 15, 0.17])
def test_an_uneven_clock_matches_a_slow_reference(control_dt):
    rng = np.random.default_rng(0)
    time_s = np.append(0, np.cumsum(rng.uniform(0.06, 0.14, 9)))
    uneven = source(timestamps=time_s, time_unit="s", qpos=rng.normal(size=(10, 2)))
    unit = normalized(uneven, control_dt=control_dt, event_tolerance_s=control_dt / 2)
    events = {round(time_s[k] / control_dt): time_s[k] for k in (0, 3, 6, 9)}
    link = np.linalg.inv(CAMERA) @ TCP @ np.linalg.inv(TOOL)
    slerp, time_map = Slerp(time_s, Rotation.from_matrix(link[:, :3, :3])), unit.report.time_map
    assert len(unit.qpos) == max(events) + 1
    for k in range(len(unit.qpos)):
        t, between = events.get(k, k * control_dt), np.eye(4)
        between[:3, :3] = slerp(t).as_matrix()
        between[:3, 3] = [np.interp(t, time_s, axis) for axis in link[:, :3, 3].T]
        assert_allclose(unit.world_tcp[k], CAMERA @ between @ TOOL, atol=1e-9)
        assert unit.qpos[k, 2] == pytest.approx(np.interp(t, time_s, uneven.qpos[:, 1]) / 1000)
        ends = time_s[[time_map.left[k], time_map.right[k]]]
        assert np.interp(time_map.weight[k], [0, 1], ends) == pytest.approx(t)
    assert time_map.source_event_indices.tolist() == [0, 3, 6, 9]
    assert time_map.execution_event_indices.tolist() == list(events)
    assert not time_map.weight[list(events)].any()
    worst = max(abs(k * control_dt - t) for k, t in events.items())
    assert time_map.max_event_error_s == pytest.approx(worst)


def test_half_a_period_admits_an_event_midway_between_ticks():
    unit = normalized(control_dt=0.04, event_tolerance_s=0.02)
    assert unit.report.time_map.max_event_error_s == pytest.approx(0.02)


def doubled(row):
    """Return the source's streams with one sample logged twice, as `row` and `row + 1`."""
    rows = np.insert(np.arange(10), row, row)
    streams = {name: getattr(source(), name)[rows] for name in ("qpos", "timestamps", "eef_poses")}
    phases = [
        replace(p, start=p.start + (p.start > row), stop=p.stop + (p.stop > row))
        for p in PHASES["pick_up"]
    ]
    commands = {"commands": streams["qpos"][:-1].copy(), "command_alignment": "between_states"}
    return streams | commands | {"phases": phases, "qvel": np.zeros((11, 2))}


def test_a_duplicate_sample_is_merged():
    unit, plain = normalized(source(**doubled(4)), control_dt=0.05), normalized(control_dt=0.05)
    assert_array_equal(unit.qpos, plain.qpos)
    assert unit.phases == plain.phases
    assert unit.report.time_map.left[::2].tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]
    assert unit.report.corrections[-1] == "duplicate samples merged: 1"
    assert unit.raw_qvel.shape == (11, 2)


@pytest.mark.parametrize("stream", ["qpos", "qvel", "eef_poses", "commands"])
def test_duplicates_that_disagree_are_refused(stream):
    streams = doubled(4)
    streams[stream][5, 0] += 1e-9
    with refused(f"samples 4 and 5 have a duplicate timestamp, but differ in {stream}"):
        normalized(source(**streams))


@pytest.mark.parametrize("row", [0, 3, 9])
def test_a_duplicate_at_an_event_is_refused(row):
    with refused("one is a hard event"):
        normalized(source(**doubled(row)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control_dt": 0.07}, "the start of 'lift', a hard event at 0.6 s, is 0.03 s off"),
        ({"control_dt": 0.5, "event_tolerance_s": 0.25}, "phase 'close' is too short"),
        ({"control_dt": 0}, "control_dt: it should be greater than 0"),
        ({"control_dt": np.nan}, "control_dt: it should be a finite number"),
        ({"event_tolerance_s": -1}, "event_tolerance_s: it should be greater than or equal to 0"),
        ({"mimic_tolerance": True}, "mimic_tolerance: it should be a valid number"),
        ({"max_samples": 9}, "more than max_samples (9)"),
        ({"control_dt": 5e-324}, "more than max_samples"),
        ({"joints": JOINTS[:4]}, "joints lacks the recorded elbow"),
        ({"joints": JOINTS * 2}, "joints: 'tip' is repeated"),
        ({"joints": (*JOINTS, JointSpec("a", "revolute"))}, "'a' was not recorded"),
        ({"joints": (*JOINTS, JointSpec("a", "revolute", "b"))}, "mimics the unknown 'b'"),
        ({"joints": (*JOINTS, JointSpec("a", "revolute", "a"))}, "form a cycle"),
        ({"joints": (*JOINTS[:4], JointSpec("elbow", "prismatic"))}, "one of m, mm, not 'deg'"),
    ],
)
def test_normalisation_refuses(options, message):
    with refused(message):
        normalized(**options)


def test_a_last_phase_of_one_sample_is_too_short():
    with refused("phase 'lift' is too short"):
        normalized(source(phases=(APPROACH, replace(CLOSE, stop=9), replace(LIFT, start=9))))


@pytest.mark.parametrize("changes", [{}, {"eef_poses": None}])
def test_a_budget_below_the_real_need_is_refused_before_the_memory_is_taken(changes):
    trajectory = source(**changes)
    tracemalloc.start()
    try:
        normalized(trajectory, control_dt=1e-4, max_samples=9001)
        needed = tracemalloc.get_traced_memory()[1]
        tracemalloc.clear_traces()
        with refused("more than max_output_bytes"):
            normalized(trajectory, control_dt=1e-4, max_output_bytes=needed)
        assert tracemalloc.get_traced_memory()[1] < 9001 * 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("skill", "grasp"), [("pick_up", 6), ("move_held_object", 0), ("place", 0)]
)
def test_the_grasp_is_taken_at_the_skills_event(skill, grasp):
    made = build_motion_prototype(normalized(source(skill), control_dt=0.02))
    assert_allclose(OBJECT @ made.object_to_tcp, TCP[grasp], atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"phases": PHASES["place"]}, "must have the phases ['approach', 'close', 'lift']"),
        ({"phases": (APPROACH, CLOSE, replace(LIFT, reference="object"))}, "reference 'gravity'"),
        ({"phases": (APPROACH, replace(CLOSE, kind="free"), LIFT)}, "contact or hold"),
        ({"object_pose": None}, "pick_up needs object_pose"),
        ({"skill": "place", "target_pose": None}, "place needs target_pose"),
    ],
)
def test_a_unit_must_fit_its_skill(changes, message):
    with refused(message):
        prototype(**changes)


def test_a_pick_follows_its_object():
    shift = pose(0.05, -0.03, yaw=140)
    path = retarget_motion_prototype(prototype(target_pose=None), object_pose=shift @ OBJECT)
    assert_allclose(path, shift @ TCP, atol=1e-12)


def test_a_regrasp_keeps_the_grasp_and_lifts_along_gravity():
    made, now = prototype(), pose(0.1, 0.2, 0.09, yaw=90, roll=2) @ OBJECT
    path = retarget_motion_prototype(made, object_pose=now, object_supported_regrasp=True)
    seen, shown = np.linalg.inv(now) @ path, np.linalg.inv(OBJECT) @ TCP
    assert_allclose(seen[:7], shown[:7], atol=1e-12)
    assert_allclose(seen[:, :3, :3], shown[:, :3, :3], atol=1e-12)
    # The demonstration lifts 0.3 m, and drifts 0.05 m along x.
    assert_allclose(path[-1, :3, 3] - path[6, :3, 3], [0, 0.05, 0.3], atol=1e-12)


@pytest.mark.parametrize("skill", ["move_held_object", "place"])
def test_the_object_keeps_its_path_in_another_grasp(skill):
    made, shift = prototype(skill), pose(-0.1, 0.04, yaw=25)
    held = pose(0.004, 0, -0.002, yaw=8, roll=3) @ made.object_to_tcp
    path = retarget_motion_prototype(made, target_pose=shift @ TARGET, held_object_to_tcp=held)
    carried = TCP @ np.linalg.inv(TCP[0]) @ OBJECT
    assert_allclose(path @ np.linalg.inv(held), shift @ carried, atol=1e-12)


@pytest.mark.parametrize(
    ("skill", "scene", "message"),
    [
        ("pick_up", {"target_pose": TARGET}, "object_pose is missing"),
        ("pick_up", {"object_pose": 2 * OBJECT}, "not a rigid transform"),
        ("pick_up", {"object_pose": pose(z=0.001) @ OBJECT}, "in height by 1 mm"),
        ("pick_up", {"object_pose": OBJECT @ pose(roll=0.1)}, "tilt of 0.1 degrees"),
        ("pick_up", {"object_pose": OBJECT @ pose(roll=180)}, "tilt of 180 degrees"),
        ("pick_up", {"object_pose": pose(roll=2.1), "object_supported_regrasp": True}, "allows 2"),
        ("place", {"held_object_to_tcp": TOOL}, "target_pose is missing"),
        ("place", {"target_pose": TARGET}, "held_object_to_tcp is missing"),
        ("place", {"target_pose": pose(), "held_object_to_tcp": TOOL}, "in height by -50 mm"),
        ("place", {"object_supported_regrasp": True}, "for pick_up only"),
    ],
)
def test_retargeting_refuses(skill, scene, message):
    with refused(message):
        retarget_motion_prototype(prototype(skill), **scene)


def test_a_prototype_without_poses_is_for_replay_only(tmp_path):
    made = load_prototype(prepare(tmp_path, source(eef_poses=None)))
    assert made.object_to_tcp is None
    with refused("no TCP poses"):
        retarget_motion_prototype(made, object_pose=OBJECT)
    with refused("if the unit has TCP poses"):
        SkillMotionPrototype(made.unit, TOOL)


def test_every_field_of_a_source_survives_its_bundle(tmp_path):
    digests = {f"{part}_geometry_sha256": "ab" * 32 for part in ("robot", "object", "target")}
    extras = {"initial_observed_qpos": [1, 2], "command_representation": "Sollwerte für \udcff"}
    full = source(**doubled(4), **digests, **extras, calibration_revision="7")
    loaded = load_trajectory(save_trajectory(full, tmp_path))
    for field in fields(full):
        assert_array_equal(getattr(loaded, field.name), getattr(full, field.name), field.name)


def test_equal_input_gives_equal_bytes(tmp_path, monkeypatch):
    prepare(tmp_path / "a")
    monkeypatch.setattr(time, "time", lambda: 1e9)
    same = source(qpos=np.asfortranarray(source().qpos), joint_names=["elbow", "left"])
    prepare(tmp_path / "b", same, control_dt=np.float64(0.05))
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_version_1_bundle_always_opens(tmp_path):
    made = load_prototype(STORED)
    assert_allclose(made.unit.world_tcp, TCP, atol=1e-9)
    assert_allclose(made.unit.qpos[:, 4], np.pi * TIME_S, atol=1e-9)
    again = save_trajectory(made.unit.source, tmp_path)
    assert contents(again.parent) == contents(STORED / "source")


@pytest.mark.parametrize("write", [prepare, lambda folder: save_trajectory(source(), folder)])
def test_nothing_is_replaced(tmp_path, write):
    write(tmp_path / "bundle")
    (tmp_path / "partial").mkdir()
    (tmp_path / "partial" / "trajectory.npz").write_bytes(b"half")
    before = contents(tmp_path)
    for name in ("bundle", "partial", "partial/trajectory.npz"):
        with refused("already exists") as caught:
            write(tmp_path / name)
        assert isinstance(caught.value, FileExistsError)
    with refused("not a writable folder"):
        write(tmp_path / "partial/trajectory.npz/inside")
    assert contents(tmp_path) == before


def test_a_bundle_that_no_reader_would_open_is_not_left_behind(tmp_path):
    with refused("readers stop at 1,048,576"):
        prepare(tmp_path / "bundle", source(source_id="x" * 2**20))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["normalized.npz", "source/trajectory.npz", "source/trajectory.json"]
)
def test_a_flipped_bit_or_a_lost_file_is_found(tmp_path, name):
    file = shutil.copytree(STORED, tmp_path / "bundle") / name
    whole = file.read_bytes()
    for k in np.linspace(0, len(whole) - 1, 12, dtype=int):
        file.write_bytes(whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :])
        with refused(f"{file} has changed since it was recorded"):
            load_prototype(tmp_path / "bundle")
    file.unlink()
    with refused(f"{file} does not exist"):
        load_prototype(tmp_path / "bundle")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(schema_version=2, new=0), "has format version 2"),
        (lambda c: c.update(schema_version=True), "has format version True"),
        (lambda c: c.update(schema_version="1"), "schema_version: it should be a valid integer"),
        (lambda c: c.clear(), "has no schema_version"),
        (lambda c: c.update(max_samples=10**9), "max_samples: there is no such key"),
        (lambda c: c.pop("joints"), "joints: it is missing"),
        (lambda c: c.update(joints=[1]), "joints.0: it should be a valid dictionary"),
        (lambda c: c["joints"][1].update(axis="z"), "joints.1.axis: there is no such key"),
        (lambda c: c["joints"][1].update(mimic_offset=1e-6), "qpos in normalized.npz does not"),
        (lambda c: c.update(control_dt=0.1), "qpos in normalized.npz does not"),
        (lambda c: c.update(control_dt=10**400), "control_dt: it should be a valid number"),
        (lambda c: c.update(control_dt=1e-9), "more than max_samples"),
        (lambda c: c.update(corrections=[]), "corrections does not match"),
        (lambda c: c.update(max_event_error_s=0.01), "max_event_error_s does not match"),
        (lambda c: c.update(normalized_file="../normalized.npz"), "the bare name of a file"),
        (lambda c: c.update(source_manifest="../trajectory.json"), "source_manifest: it should be"),
        (lambda c: c.update(padding=" " * 2**20), "the limit is 1 MiB"),
    ],
)
def test_an_edited_prototype_manifest_is_refused(tmp_path, change, message):
    edit(manifest := prepare(tmp_path), change)
    with refused(message) as caught:
        load_prototype(manifest)
    assert str(manifest) in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["metadata"].update(qpos=[]), "qpos is in the wrong file"),
        (lambda c: c["metadata"].pop("origin"), "origin: it is missing"),
        (lambda c: c["metadata"].update(origin=["measured"]), "origin: it should be 'measured' or"),
        (
            lambda c: c["metadata"]["phases"][2].update(speed=1),
            "phases.2.speed: there is no such key",
        ),
        (lambda c: c.update(array_file="a\\b.npz"), "the bare name of a file"),
    ],
)
def test_an_edited_trajectory_manifest_is_refused(tmp_path, change, message):
    edit(manifest := save_trajectory(source(), tmp_path), change)
    with refused(message):
        load_trajectory(manifest)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a.update(torque=a["qpos"]), "torque: there is no such key"),
        (lambda a: a.pop("timestamps"), "timestamps: it is missing"),
        (lambda a: a.update(qpos=a["qpos"].astype(object)), "damaged"),
        (lambda a: a.update(qpos=a["qpos"].astype(str)), "qpos"),
        (lambda a: a.update(qpos=a["qpos"] * np.nan), "qpos"),
    ],
)
def test_bad_arrays_are_refused_despite_a_right_digest(tmp_path, change, message):
    forge(manifest := prepare(tmp_path), "normalized.npz", "normalized_sha256", change)
    with refused(message):
        load_prototype(manifest)
    forge(manifest := tmp_path / "source/trajectory.json", "trajectory.npz", "sha256", change)
    with refused(message):
        load_trajectory(manifest)


def test_each_stored_array_is_computed_again(tmp_path):
    with np.load(STORED / "normalized.npz") as stored:
        arrays = dict(stored)
    assert len(arrays) == 10
    for name, array in arrays.items():
        manifest = shutil.copytree(STORED, tmp_path / name) / "prototype.json"
        nudged = {name: array + 1e-7}
        forge(manifest, "normalized.npz", "normalized_sha256", lambda a, n=nudged: a.update(n))
        with refused(f"{name} in normalized.npz does not match"):
            load_prototype(manifest)


def test_the_reader_sets_the_budgets(tmp_path):
    with refused("max_samples (9)"):
        load_prototype(STORED, max_samples=9)
    with refused("max_output_bytes (1,000)"):
        load_prototype(STORED, max_output_bytes=1000)
    np.savez(tmp_path / "bytes.npz", qpos=np.zeros(2000, np.int8))
    with refused("more than 1,000 numbers"):
        files.read_arrays(tmp_path / "bytes.npz", limit_bytes=8000)


def test_the_manuals_example_prints_what_it_says(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/prototypes.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert capsys.readouterr().out == example.rpartition("# ")[2]
