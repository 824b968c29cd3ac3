"""The base simulator, its arm and its recordings, against plain MuJoCo and closed forms."""

import math

import mujoco
import numpy as np
import pytest

from truetwin.errors import LogError, WorkbenchError
from truetwin.explore import (
    Grip,
    MoveTo,
    Pick,
    Place,
    Push,
    Scene,
    Set,
    Simulator,
    Sketch,
    Task,
    Thing,
    Trace,
    Wait,
    read_trace,
    unknown,
)
from truetwin.explore.lab.arm import joints_for
from truetwin.explore.lab.engine import Memo
from truetwin.explore.lab.skills import Skill, SkillError

BENCH = """<mujoco><option timestep="0.005"/><worldbody>
  <geom type="plane" size="2 2 0.1"/>
  <body name="cube_1" pos="0.45 -0.2 0.02"><freejoint/><geom type="box" size=".02 .02 .02"/></body>
  <body name="cube_2" pos="0.5 0.2 0.02"><freejoint/><geom type="box" size=".02 .02 .02"/></body>
  <body name="button" pos="0.35 0.3 0.015"><geom type="box" size="0.02 0.02 0.015"/></body>
  <body name="wall" pos="0.6 0 0.1"><geom type="box" size="0.03 0.03 0.1"/></body>
</worldbody></mujoco>"""
PUCK = """<mujoco><option gravity="0 0 0" timestep="0.001"/><worldbody>
  <body name="puck"><freejoint/><geom size="0.05" mass="2"/></body>
  <body name="cart" pos="0 1 0"><joint name="rail" type="slide"/><geom size="0.05"/></body>
</worldbody><actuator><motor name="drive" joint="rail" ctrlrange="-2 2"/></actuator></mujoco>"""


@pytest.fixture(scope="module")
def bench():
    things = dict.fromkeys(("cube_1", "cube_2"), Thing("cube", grip=Grip(0.04)))
    things["button"] = Thing("button", {"on": 0}, switches=("button.on",))
    return Scene(BENCH, things, arm=True)


@pytest.fixture(scope="module")
def rink():
    return Scene(PUCK, {"puck": Thing("puck", {"lit": 0})}, period_s=0.1, inputs=["puck.lit"])


def run(sim, *plan):
    states = [sim.state()]
    for skill in plan:
        for action in skill.actions(sim):
            sim.step(action)
            states.append(sim.state())
    return np.array(states)


class Thrust(Simulator):
    force_n = unknown(0.1, 10)

    def mechanisms(self):
        if self["puck"]["lit"]:
            self["puck"].push((self.force_n, 0, 0))
            self.memory["burned"] += 1


def test_the_closed_form_puts_the_fingertips_where_mujoco_says(bench):
    data, rng = mujoco.MjData(bench.model), np.random.default_rng(0)
    for x, y, z, yaw in rng.uniform([0.3, -0.3, 0, -1], [0.6, 0.3, 0.3, 1], (50, 4)):
        data.qpos[-9:] = joints_for(x, y, z, yaw, 0.04)
        mujoco.mj_kinematics(bench.model, data)
        tips = data.site("arm.fingertips")
        assert tips.xpos == pytest.approx([x, y, z], abs=1e-5)
        _, closing, pointing = tips.xmat.reshape(3, 3).T
        assert pointing == pytest.approx([0, 0, -1], abs=1e-5)
        assert abs(closing @ [-math.sin(yaw), math.cos(yaw), 0]) == pytest.approx(1)
    assert joints_for(1.2, 0, 0.1, 0, 0) is None


def test_the_base_simulator_is_plain_mujoco(rink):
    sim = Simulator(rink)
    run(sim, Set("drive", 1.5), Wait(9))
    model = mujoco.MjModel.from_xml_string(PUCK)
    data = mujoco.MjData(model)
    data.ctrl = 1.5
    mujoco.mj_step(model, data, 1000)
    assert sim["cart"]["rail"] == pytest.approx(data.qpos[-1], rel=1e-12)
    assert sim["cart"].velocity == pytest.approx([0, 0, data.qvel[-1]])


