"""Source trajectories cut from a DROID recording, and their evidence."""

import hashlib
import json
import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from support import logs

import truetwin
from truetwin import prototypes
from truetwin.errors import PrototypeError
from truetwin.prototypes import JointSpec, PhaseAnnotation, load_droid_episode
from truetwin.prototypes import verify_droid_unit_evidence as verify
from truetwin.tasks.recorder.manifest import read_manifest

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 20
MOTION = replace(logs.panda(frames=ROWS), time_s=0.07 * np.arange(ROWS))
VELOCITY = np.cos(MOTION.state[:, :7])
FINGER_M = 0.04 * (1 - MOTION.state[:, 7:])
# Roll, then yaw about the fixed z: x goes to y, y to z and z to x.
FLANGE = np.array([[0.01 * k, 0, 0.3, np.pi / 2, 0, np.pi / 2] for k in range(ROWS)])
BASE, TOOL = np.eye(4), np.eye(4)
BASE[1, 3], TOOL[2, 3] = 1.0, 0.15
ARM = tuple(f"joint{k}" for k in range(1, 8))
CUT = {"source_id": "lab+1", "unit_id": "move", "start": 4, "stop": 13, "arm_joint_names": ARM}
STATE, CLOCKS = "observation/robot_state/", "observation/timestamp/"


def refused(message):
    return pytest.raises(PrototypeError, match=re.escape(message))


def put(path, key, values):
    with h5py.File(path, "a") as file:
        file.pop(key, None)
        if values is not None:
            file[key] = values


@pytest.fixture
def h5(tmp_path):
    path = logs.write_droid_h5(tmp_path / "trajectory.h5", MOTION, skipped=(3, 12))
    put(path, STATE + "cartesian_position", FLANGE)
    put(path, STATE + "joint_velocities", VELOCITY)
    with h5py.File(path, "a") as file:  # Far too large to load, and never written.
        file.create_dataset("observation/image", (10**6, 720, 1280, 3), "u1", chunks=True)
    return path


def build(h5, **changes):
    arguments = CUT | {
        "skill_id": "move_held_object",
        "gripper_joint_names": ["finger"],
        "gripper_joint_units": ["m"],
        "observed_gripper_qpos": FINGER_M,
        "phases": [PhaseAnnotation("transport", 0, 9, "free", "target")],
        "world_from_base": BASE,
        "reported_link_to_tcp": TOOL,
        "object_pose": np.eye(4),
        "target_pose": np.eye(4),
        "calibration_revision": "c1",
        "annotation_revision": "a1",
    }
    return prototypes.build_droid_trajectory(load_droid_episode(h5), **arguments | changes)


def save(h5, name="evidence.npz", **changes):
    arguments = CUT | {
        "calibrated_gripper_qpos": FINGER_M,
        "annotation": {"grasp_row": np.int64(4)},
        "calibration": {"world_from_base": BASE.tolist(), "reported_link_to_tcp": TOOL},
    }
    episode = load_droid_episode(h5)
    return prototypes.save_droid_unit_evidence(episode, h5.with_name(name), **arguments | changes)


def test_an_episode_keeps_its_streams_and_its_own_clock(h5):
    episode = load_droid_episode(h5, max_samples=ROWS)
    assert episode.sha256 == hashlib.sha256(h5.read_bytes()).hexdigest()
    assert_array_equal(np.c_[episode.arm_qpos, episode.gripper_closed_fraction], MOTION.state)
    assert_array_equal(np.c_[episode.arm_commands, episode.gripper_commands], MOTION.command)
    assert_array_equal(episode.arm_qvel, VELOCITY)
    assert_allclose(episode.timestamps, MOTION.time_s)
    assert_allclose(episode.command_timestamps, MOTION.time_s + 0.052)
    assert np.flatnonzero(~episode.submitted).tolist() == [3, 12]
    turned = Rotation.from_quat(episode.reported_poses[0, 3:].copy()).as_matrix()
    assert_allclose(turned, [[0, 0, 1], [1, 0, 0], [0, 1, 0]], atol=1e-12)
    assert not episode.submitted.flags.writeable


def test_velocities_and_one_of_the_two_flags_may_be_absent(h5):
    put(h5, STATE + "joint_velocities", None)
    put(h5, CLOCKS + "skip_action", None)
    episode = load_droid_episode(h5)
    assert episode.arm_qvel is None
    assert np.flatnonzero(~episode.submitted).tolist() == [3, 12]
    verify(save(h5), h5, build(h5))
    put(h5, "observation/controller_info", None)
    with refused("skip_action is not stored in it"):
        load_droid_episode(h5)


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("action/joint_position", None, "action/joint_position is not stored"),
        ("action/joint_position", h5py.SoftLink(f"/{STATE}joint_positions"), "is not stored"),
        ("action/joint_position", VELOCITY[1:], "shape (20, 7), not (19, 7)"),
        ("action/gripper_position", [b"open"] * ROWS, "rows of numbers"),
        ("action/gripper_position", np.full(ROWS, 85), "to 1 (closed), not 85 in row 0"),
        (STATE + "joint_positions", np.empty((0, 7)), "rows, not 0"),
        (STATE + "cartesian_position", FLANGE * np.nan, "cartesian_position is not finite"),
        (CLOCKS + "robot_state/read_start", -np.arange(ROWS), "backwards at sample 1"),
        (CLOCKS + "control/control_start", np.zeros(ROWS), "stand still at sample 1"),
    ],
)
def test_a_bad_recording_is_refused(h5, key, values, message):
    put(h5, key, values)
    with refused(message) as caught:
        load_droid_episode(h5)
    assert str(h5) in str(caught.value)


