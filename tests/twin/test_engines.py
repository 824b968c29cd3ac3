"""The kernel against MuJoCo, and mechanisms against what they must physically do."""

import subprocess
import sys
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from support.twins import SERVO, STICKY, make_twin, waves

from truetwin.errors import TwinError
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin, without_model
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.simulator import KernelSimulator
from truetwin.twin.engines.timeline import STEP_S, Timeline

# A slide, skewed axes off the body's origin, two joints on one body, a branch, a spring, a
# reference angle, partial gravity compensation, a fixed body between links and tilted gravity.
ODD_XML = """
<mujoco><option gravity="1 -2 -9"/><default><geom contype="0" conaffinity="0"/></default><worldbody>
  <body pos="0.1 0 0.2" euler="10 20 30"><geom size="0.05"/>
    <body pos="0 0.1 0"><joint name="a" type="slide" axis="1 2 3" range="-0.4 0.4"/>
      <geom type="box" size="0.03 0.04 0.05" pos="0.02 0 0"/>
      <body pos="0.1 0 0.05" euler="0 40 0" gravcomp="0.4">
        <joint name="b" axis="0 1 1" pos="0.01 0.02 0" ref="20" stiffness="0.7" springref="5"/>
        <joint name="c" axis="1 0 0" pos="0 0 0.03"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.15 0 0.02"/>
        <body pos="0.15 0 0" euler="30 0 0"><geom size="0.03"/>
          <body pos="0.05 0 0"><joint name="d" type="slide" axis="0 0 1" range="-0.2 0.2"/>
            <geom type="box" size="0.01 0.02 0.03"/><site name="tcp" pos="0.03 0 0"/></body>
        </body>
        <body pos="0 0.1 0"><joint name="e" axis="0 0 -1"/><geom size="0.02" pos="0.05 0 0"/></body>
      </body></body></body>
</worldbody></mujoco>"""

STRONG = {**SERVO, "servo": {"gain": 300.0}, "damping": {"coefficient": 30.0}}
STRONG["armature"] = {"inertia": 0.3}
FILTERS = {
    "speed_limit": {"speed": 0.9},
    "acceleration_limit": {"acceleration": 6.0},
    "dead_band": {"half_width": 0.004},
    "zero_offset": {"angle": 0.01},
    "torque_limit": {"limit": 1.2},
}
FRICTION = {
    "dry_friction": {"threshold": 0.12},
    "load_friction": {"motor_share": 0.2, "load_share": 0.15},
    "stribeck_friction": {"excess": 0.3, "speed": 0.1},
}
IMPEDANCE = {
    "gravity_compensation": {"share": 0.98},
    "cartesian_impedance": {
        "stiffness": 400.0,
        "damping": 37.0,
        "shift": -0.1,
        "angular_stiffness": 15.0,
        "angular_damping": 2.0,
    },
}


def robot_named(name):
    if name == "odd":
        return Robot("odd", ODD_XML, tuple("abcde"), ("tcp",))
    if name == "seven":
        return driving(builtin("panda"), builtin("panda").joint_names[:7])
    return builtin(name)


def in_float64(twin, episode):
    simulator = KernelSimulator(twin.robot, twin.limits, STEP_S, dtype=np.float64)
    candidate = simulator.kernel.pack(to_settings(twin.effects, twin.robot))
    return simulator.kernel.rollout(candidate, simulator.prepare(Timeline.of(episode)))[:, :, 0]


@pytest.mark.parametrize(
    ("name", "servo", "whole_arm"),
    [("so101", SERVO | FILTERS, None), ("seven", STRONG, IMPEDANCE), ("odd", STRONG, None)],
)
def test_without_friction_the_kernel_is_mujoco_to_rounding(name, servo, whole_arm):
    twin = make_twin(robot_named(name), servo, whole_arm)
    episode = waves(twin.robot, seconds=3, rate_hz=30)
    (in_mujoco,) = twin.predict([episode], engine="mujoco")
    assert np.ptp(in_mujoco, axis=0).min() > 0.02
    np.testing.assert_allclose(in_float64(twin, episode), in_mujoco, atol=1e-9, rtol=0)


def test_the_kernel_is_mujocos_own_position_servo():
    """Nothing of ours runs on the MuJoCo side here."""
    robot = builtin("so101")
    twin = make_twin(robot, {key: SERVO[key] for key in ("servo", "damping", "armature")})
    model = robot.spec().compile()
    model.opt.timestep, model.opt.disableflags = STEP_S, mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1:3] = 15, (-15, 0)
    model.actuator_forcelimited, model.dof_damping, model.dof_armature = 0, 0.8, 0.02
    episode, data, expected = waves(robot), mujoco.MjData(model), []
    data.qpos = episode.position[0]
    for data.ctrl in episode.command:
        expected.append(data.qpos.copy())
        mujoco.mj_step(model, data, nstep=4)
    np.testing.assert_allclose(in_float64(twin, episode), expected, atol=1e-9, rtol=0)


