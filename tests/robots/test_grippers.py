"""Fingers and their closing sense, against the gaps that MuJoCo measures between the pads."""

import logging
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from support.twins import SERVO, make_twin

from truetwin.commands.export.function import export
from truetwin.commands.probe.units import output_channels
from truetwin.errors import RobotError
from truetwin.logs.identify import open_robot
from truetwin.logs.reading import LogOptions, open_logs
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import builtin, without_model
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.robot import Robot, spec_to_xml
from truetwin.robots.selection import driving
from truetwin.robots.welding import weld
from truetwin.twin.fitting.stalls import stalls

# No name gives a finger away, and the wrist's misleads.
ARM = ("pan", "lift", "gripper_roll")
BODY = """<mujoco><compiler angle="radian"/><worldbody>
  <body><joint name="pan" range="-2 2"/><geom type="capsule" size=".03" fromto="0 0 0 0 0 .3"/>
    <body pos="0 0 .3"><joint name="lift" axis="0 1 0" range="-2.8 2.8"/>
      <geom type="capsule" size=".02" fromto="0 0 0 0 0 .15"/>
      <body name="palm" pos="0 0 .18"><joint name="gripper_roll" range="-3 3"/>
        <geom type="box" size=".05 .02 .01"/>{}</body></body></body></worldbody>{}</mujoco>"""
PAD = '<geom type="box" size=".004 .01 .03" pos="0 0 .03"/>'
FIXED = f'<body name="b" pos="-.004 0 .012">{PAD}</body>'
MIRROR = '<equality><joint joint1="k" joint2="j"/></equality>'


def finger(body, joint, kind, x_m, axis, ends, sign):
    """With a sign of -1 it moves the same way, but counts from the other end."""
    axis, ends = (" ".join(map(str, own)) for own in (sign * np.array(axis), sorted(sign * ends)))
    return f"""<body name="{body}" pos="{x_m} 0 .012">{PAD}
      <inertial pos="0 0 .03" mass=".02" diaginertia="1e-5 1e-5 1e-5"/>
      <joint name="{joint}" type="{kind}" axis="{axis}" range="{ends}"/></body>"""


def hand(kind, other, sign=1):
    axis, ends = np.array([1, 0, 0]), np.array([0, 0.04])
    if kind == "hinge":
        axis, ends = np.array([0, 1, 0]), np.array([0, 1.2])
    first = finger("a", "j", kind, 0.004, axis, ends, sign)
    second = FIXED if other == "fixed" else finger("b", "k", kind, -0.004, -axis, ends, sign)
    return BODY.format(first + second, MIRROR if other == "mirrored" else "")


def opened(folder, xml, joints=(*ARM, "j")):
    (folder / "arm.xml").write_text(xml)
    return driving(open_robot(folder / "arm.xml"), joints)


def gap_m(model, qpos, bodies=("a", "b")):
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    solid = model.geom_contype > 0
    # The last shape of each is its pad. A jaw's root stays near the other, so take the centres.
    pads = [np.flatnonzero(solid & (model.geom_bodyid == model.body(b).id))[-1] for b in bodies]
    return np.linalg.norm(np.diff(data.geom_xpos[pads], axis=0))


def gaps_at(robot, positions, bodies=("a", "b")):
    pose = np.zeros(len(robot.joint_names) - 1)
    return [gap_m(robot.model, full_qpos(robot, np.append(pose, q)), bodies) for q in positions]


def true_closing(robot, bodies=("a", "b")):
    at_low, at_high = gaps_at(robot, robot.limits[-1], bodies)
    return [0] * (len(robot.joint_names) - 1) + [np.sign(at_low - at_high)]