def test_a_hinged_thing_has_a_speed_and_its_joint_can_stick():
    scene = Scene("""<mujoco><worldbody><body name="arm"><joint name="hinge" axis="0 1 0"/>
        <geom size="0.01" pos="0.5 0 0" mass="1"/></body></worldbody></mujoco>""")
    free, stuck = Simulator(scene), Simulator(scene)
    stuck["arm"].set_joint_friction(2 * 9.81 * 0.5)
    for sim in (free, stuck):
        run(sim, Wait(3))
    fallen_m = 0.5 * math.sin(free["arm"]["hinge"])
    assert free["arm"].speed == pytest.approx(math.sqrt(2 * 9.81 * fallen_m), rel=0.02)
    assert free["arm"].rate("hinge") == pytest.approx(free["arm"].speed / 0.5)
    assert stuck["arm"].speed < 0.02 * free["arm"].speed


def test_a_hooks_force_acts_throughout_the_next_step(rink):
    sim = Thrust(rink, {"force_n": 3})
    run(sim, Set("puck.lit", 1))
    assert sim["puck"].speed == 0
    run(sim, Wait(10))
    assert sim["puck"].velocity == pytest.approx([3 / 2 * 1.0, 0, 0])


def test_a_branch_has_its_own_physics_and_memory(rink):
    sim = Thrust(rink, {"force_n": 1})
    run(sim, Set("puck.lit", 1), Wait(2))
    before, branch = sim.state(), sim.branch()
    ahead = run(branch, Wait(5))
    assert (sim.memory["burned"], branch.memory["burned"]) == (3, 8)
    assert np.array_equal(sim.state(), before)
    assert np.array_equal(run(sim, Wait(5)), ahead)


def test_remembered_steps_change_no_result(bench):
    class Sticky(Simulator):
        grip = unknown(0.1, 2)
        after = unknown(1, 100)

        def setup(self):
            self["cube_2"].set_friction(self.grip)

        def mechanisms(self):
            if self.steps >= self.after:
                self["cube_2"].push((0.3, 0, 0))
            if self.steps == round(self.after) + 2:
                self["cube_1"].weld_to(self["cube_2"])

    memo, finals = Memo(), set()
    for grip, after in ((0.2, 5), (0.2, 9), (0.3, 9), (0.2, 5)):
        values, plan = {"grip": grip, "after": after}, (Push("button"), Wait(5))
        fresh = run(Sticky(bench, values), *plan)
        assert np.array_equal(run(Sticky(bench, values, memo=memo), *plan), fresh)
        finals.add(fresh[-1].tobytes())
    assert len(finals) == 3


def test_an_engine_that_is_handed_on_keeps_nothing_of_its_last_run(bench):
    class Meddling(Simulator):
        def mechanisms(self):
            self["cube_1"].set_mass(3)
            self["cube_1"].set_friction(0.01)
            self["cube_2"].set_damping(5)
            self["cube_1"].weld_to(self["cube_2"])

    class Shoved(Simulator):
        def mechanisms(self):
            for cube in self.things("cube"):
                cube.push((0, 1.0, 0))

    run(first := Meddling(bench, memo=(memo := Memo())), Push("button"))
    first.engine.retire()
    second = Shoved(bench, memo=memo)
    assert second.engine.data is first.engine.data
    assert np.array_equal(run(second, Wait(5)), run(Shoved(bench), Wait(5)))


def test_an_engine_whose_model_was_edited_by_hand_is_not_handed_on(rink):
    first = Simulator(rink, memo=(memo := Memo()))
    first.model.opt.gravity[2] = -9.81
    first.engine.retire()
    run(second := Simulator(rink, memo=memo), Wait(3))
    assert second["puck"].speed == 0