def test_with_friction_and_limits_the_engines_stay_close():
    twin = make_twin(every_joint=SERVO | FRICTION)
    episode = waves(twin.robot, seconds=6)
    start = episode.position[0]
    twin = replace(twin, limits=np.column_stack([start - 0.3, start + 0.3]))
    (kernel,), (in_mujoco,) = twin.predict([episode]), twin.predict([episode], engine="mujoco")
    assert np.abs(kernel - start).max() == pytest.approx(0.3, abs=1e-5)
    assert np.abs(kernel - in_mujoco).mean() < 2e-4


def step_response(size, seconds=2.0, engine="kernel", **mechanisms):
    """Return one weightless joint's answer to a step at 0.1 s, at every time step."""
    twin = make_twin(without_model(["a"], [False]), SERVO | mechanisms)
    time_s = np.arange(round(seconds / STEP_S)) * STEP_S
    command = size * (time_s[:, None] > 0.0999)
    episode = Episode("step", time_s, np.zeros_like(command), time_s, command)
    return twin.predict([episode], engine=engine)[0][:, 0]


def test_friction_holds_exactly_below_its_threshold_and_stops_short_above_it():
    friction = {"dry_friction": {"threshold": 0.3}, "damping": {"coefficient": 2.0}}
    assert (step_response(0.0199, seconds=60, **friction) == 0).all()
    assert step_response(0.1, **friction)[-1] == pytest.approx(0.1 - 0.3 / 15, abs=1e-5)


def test_a_stuck_joint_does_not_creep_in_mujoco():
    held = step_response(0.0199, seconds=10, engine="mujoco", dry_friction={"threshold": 0.3})
    assert np.abs(held).max() < 1e-5


def test_breakaway_needs_the_stribeck_excess():
    friction = {"dry_friction": {"threshold": 0.15}}
    sticky = friction | {"stribeck_friction": {"excess": 1.0, "speed": 0.01}}
    assert step_response(0.019, **friction)[-1] > 0.008
    assert step_response(0.019, **sticky)[-1] == 0
    assert step_response(0.021, **sticky)[-1] > 0.005


def test_load_friction_takes_its_share_of_the_motors_torque():
    geared = {"load_friction": {"motor_share": 0.5, "load_share": 0.0}}
    half_gain = step_response(0.3, servo={"gain": 7.5})
    rising = slice(np.argmax(half_gain > 0.29))
    np.testing.assert_allclose(step_response(0.3, **geared)[rising], half_gain[rising], atol=1e-5)


def test_a_fractional_delay_shifts_the_response():
    early, late = (step_response(0.3, delay={"time": t}) for t in (0.0, 0.0312))
    assert (early - late).sum() * STEP_S / 0.3 == pytest.approx(0.0312, abs=1e-5)


def test_limits_on_speed_acceleration_and_torque():
    def top_speed(size, **mechanisms):
        return np.diff(step_response(size, **mechanisms)).max() / STEP_S

    cruise = step_response(1.5, speed_limit={"speed": 1.2})
    assert cruise[250] - cruise[150] == pytest.approx(1.2 * 0.5, rel=1e-3)
    assert top_speed(1.5, torque_limit={"limit": 0.8}) == pytest.approx(0.8 / 0.8, rel=0.01)
    braking = step_response(1.0, seconds=3, acceleration_limit={"acceleration": 2.0})
    assert np.diff(braking).max() / STEP_S == pytest.approx(np.sqrt(2.0), rel=0.05)
    assert braking.max() == pytest.approx(1.0, abs=2e-3)


def test_dead_band_and_offset_move_the_resting_point():
    slow = {"damping": {"coefficient": 2.0}}
    assert step_response(0.2, dead_band={"half_width": 0.03}, **slow)[-1] == pytest.approx(
        0.17, abs=1e-5
    )
    assert step_response(0.2, zero_offset={"angle": -0.05})[-1] == pytest.approx(0.15, abs=1e-5)


def test_commands_are_held_and_keep_their_own_clock():
    sent_s = np.array([0.0, 0.0112, 0.0301])
    episode = Episode("a", np.array([0, 0.0333]), np.zeros((2, 1)), sent_s, np.c_[[1.0, 2.0, 4.0]])
    timeline = Timeline.of(episode)
    np.testing.assert_allclose(timeline.command[:, 0], [1, 1, 1.76, 2, 2, 2, 3.96, 4])
    assert timeline.at_frames(np.arange(8.0)[:, None])[1, 0] == pytest.approx(6.66)


def test_a_prediction_uses_no_state_but_the_first():
    twin = make_twin()
    episode = waves(twin.robot)
    blanked = replace(episode, position=episode.position * np.nan)
    blanked.position[0] = episode.position[0]
    np.testing.assert_array_equal(*twin.predict([episode, blanked]))