def test_a_cut_or_lost_file_is_refused(h5):
    h5.write_bytes(h5.read_bytes()[:3000])
    with refused("damaged or cut short"):
        load_droid_episode(h5)
    with refused("does not exist"):
        load_droid_episode(h5.with_name("other.h5"))


def test_budgets_are_checked_before_any_stream_is_read(h5, monkeypatch):
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *_: pytest.fail("A stream was read."))
    with refused("max_samples (19)"):
        load_droid_episode(h5, max_samples=ROWS - 1)
    with refused("max_array_bytes (5,000)"):
        load_droid_episode(h5, max_array_bytes=5000)


def test_a_unit_keeps_readings_and_commands_apart(h5):
    unit = build(h5)  # Row 12's command was skipped, but would have acted after the unit.
    assert_array_equal(unit.qpos, np.c_[MOTION.state[4:13, :7], FINGER_M[4:13]])
    assert_array_equal(unit.commands, MOTION.command[4:12])
    assert_allclose(unit.timestamps, 0.07 * np.arange(9))
    assert (unit.qpos_semantics, unit.command_semantics) == ("measured_state", "actual_submission")
    assert (unit.qvel, unit.pose_origin) == (None, "fk_derived")


def test_a_unit_still_verifies_after_its_bundle(h5, tmp_path):
    joints = [*(JointSpec(name, "revolute") for name in ARM), JointSpec("finger", "prismatic")]
    manifest = prototypes.prepare_prototype(
        build(h5), joints=joints, control_dt=0.07, directory=tmp_path / "bundle"
    )
    unit = prototypes.load_prototype(manifest).unit
    assert_allclose(unit.world_tcp[:, :3, 3], FLANGE[4:13, :3] + np.array([0.15, 1, 0]))
    verify(save(h5), h5, unit.source)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": 3, "stop": 12}, "the command of row 3 was skipped"),
        ({"start": 5, "stop": 14}, "the command of row 12 was skipped"),
        ({"start": -9}, "start: it should be greater than or equal to 0"),
        ({"stop": 5}, "stop must be 6 or more"),
        ({"start": 13, "stop": 22}, "within the episode's 20 rows"),
        ({"arm_joint_names": ARM[:6]}, "seven joints, not 6"),
        ({"gripper_joint_names": []}, "gripper_joint_names is empty"),
        ({"observed_gripper_qpos": FINGER_M[4:13]}, "shape (20, 1), not (9, 1)"),
        ({"world_from_base": 2 * BASE}, "world_from_base: it is not a rigid"),
    ],
)
def test_a_bad_cut_is_refused(h5, changes, message):
    with refused(message):
        build(h5, **changes)


def test_evidence_is_repeatable_and_written_once(h5):
    whole = save(h5).read_bytes()
    assert save(h5, "again.npz").read_bytes() == whole
    with pytest.raises(FileExistsError):
        save(h5, unit_id="other")
    assert h5.with_name("evidence.npz").read_bytes() == whole
    with np.load(h5.with_name("evidence.npz")) as stored:
        assert_array_equal(stored["arm_qvel"], VELOCITY)
        assert json.loads(stored["metadata"].tobytes())["annotation"] == {"grasp_row": 4}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"calibration": {"world_from_base": BASE}}, "reported_link_to_tcp: it is missing"),
        ({"annotation": "none"}, "annotation: it should be a valid dictionary"),
        ({"annotation": {"width": np.nan}}, "plain JSON"),
        ({"annotation": {"rows": {1, 2}}}, "a set is not"),
        ({"annotation": {"note": "x" * 2**20}}, "readers stop at"),
        ({"stop": 21}, "within the episode's 20 rows"),
    ],
)
def test_bad_evidence_is_not_written(h5, changes, message):
    with refused(message):
        save(h5, **changes)
    assert list(h5.parent.iterdir()) == [h5]