def write_log(folder, columns):
    header = ["time_s", *(f"{name}_{kind}" for kind in ("cmd", "pos") for name in columns)]
    values = np.column_stack(np.broadcast_arrays(*columns.values()))
    rows = np.column_stack([np.arange(len(values)) / 30, values, values])
    np.savetxt(folder / "log.csv", rows, delimiter=",", header=",".join(header), comments="")
    return folder / "log.csv"


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("other", ["fixed", "mirrored", "independent"])
@pytest.mark.parametrize("kind", ["hinge", "slide"])
def test_a_finger_closes_towards_the_narrower_gap(tmp_path, kind, other, sign):
    robot = opened(tmp_path, hand(kind, other, sign))
    assert robot.closing.tolist() == true_closing(robot) == [0, 0, 0, -sign]
    assert robot.arm_joints.tolist() == [True, True, True, False]
    tool = robot.model.site(robot.tool_sites[0])
    assert tool.bodyid == robot.model.body("palm").id
    assert tool.pos == pytest.approx([0, 0, 0.07], abs=0.006)
    drawn = hand(kind, other, sign).replace(
        PAD, PAD.replace("/>", ' contype="0" conaffinity="0"/>')
    )
    assert opened(tmp_path, drawn).closing.tolist() == [0, 0, 0, -sign]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["hinge", "slide"])
def test_without_shapes_a_pair_shows_by_its_masses_and_a_jaw_by_its_name(tmp_path, kind, sign):
    pair, jaw = (hand(kind, other, sign).replace(PAD, "") for other in ("mirrored", "fixed"))
    assert opened(tmp_path, pair).closing.tolist() == [0, 0, 0, -sign]
    assert opened(tmp_path, jaw).arm_joints.all()
    named = opened(tmp_path, jaw.replace('"j"', '"claw"'), (*ARM, "claw"))
    assert named.closing.tolist() == [0, 0, 0, -sign]


LAST_LINKS = {
    "flange": '<joint name="j"/><geom type="cylinder" size=".03 .01"/>',
    "hook": '<joint name="j"/><geom type="capsule" size=".005" fromto="0 0 0 .04 0 .1"/>',
    "folding": f'<joint name="j" axis="0 1 0" range="0 3"/>{PAD}',
    "tilting": f'<joint name="j" axis="1 0 0" range="-1.5 1.5"/>{PAD}',
    "telescope": f'<joint name="j" type="slide" range="0 .1"/>{PAD}',
    "quill": """<joint name="j" type="slide" axis="1 0 0" range="0 .1"/>
        <geom type="capsule" size=".01" fromto="0 0 0 .15 0 0"/>""",
}


@pytest.mark.parametrize("link", LAST_LINKS.values(), ids=LAST_LINKS)
def test_an_arms_last_joint_is_no_finger_whatever_its_name(tmp_path, link):
    xml = BODY.format(f'<body pos="0 0 .02">{link}</body>', "").replace('"j"', '"gripper"')
    robot = opened(tmp_path, xml, (*ARM, "gripper"))
    assert robot.arm_joints.all()
    assert not robot.closing.any()


@pytest.mark.parametrize("name", ["so101", "panda"])
def test_an_arm_cut_short_at_any_joint_has_no_finger(name):
    whole = builtin(name)
    for count in range(1, len(whole.joint_names)):
        assert not driving(whole, whole.joint_names[:count]).closing.any()


def test_only_names_are_left_without_a_model():
    robot = without_model(["a", "left_gripper"], [False, False])
    assert (robot.arm_joints.tolist(), robot.closing.tolist()) == ([True, False], [0, 0])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_urdfs_visuals_show_its_jaw(tmp_path, sign):
    def link(name, *boxes):
        shapes = "".join(
            f'<visual><origin xyz="{at}"/><geometry><box size="{size}"/></geometry></visual>'
            for at, size in boxes
        )
        return f"""<link name="{name}">{shapes}<inertial><mass value="1"/>
          <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>"""

    urdf = f"""<robot name="r"><link name="base"/>
      {link("palm", ("0 0 0", ".1 .04 .02"), ("-.004 0 .04", ".008 .02 .06"))}
      {link("a", ("0 0 .03", ".008 .02 .06"))}
      <joint name="roll" type="continuous"><parent link="base"/><child link="palm"/></joint>
      <joint name="j" type="revolute"><parent link="palm"/><child link="a"/>
        <origin xyz=".004 0 .012"/><axis xyz="0 {sign} 0"/>
        <limit lower="{min(sign, 0)}" upper="{max(sign, 0)}" effort="1" velocity="1"/></joint>
    </robot>"""
    robot = opened(tmp_path, urdf, ("roll", "j"))
    assert robot.closing.tolist() == [0, -sign]
    assert robot.moving_mass_kg == 2


