"""What a fit may conclude from motion in free air: about an arm's strength, and about its zeros."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from support.twins import STICKY, make_twin, waves

import truetwin
from truetwin.logs.recording import Recording
from truetwin.robots.actuators import torque_limits
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.files import read_robot
from truetwin.robots.robot import spec_to_xml
from truetwin.robots.selection import driving
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.export.mjcf import native_spec
from truetwin.twin.fitting.fit import calibrate

SO101 = builtin("so101")


def fitted(truth, robot=SO101, **options):
    """Fit `robot` to what a planted twin does in MuJoCo, read through a real encoder's ticks."""
    episodes = [waves(SO101, 8, seed=seed, reach=0.4) for seed in range(6)]
    tick = 2 * np.pi / 4096
    readings = [np.round(own / tick) * tick for own in truth.predict(episodes, engine="mujoco")]
    episodes = [replace(e, position=q) for e, q in zip(episodes, readings, strict=True)]
    return calibrate(robot, Recording(SO101_JOINTS, tuple(episodes), ()), **options)


def moved_rad(model, step, joint, load_nm):
    """Return how far a load drives a joint from its command in a second."""
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data = mujoco.MjData(model)
    data.joint(joint).qfrc_applied = load_nm
    while data.time < 1:
        step(model, data)
    return abs(data.joint(joint).qpos[0])


@pytest.mark.parametrize("joint", ["shoulder_lift", "elbow_flex"])
def test_a_real_twin_and_its_export_hold_what_the_arm_can_and_no_more(tape_twin, joint):
    twin = truetwin.load_twin(tape_twin)
    assert max(twin.parameters[f"{own}.torque_limit.limit"] for own in SO101_JOINTS) <= 3.35
    for load_nm in (-7, -2, 2, 7):
        arm = twin.attach(model := twin.robot.spec().compile())
        whole = moved_rad(
            model, lambda _, data, arm=arm: arm.step(data, np.zeros(6)), joint, load_nm
        )
        plain = moved_rad(native_spec(twin).compile(), mujoco.mj_step, joint, load_nm)
        assert min(whole, plain) > 1 if abs(load_nm) == 7 else max(whole, plain) < 0.3


def test_the_servos_own_damping_saturates_with_it_as_in_mujoco():
    servo = STICKY | {"torque_limit": {"limit": 1.5}, "derivative_gain": {"share": 0.6}}
    twin, episode = make_twin(every_joint=servo), waves(SO101, 1.0)
    episode.position[:] = episode.command[:] = 0
    episode.command[5:, 0] = 1.8
    model = native_spec(twin).compile()
    assert -model.actuator_biasprm[0, 2] == pytest.approx(0.6 * 0.8)
    for readings in (twin.predict([episode])[0], replay_plain(model, SO101_JOINTS, episode)):
        top_speed = np.diff(readings[:, 0]).max() * 50
        assert top_speed == pytest.approx((1.5 - 0.12) / (0.4 * 0.8), rel=0.05)


@pytest.mark.slow
def test_logs_that_prove_more_than_the_model_allows_win():
    spec = SO101.spec()
    for actuator in spec.actuators:
        actuator.forcerange = -0.3, 0.3  # It could not even hold itself up.
    result = fitted(make_twin(), replace(SO101, xml=spec_to_xml(spec)), search=False)
    assert 0.6 < result.twin.parameters["shoulder_lift.torque_limit.limit"] < 3
    assert result.validation.after.arm.mae < 2e-3
    assert any("shoulder_lift could not move as it did" in note for note in result.twin.notes)


def test_limits_are_read_from_motors_and_tendons_too(shared):
    robot = read_robot(shared / "models/panda_robotiq/panda.xml")
    robot = driving(robot, [*(f"joint{k}" for k in range(1, 8)), "right_driver_joint"])
    np.testing.assert_allclose(torque_limits(robot), [87, 87, 87, 87, 12, 12, 12, 5])


@pytest.mark.slow
def test_a_camera_beside_the_gripper_is_not_taken_for_a_zero():
    spec = SO101.spec()
    camera = spec.body("wrist").add_body(pos=[0.07, -0.05, 0.02], mass=0.08, inertia=[1e-5] * 3)
    camera.explicitinertial, camera.ipos = True, [0, 0, 0]
    twin = fitted(make_twin(replace(SO101, xml=spec_to_xml(spec)))).twin
    assert not twin.zeros.any()


@pytest.mark.slow
def test_a_zero_that_no_mass_can_mimic_is_found():
    twin = fitted(make_twin(shoulder_lift={"zero_angle": {"angle": 0.3}})).twin
    np.testing.assert_allclose(twin.zeros, [0, 0.3, 0, 0, 0, 0], atol=0.03)


@pytest.mark.slow
def test_a_real_pipers_joints_share_one_profile_and_its_fingers_keep_their_strength(shared):
    model = shared / "models/piper/piper.xml"
    twin = truetwin.fit(shared / "data/piper", robot=model, video=False).twin
    *arm, finger = twin.joint_names
    limits = [twin.parameters[f"{joint}.acceleration_limit.acceleration"] for joint in arm]
    assert max(limits) < 1.2 * min(limits)
    assert twin.validation.after.arm.rmse < 0.007
    assert [twin.parameters[f"{joint}.torque_limit.limit"] for joint in arm] == [100] * 5
    assert twin.parameters[f"{finger}.torque_limit.limit"] == pytest.approx(10, rel=0.1)