def test_any_other_unit_fails_verification(h5):
    evidence, unit = save(h5), build(h5)
    others = {
        "source_id": "lab+2",
        "source_revision": "0" * 64,
        "unit_id": "place",
        "origin": "synthetic_reference",
        "joint_names": (*ARM[::-1], "finger"),
        "joint_units": ("deg",) * 7 + ("m",),
        "qpos": unit.qpos + np.eye(8)[7] * 1e-6,
        "qvel": np.zeros((9, 8)),
        "initial_observed_qpos": None,
        "timestamps": np.arange(9) / 15,
        "commands": unit.qpos[1:],
        "eef_poses": unit.eef_poses[::-1],
        "quaternion_order": "wxyz",
        "pose_origin": "measured",
        "world_from_pose_frame": np.eye(4),
        "observed_link_to_tcp": np.eye(4),
    }
    for name, value in others.items():
        with refused(f"differs in {name} from"):
            verify(evidence, h5, replace(unit, **{name: value}))
    with refused("differs in qpos"):
        verify(save(h5, "shorter.npz", start=5), h5, unit)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a.pop("arm_qvel"), "arm_qvel: it is missing"),
        (lambda a: a.update(gripper_qvel=np.zeros(ROWS)), "gripper_qvel: there is no such key"),
        (lambda a: a.update(submitted=np.ones(ROWS, bool)), "submitted differs"),
        (lambda a: a["arm_commands"][-1].fill(0), "arm_commands differs"),
        (lambda a: a.pop("metadata"), "metadata is missing"),
        (
            lambda a: a.update(metadata=a["metadata"][:-1]),
            "metadata is damaged or cut short: not JSON",
        ),
        (lambda a: a.update(metadata=a["metadata"].tobytes().replace(b"/v1", b"/v2")), "schema"),
    ],
)
def test_edited_evidence_fails_verification(h5, change, message):
    with np.load(evidence := save(h5)) as stored:
        arrays = dict(stored)
    change(arrays)
    np.savez(evidence, **arrays)
    with refused(message):
        verify(evidence, h5, build(h5))


@pytest.mark.parametrize(
    ("name", "message"), [("evidence.npz", "damaged"), ("trajectory.h5", "SHA-256")]
)
def test_a_flipped_bit_fails_verification(h5, name, message):
    evidence, unit = save(h5), build(h5)
    data = bytearray(h5.with_name(name).read_bytes())
    data[data.index(VELOCITY.tobytes())] ^= 1
    h5.with_name(name).write_bytes(data)
    with refused(message):
        verify(evidence, h5, unit)


def recorded(h5, evidence, recording):
    """Record an episode that follows the unit, and return the dataset."""
    joints = [*(JointSpec(name, "revolute") for name in ARM), JointSpec("finger", "prismatic")]
    bundle, out = h5.with_name("bundle"), h5.with_name("dataset")
    prototypes.prepare_prototype(build(h5), joints=joints, control_dt=0.07, directory=bundle)
    bundles = {"move": {"folder": bundle, "evidence": evidence, "recording": recording}}
    with truetwin.DatasetRecorder(out, {"action": 1}, fps=14, task="Go", bundles=bundles) as own:
        own.add({"action": np.zeros(9)}, {"held": True}, trace=[("move", k) for k in range(9)])
    return out


def test_a_dataset_keeps_the_evidence_and_pins_the_recording(h5, tmp_path):
    evidence = save(h5)
    out, original = recorded(h5, evidence, h5), h5.read_bytes()
    h5.unlink()
    index = json.loads(truetwin.verify(out, index=tmp_path / "index.json").index.read_text())
    kept, recording = index["attempts"][0]["pins"]
    assert (out / kept["name"]).read_bytes() == evidence.read_bytes()
    assert kept["sha256"] == hashlib.sha256(evidence.read_bytes()).hexdigest()
    about = {"sha256": hashlib.sha256(original).hexdigest(), "bytes": len(original)}
    assert recording == {"kind": "droid_recording", "name": "trajectory.h5"} | about
    assert not list(out.rglob("*.h5"))


@pytest.mark.parametrize("fault", ["differs in qpos", "does not have the SHA-256", "Give both"])
def test_evidence_that_does_not_match_makes_no_dataset(h5, tmp_path, fault):
    evidence = save(h5, start=5) if "qpos" in fault else save(h5)
    other = logs.write_droid_h5(tmp_path / "other.h5", MOTION)
    put(other, STATE + "cartesian_position", FLANGE)
    recording = {"differs in qpos": h5, "Give both": None}.get(fault, other)
    with pytest.raises(truetwin.TruetwinError, match=fault):
        recorded(h5, evidence, recording)
    assert [file.name for file in (tmp_path / "dataset").rglob("*.*")] == []


@pytest.mark.parametrize("name", ["evidence.npz", "recording.json"])
def test_verify_holds_kept_evidence_against_its_bundle(h5, name):
    out = recorded(h5, save(h5), h5)
    inner = f"truetwin/attachments/sources/move/droid/{name}"
    other = save(h5, "other.npz", calibrated_gripper_qpos=2 * FINGER_M).read_bytes()
    if name == "recording.json":
        other = json.dumps(json.loads((out / inner).read_text()) | {"sha256": "0" * 64}).encode()
    (out / inner).write_bytes(other)
    manifest = read_manifest(out)  # Its digest is mended, as a faulty writer would have it.
    manifest.files[inner] = hashlib.sha256(other).hexdigest()
    (out / "truetwin/manifest.json").write_bytes(manifest.sealed())
    assert [problem.file for problem in truetwin.verify(out).problems] == [inner]