CLOSED_AND_OPEN = {
    "percent": (0, 100),
    "fraction": (0, 1),
    "closed-fraction": (1, 0),
    "opening-m": (0, 0.08),
    "ticks": (2000, 2000 + 1.2 * 4096 / (2 * np.pi)),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("unit", CLOSED_AND_OPEN)
def test_a_logs_closed_is_the_models_closed(tmp_path, unit, sign):
    robot = opened(tmp_path, hand("hinge" if unit == "ticks" else "slide", "mirrored", sign))
    columns = dict.fromkeys(ARM, 0.1) | {"gripper": np.repeat(CLOSED_AND_OPEN[unit], 15)}
    options = LogOptions(units="rad" if unit == "opening-m" else f"rad,gripper={unit}")
    logs = open_logs(write_log(tmp_path, columns), options, tmp_path / "arm.xml")
    assert logs.robot.joint_names == robot.joint_names
    first, last = gaps_at(robot, logs.recording.episodes[0].position[[0, -1], -1])
    assert (first, last) == pytest.approx((0.008, max(gaps_at(robot, robot.limits[-1]))), abs=2e-4)


def test_each_of_two_arms_gets_its_own_gripper_column(tmp_path):
    both = mujoco.MjSpec.from_string('<mujoco><compiler angle="radian"/></mujoco>')
    for prefix, sign in (("left_", 1), ("right_", -1)):
        arm = mujoco.MjSpec.from_string(hand("slide", "mirrored", sign))
        both.attach(arm, prefix=prefix, frame=both.worldbody.add_frame(pos=[0, 0.2 * sign, 0]))
    both.compile()
    (tmp_path / "both.xml").write_text(spec_to_xml(both))
    names = [side + name for side in ("right_", "left_") for name in (*ARM, "gripper")]
    log = write_log(tmp_path, dict.fromkeys(names, np.linspace(0, 1, 30)))
    logs = open_logs(log, robot=tmp_path / "both.xml")
    assert [c.joint for c in logs.recording.channels[3::4]] == ["right_j", "left_j"]
    assert logs.robot.closing.tolist() == [0, 0, 0, -1, 0, 0, 0, 1]


def test_one_column_does_not_choose_between_fingers_with_a_motor_each(tmp_path):
    opened(tmp_path, hand("slide", "independent"))
    log = write_log(tmp_path, dict.fromkeys((*ARM, "gripper"), np.linspace(0, 1, 30)))
    with pytest.raises(RobotError, match="--joints gripper=JOINT"):
        open_logs(log, robot=tmp_path / "arm.xml")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_stall_and_a_held_payload_are_on_the_closed_side(tmp_path, sign):
    robot = opened(tmp_path, hand("hinge", "fixed", sign))
    time_s = np.arange(200) / 50
    command = np.zeros((200, 4)) + np.array([0, 1.0, 0, 0])
    command[:, 3] = sign * np.where(time_s < 2, 1.2, 0.0)
    held = command.copy()
    held[:, 3] = sign * np.where(time_s < 2, 1.2, 0.5)
    episode = Episode("hold", time_s, held, time_s, command)
    (marked,) = stalls([episode], robot)
    assert marked[[50, 180], 3].tolist() == [False, True]

    load = {"held_payload": {"mass": 0.5, "closed_below": 0.6 * sign}}
    loaded, bare = (make_twin(robot, SERVO, own).predict([episode])[0] for own in (load, None))
    sag = (loaded - bare)[:, 1]
    assert abs(sag[90]) < 1e-4 < 0.03 < sag[190]


def test_a_probes_percent_opens_a_reversed_jaw():
    spec = builtin("so101").spec()
    jaw = spec.joint("gripper")
    jaw.axis, jaw.range = -jaw.axis, -jaw.range[::-1]
    robot = replace(builtin("so101"), xml=spec_to_xml(spec))
    channel = output_channels(robot, None, True, None, None)[-1]
    ends = channel.offset + channel.scale * np.array([0, 100])
    closed_m, open_m = gaps_at(robot, ends, ("gripper", "jaw"))
    assert closed_m < 0.02 < 0.1 < open_m


def test_a_curved_linkage_follows_its_driver_as_mujocos_own_loop_does(tmp_path):
    crank = """<body pos=".1 0 0">
      <joint name="crank" axis="0 1 0" range="-.6 .6" damping=".1" armature=".01"/>
      <geom size=".003" fromto="0 0 0 0 0 .03" type="capsule" contype="0" conaffinity="0"/>
      <body name="rod" pos="0 0 .03"><joint axis="0 1 0" damping=".001"/>
        <geom size=".003" fromto="0 0 0 -.05 0 -.01" type="capsule" contype="0" conaffinity="0"/>
      </body></body>"""
    fingers = [
        finger(body, joint, "slide", 0.024 * side, [side, 0, 0], np.array([-0.02, 0.02]), 1)
        for body, joint, side in (("a", "j", 1), ("b", "k", -1))
    ]
    rest = """<option gravity="0 0 0" integrator="implicitfast"><flag contact="disable"/></option>
      <equality><joint joint1="k" joint2="j"/>
        <connect body1="rod" body2="a" anchor="-.05 0 -.01"/></equality>
      <actuator><position joint="crank" kp="1"/></actuator>"""
    xml = BODY.format("".join([*fingers, crank]), rest)
    robot, model = opened(tmp_path, xml, (*ARM, "crank")), mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    for data.ctrl[0] in (-0.55, 0.55):
        mujoco.mj_step(model, data, 2000)
        assert gaps_at(robot, data.joint("crank").qpos) == pytest.approx(
            [gap_m(model, data.qpos)], abs=1e-4
        )
    assert robot.closing.tolist() == true_closing(robot)


MAKERS = {
    "panda_robotiq/scene.xml": ("right_driver_joint", ("left_pad", "right_pad")),
    "piper/piper.xml": ("joint7", ("link7", "link8")),
    "viperx/vx300s.xml": ("left_finger", ("left_finger_link", "right_finger_link")),
}


@pytest.mark.slow
@pytest.mark.parametrize("file", MAKERS)
def test_an_exported_twin_opens_and_closes_as_the_makers_model_does(shared, tmp_path, file):
    (joint, pads), makers = MAKERS[file], open_robot(shared / "models" / file)
    arm = makers.joint_names[: makers.joint_names.index(joint)]
    log = write_log(tmp_path, dict.fromkeys(arm, 0.0) | {"gripper": np.linspace(0, 1, 30)})
    options = LogOptions(units="rad,gripper=fraction", joints=",".join([*arm, "gripper"]))
    logs = open_logs(log, options, shared / "models" / file)
    robot = logs.robot
    assert robot.joint_names == (*arm, joint)
    assert robot.closing.tolist() == true_closing(robot, pads)
    stiff = {"servo": {"gain": 300.0}, "damping": {"coefficient": 20.0}}
    export(make_twin(robot, {**stiff, "armature": {"inertia": 0.2}}), tmp_path / "twin.xml")

    def settled(model, commands):
        model.opt.gravity = 0
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        data = mujoco.MjData(model)
        for data.ctrl[-1] in commands:
            mujoco.mj_step(model, data, 2000)
            yield gap_m(model, data.qpos, pads)

    wanted = sorted(settled(makers.spec().compile(), makers.model.actuator_ctrlrange[-1]))
    commands = logs.recording.episodes[0].command[[0, -1], -1]
    found = list(settled(mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml")), commands))
    assert found == pytest.approx(wanted, abs=1.5e-3)


def test_droid_drives_a_robotiq_with_no_flag_and_no_warning(shared, caplog):
    caplog.set_level(logging.WARNING, "truetwin.robots.selection")
    model = shared / "models/panda_robotiq/panda.xml"
    logs = open_logs(shared / "data/droid/train/1.json", robot=model)
    assert not [record for record in caplog.records if record.name.endswith("selection")]
    gripper, path = Gripper(logs.robot), logs.recording.episodes[0].position
    # It starts open, and holds a block of 45 mm.
    assert gripper.gap_m(gripper.opening(path[[0, 180]])) == pytest.approx([0.085, 0.045], abs=3e-3)


def test_a_robotiq_that_was_stored_with_its_linkage_welded_still_closes_high(shared):
    makers = open_robot(shared / "models/panda_robotiq/panda.xml")
    spec = makers.spec()
    model = spec.compile()
    weld(spec, model, [j for j in range(7, model.njnt) if "driver" not in model.joint(j).name])
    robot = Robot("old", spec_to_xml(spec), makers.joint_names[:8], ("pinch",), makers.assets)
    assert robot.closing.tolist() == [0] * 7 + [1]