def scene_with_a_block(step_s):
    scene = mujoco.MjSpec.from_string(
        f"""<mujoco><option timestep="{step_s}" integrator="implicitfast"/><worldbody>
          <body pos="1 1 1"><freejoint/><geom size="0.02"/></body>
          <geom type="box" pos="0.39 0 0.05" size="0.06 0.1 0.05"/></worldbody></mujoco>"""
    )
    scene.attach(builtin("so101").spec(), prefix="my/", frame=scene.worldbody.add_frame())
    return scene.compile()


@pytest.mark.filterwarnings("ignore:Attach conflict")
@pytest.mark.parametrize("step_s", [0.001, 0.002])
def test_an_attached_twin_moves_as_fitted_at_the_scenes_own_step(step_s):
    twin, model = make_twin(), scene_with_a_block(step_s)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    episode = waves(twin.robot, seconds=2)
    arm, data, readings = twin.attach(model, prefix="my/"), mujoco.MjData(model), []
    arm.reset(data, episode.position[0])
    for data.ctrl in episode.command[:-1]:
        readings.append([arm.step(data) for _ in range(round(0.02 / step_s))][-1])
    assert np.abs(readings - twin.predict([episode])[0][1:]).mean() < 2e-4


@pytest.mark.filterwarnings("ignore:Attach conflict")
def test_an_attached_twin_is_stopped_by_the_users_scene():
    twin, model = make_twin(every_joint=STICKY | FRICTION), scene_with_a_block(0.002)
    arm, data = twin.attach(model, prefix="my/"), mujoco.MjData(model)
    for step in range(800):
        reading = arm.step(data, [0, min(step / 500, 0.8), 0, 0, 0, 0])
    assert data.ncon > 0
    assert 0.2 < reading[1] < 0.65
    assert data.site("my/gripperframe").xpos[2] == pytest.approx(0.11, abs=0.02)
    assert not data.qfrc_applied.any()


@pytest.mark.filterwarnings("ignore:Attach conflict")
def test_attach_explains_wrong_names_and_commands():
    twin, model = make_twin(), scene_with_a_block(0.002)
    with pytest.raises(TwinError, match=r"no joint 'shoulder_pan'.*prefix="):
        twin.attach(model)
    with pytest.raises(TwinError, match="one finite number for each"):
        twin.attach(model, prefix="my/").step(mujoco.MjData(model), [0, 1])


@pytest.mark.slow
def test_the_kernel_compiles_once_and_heals_a_damaged_cache(tmp_path, monkeypatch):
    script = """
import logging; logging.basicConfig(level="INFO")
from truetwin.twin.engines.kernel.single import single_kernel
from truetwin.twin.mechanisms import library
kernel = single_kernel([library()["servo"]], 0.005)
print(sum(kernel._rollout.stats.cache_hits.values()))
"""
    monkeypatch.setenv("TRUETWIN_CACHE", str(tmp_path))

    def start():
        done = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        )
        return "Compiling" in done.stderr, int(done.stdout)

    assert [start(), start()] == [(True, 0), (False, 1)]
    (file,) = tmp_path.iterdir()
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    assert [start(), start()] == [(True, 0), (False, 1)]


def test_mechanisms_with_memory_mass_and_contact_agree_between_the_engines():
    remembering = {
        "backlash": {"width": 0.02},
        "integral_action": {"gain": 20.0, "most": 0.3, "primed": 0.5},
        "lag": {"time_constant": 0.04},
        "drift": {"rate": 0.004, "settling_time": 10.0},
        "link_mass": {"change": 0.3},
        "zero_angle": {"angle": 0.05},
    }
    robot = builtin("so101")
    episode = waves(robot, seconds=3)
    height_m = tool_positions(robot, episode.command)[:, 0, 2].min() + 0.02
    whole_arm = {
        "payload": {"mass": 0.05},
        "held_payload": {"mass": 0.1, "closed_below": float(np.median(episode.command[:, 5]))},
        "surface": {"height": height_m, "stiffness": 500.0, "friction": 0.3},
    }
    twin = make_twin(robot, SERVO | remembering, whole_arm)
    (in_mujoco,) = twin.predict([episode], engine="mujoco")
    np.testing.assert_allclose(in_float64(twin, episode), in_mujoco, atol=1e-9, rtol=0)
    for name in (*remembering, *whole_arm):
        without = replace(twin, effects=tuple(e for e in twin.effects if e.name != name))
        assert np.abs(without.predict([episode])[0] - in_mujoco).max() > 1e-3, name


def test_attach_leaves_the_surroundings_to_the_users_scene():
    twin = make_twin(whole_arm={"surface": {"height": 0.5, "stiffness": 500.0, "friction": 0.3}})
    model = twin.robot.spec().compile()
    arm, data = twin.attach(model), mujoco.MjData(model)
    assert np.abs([arm.step(data, np.zeros(6)) for _ in range(300)]).max() < 0.1