def test_steps_at_rest_are_left_out_and_waits_of_any_length_share_what_follows(rink, monkeypatch):
    def plan(steps):
        return Wait(steps), Set("puck.lit", 1), Wait(5)

    fresh, memo, taken = run(Thrust(rink), *plan(150)), Memo(), []
    step = mujoco.mj_step
    monkeypatch.setattr(mujoco, "mj_step", lambda *args: taken.append(step(*args)))
    run(Thrust(rink, memo=memo), *plan(40))
    assert np.array_equal(run(sim := Thrust(rink, memo=memo), *plan(150)), fresh)
    assert fresh[-1, 0] > 0.05
    assert len(taken) == 2 + 5
    assert sim.data.time == pytest.approx(15.6)


@pytest.mark.parametrize(
    "actuator",
    [
        'general dyntype="integrator" gainprm="1" forcerange="0 9" biastype="affine" biasprm="-1"',
        'motor delay="0.6" nsample="700"',
    ],
)
def test_a_command_that_takes_a_while_to_act_is_not_slept_through(actuator):
    scene = Scene(PUCK.replace("<motor", f"<{actuator}"), period_s=0.1)
    plan = Wait(5), Set("drive", 1), Wait(20)
    fresh = run(Simulator(scene), *plan)
    assert fresh[10, 7] == 0 < fresh[-1, 7]
    assert np.array_equal(run(Simulator(scene, memo=Memo()), *plan), fresh)


def test_things_of_a_kind_share_the_name_of_a_joint():
    carts = "".join(
        f'<body name="cart_{k}" pos="{k} 0 0"><joint name="cart_{k}.rail" type="slide"'
        f' axis="0 0 {sign}"/><geom size="0.05"/></body>'
        for k, sign in ((1, 1), (2, -1))
    )
    sim = Simulator(Scene(f"<mujoco><worldbody>{carts}</worldbody></mujoco>", period_s=0.1))
    run(sim, Wait(1))
    assert sim.scene.columns == ("cart_1.rail", "cart_2.rail")
    assert [own.rate("rail") for own in sim.things("cart")] == pytest.approx([-0.981, 0.981])
    with pytest.raises(WorkbenchError, match=r"has: cart_1\.rail, cart_2\.rail"):
        sim["cart_1"].rate("slide")


def test_the_arm_stacks_one_cube_on_another(bench):
    sim = Simulator(bench)
    run(sim, Pick("cube_1"))
    assert sim["cube_1"].held
    assert sim["cube_1"]["z"] > 0.25
    run(sim, Place(0.5, 0.2, 0.061, 0.5), Wait(5))
    assert not sim["cube_1"].held
    assert sim["cube_1"].position_m == pytest.approx([0.5, 0.2, 0.06], abs=0.002)
    assert sim["cube_1"].yaw == pytest.approx(0.5, abs=0.02)
    assert sim["cube_1"].touches(sim["cube_2"])


def test_a_push_moves_a_thing_by_contact_and_each_press_flips_a_button(bench):
    sim = Simulator(bench)
    run(sim, Push("cube_2"), Push("button"))
    assert sim["cube_2"]["y"] > 0.23
    assert sim["button"]["on"] == 1
    run(sim, Push("button"))
    assert sim["button"]["on"] == 0


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ([Pick("wall")], "cannot be picked"),
        ([Pick("cube_1"), Pick("cube_2")], "the hand is full"),
        ([Place(0.4, 0, 0.02)], "the hand is empty"),
        ([MoveTo(1.5, 0, 0.1)], "out of reach"),
        ([MoveTo(0.6, 0, 0.05)], "blocked"),
        ([Pick("cube_1", 0.1)], "missed"),
    ],
)
def test_a_skill_that_cannot_finish_says_why(bench, plan, cause):
    with pytest.raises(SkillError, match=cause):
        run(Simulator(bench), *plan)


def test_a_skill_survives_the_journal():
    skill = Place(0.1, np.float32(0.25), 0.3, expect="not held(cube_1)")
    assert Skill.from_dict(skill.to_dict()) == skill


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Wait(201), "from 0 to 200"),
        (lambda: Place(math.nan, 0, 0), "finite"),
        (lambda: Wait(2.5), "whole number"),
        (lambda: Simulator(Scene(PUCK))["puck"].push(1.0), "three numbers"),
        (lambda: Simulator(Scene(PUCK))["puck"].rate("rail"), "no slide or hinge joint"),
        (lambda: Sketch(print, steps=(0, 5)), "a Between, a Count or a OneOf"),
        (lambda: Task("t", Scene(PUCK), ["lit(puck)"]), "predicates called with names"),
        (lambda: Scene(PUCK).index("rail"), "It has: .*cart.rail"),
        (lambda: Set("drive", 5).check(Scene(PUCK)), "from -2.0 to 2.0"),
        (lambda: unknown(2, 1), "low < high"),
        (lambda: Scene("gone.xml"), "does not exist"),
        (lambda: Scene("<mujoco><wrong/></mujoco>"), "does not compile"),
        (lambda: Scene(PUCK, {"ball": Thing("ball")}), "no body 'ball'.*puck, cart"),
        (lambda: Scene(PUCK, noise={"colour": 1}), "noise"),
        (lambda: Scene(PUCK, inputs=["puck.lit"]), "no thing has that feature"),
        (lambda: Simulator(Scene(PUCK))["puck"]["heat"], "no feature 'heat'"),
        (lambda: Thrust.given({"mass": 1}), "no unknown 'mass'"),
    ],
)
def test_a_slip_is_named(make, cause):
    with pytest.raises(WorkbenchError, match=cause):
        make()


def test_a_recording_replays_exactly_from_its_file(rink, tmp_path):
    actions = [[0.5, 0], [0.5, 1], [-1, 1], [0, 0]]
    sim = Thrust(rink)
    states = [sim.state(), *(sim.step(action) or sim.state() for action in actions)]
    trace = Trace("burn", rink, list(rink.observe(np.array(states))), actions)
    (tmp_path / "burn.csv").write_text(trace.to_csv())
    read = read_trace(tmp_path / "burn.csv", rink)
    assert read.actions == actions
    assert np.array_equal(read.observed, trace.observed)


def test_a_spreadsheets_recording_with_gaps_is_read(rink, tmp_path):
    text = (
        "My run\r\nTime;Puck.X;drive;puck.lit;notes\r\n0;0,5;1;0;a\r\n0,1;;2;1;\r\n0,2;0,7;;1;\r\n"
    )
    (tmp_path / "run.csv").write_bytes(text.encode("utf-8-sig"))
    trace = read_trace(tmp_path / "run.csv", rink)
    assert np.array_equal(trace["puck.x"], [0.5, np.nan, 0.7], equal_nan=True)
    assert np.isnan(trace["puck.y"]).all()
    assert trace.actions == [[1, 1], [2, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("puck.x,puck.lit\n0,0\n0,0", "no column 'drive'"),
        ("puk.x,drive,puck.lit\n0,0,0\n0,0,0", "'puk.x' is not in the scene"),
        ("puck.x,puck.x,drive,puck.lit\n0,0,0,0\n0,0,0,0", "twice"),
        ("time,puck.x,drive,puck.lit\n0,0,0,0\n100,0,0,0", "a row every 100.*period_s"),
        (
            "time,puck.x,drive,puck.lit\n" + "".join(f"{t},0,0,0\n" for t in (0, 0.1, 0.2, 0.4)),
            "line 5",
        ),
        ("x,drive,puck.lit\n0,0,0\n0,0,0", "none of the scene's columns: puck.x"),
        ("puck.x,drive,puck.lit\n0,,0\n0,0,0", "line 2.*is missing"),
        ("puck.x,drive,puck.lit\n0,0,0\ninf,0,0", "line 3.*finite"),
        ("puck.x,drive,puck.lit\n0,0,0", "two rows"),
    ],
)
def test_a_faulty_recording_is_refused_with_its_place(rink, tmp_path, text, cause):
    (tmp_path / "run.csv").write_text(text + "\n")
    with pytest.raises(LogError, match=cause):
        read_trace(tmp_path / "run.csv", rink)
