import json
import math
import re
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation
from support import TESTS
from support.demos import PICK, PLACE, TABLE_M, annotated, edited, gripper, show
from support.expanded import episodes_of, journal_of
from support.twins import STICKY, make_twin

import truetwin
from truetwin.core.inference.parameter import Parameter
from truetwin.errors import DatasetError, TaskError
from truetwin.prototypes import load_prototype
from truetwin.robots.builtin import builtin
from truetwin.tasks.task_file import load_task
from truetwin.twin.bands import SIGNS
from truetwin.twin.uncertainty import Uncertainty

STATE, ENVIRONMENT = "observation.state", "observation.environment_state"
MOVE = "demonstrations__0__moves__0"
STILL = {"layouts__listed": [{"id": "as shown"}], "recipes": [{"id": "nominal"}]}


def loose_twin():
    """A real SO-101 folds further than its model."""
    twin = make_twin()
    return replace(twin, limits=twin.limits + np.outer(twin.robot.arm_joints, [-0.15, 0.15]))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task"), [show(), show(seed=1)]).out


@pytest.fixture(scope="module")
def dataset(task):
    return truetwin.expand(task, task.parent / "dataset", count=12, workers=1).out


@pytest.fixture
def run(task, tmp_path):
    """Expand an edited task, and return its journal."""

    def run(name="edited", source=task, flags=(), **changes):
        out = tmp_path / name
        truetwin.expand(edited(source, name, **changes), out, **{"workers": 1, **dict(flags)})
        return journal_of(out)

    return run


def test_the_dataset_is_in_the_logs_names_units_and_rate_and_is_whole(dataset):
    info = json.loads((dataset / "meta/info.json").read_text())
    logged = truetwin.read_logs(dataset.parent / "demos.csv")
    assert (info["fps"], info["total_episodes"]) == (30, 12)
    assert info["features"]["action"]["names"] == [channel.name for channel in logged.channels]
    start_deg = np.degrees(logged.episodes[0].position[0])
    assert episodes_of(dataset)[0][STATE][0] == pytest.approx(start_deg, abs=2)
    assert truetwin.verify(dataset).passed
    assert "no evidence of transfer" in (dataset / "report.html").read_text()


def test_each_object_is_lifted_and_ends_on_its_target_and_layouts_fill_the_region(dataset):
    starts = []
    for frames in episodes_of(dataset):
        item, target = np.split(frames[ENVIRONMENT], 2, axis=1)
        assert item[:, 2].max() - item[0, 2] > 0.03
        assert item[-1, :3] == pytest.approx(target[-1, :3], abs=0.005)
        starts.append(item[0, :2] - PICK[:2])
    assert 0.03 < np.abs(starts).max() < 0.056


def test_the_actions_alone_carry_the_object_in_a_scene_built_by_hand(dataset):
    """The plain runner and MuJoCo's own contact settings, with no code of the generator's."""
    frames, record = episodes_of(dataset)[3], journal_of(dataset)[3]["record"]
    item = load_task(dataset.parent / "task.yaml")[0].objects["object"]
    spec = builtin("so101").spec()
    spec.option.timestep, spec.option.impratio = 1 / 600, 10
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    for x, y, z, *quat in [(0, 0, record["table_m"], 1, 0, 0, 0), *record["stands"]]:
        half_m = 0.03 if x else 1
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[half_m, half_m, 0.05],
            pos=[x, y, z - 0.05],
            quat=quat,
        )
    body = spec.worldbody.add_body(pos=frames[ENVIRONMENT][0, :3], quat=frames[ENVIRONMENT][0, 3:7])
    body.add_freejoint()
    half_m = np.array([item.width_m, item.length_m, item.height_m]) / 2
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=half_m, mass=0.015, solref=[0.005, 1])
    model = spec.compile()
    arm, data = make_twin().attach(model), mujoco.MjData(model)
    arm.reset(data, np.radians(frames[STATE][0]))
    for action in np.repeat(np.radians(frames["action"]), 20, axis=0):
        arm.step(data, action)
    assert data.qpos[6:9] == pytest.approx(record["places"][0][:3], abs=0.005)


def test_bundles_hold_what_was_measured_and_commanded_and_traces_lead_to_them(dataset):
    logged = truetwin.read_logs(dataset.parent / "demos.csv").episodes[0]
    frames = load_task(dataset.parent / "task.yaml")[0].demonstrations[0].moves[0].frames
    (lineage,) = dataset.glob("truetwin/lineage/**/*.parquet")
    calls = pq.read_table(lineage).to_pylist()[0]["calls"]
    source = load_prototype(dataset / "truetwin/attachments" / calls[0]["source"]).unit.source
    assert [call["source"].rsplit("-", 1)[1] for call in calls] == [
        "pick_up",
        "move_held_object",
        "place",
    ]
    assert (source.qpos_semantics, source.command_semantics) == (
        "measured_state",
        "actual_submission",
    )
    assert np.array_equal(source.qpos, logged.position[frames.approach : frames.transport])
    assert np.array_equal(source.commands, logged.command[frames.approach : frames.transport - 1])


def test_recipes_change_free_phases_only(run, tmp_path):
    recipes = [
        {"id": "a"},
        {"id": "b", "time_scale": 1.3},
        {"id": "c", "task_space_m": 0.03},
        {"id": "d", "joint_share": 0.02},
    ]
    entries = run(**STILL | {"recipes": recipes, "demonstrations__1__use": False})
    plain, slow = (np.diff([*own["record"]["phases"][0].values()]) for own in entries[:2])
    assert np.array_equal(slow[[1, 2, 5]], plain[[1, 2, 5]])
    assert slow[[0, 3, 4, 6]] == pytest.approx(1.3 * plain[[0, 3, 4, 6]], abs=1.5)
    at, states = (
        entries[0]["record"]["phases"][0],
        [own[STATE] for own in episodes_of(tmp_path / "edited")],
    )
    for varied in states[2:]:
        change_deg = np.abs(varied - states[0]).max(axis=1)
        assert change_deg.max() > 2
        assert change_deg[at["close"] : at["transport"]].max() < 0.4


def test_listed_layouts_are_crossed_with_recipes_and_demonstrations(run):
    listed = [
        {"id": "left", "object_xyyaw": [0, 0.02, 0.2]},
        {"id": "far", "target_xyyaw": [0.4, 0, 0]},
    ]
    entries = run(layouts__listed=listed, recipes=[{"id": "a"}, {"id": "b"}])
    tried = {
        tuple(own["record"][key] for key in ("layout", "recipe", "demonstration"))
        for own in entries
    }
    assert len(entries) == len(tried) == 8
    assert [own["outcome"] for own in entries] == ["accepted"] * 4 + ["unreachable"] * 4
    x, y, _, *quat = entries[0]["record"]["picks"][0]
    yaw = Rotation.from_quat(quat, scalar_first=True).as_euler("xyz")[2]
    assert (x, y, yaw) == pytest.approx(np.add(PICK, [0, 0.02, 0.2]), abs=0.012)


WALL = {"width_m": 0.12, "length_m": 0.01, "position_m": [0.23, 0, TABLE_M]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "reason", "detail"),
    [
        ({"obstacles": {"post": WALL | {"height_m": 1.2}}}, "plan_collision", "post"),
        ({"objects__object__mass_kg": 2.0, "objects__object__friction": 0.05}, "slip", "slip_m"),
        ({"planning__speed_limits__shoulder_lift": 0.01}, "motion_limits", "shoulder_lift"),
        ({"planning__lift_clearance_m": 0.0, "acceptance__lift_m": 0.2}, "lift", "lift_m"),
        ({"acceptance__placement_yaw_deg": 1e-9}, "yaw", "placement_yaw_deg"),
    ],
)
def test_a_planted_fault_is_rejected_for_its_reason_and_stays_out(
    run, tmp_path, changes, reason, detail
):
    entries = run(**STILL | changes)
    assert [(own["outcome"], own["reason"]) for own in entries] == [("failed", reason)] * 2
    assert detail in entries[0]["record"]["detail"]
    assert not list((tmp_path / "edited").glob("data/**/*.parquet"))


def test_a_collision_that_only_the_physics_shows_is_rejected(run):
    # Its links hang lower than its encoders say, which no command can make up for.
    sagging = make_twin(shoulder_lift={"backlash": {"width": 0.15}})
    entries = run(flags={"twin": sagging}, **STILL)
    assert {own["reason"] for own in entries} == {"observed_collision"}
    assert entries[0]["checks"]["plan_collision"] > entries[0]["checks"]["observed_collision"]


def test_a_short_phase_is_refused_by_name_before_anything_is_written(task, tmp_path):
    lift = load_task(task)[0].demonstrations[0].moves[0].frames.lift
    short = edited(task, "short", **{f"{MOVE}__frames__close": lift - 1})
    with pytest.raises(TaskError, match="episode 0, the phase close is too short"):
        truetwin.expand(short, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_tight_limit_is_met_by_retiming_and_a_low_wall_by_going_over_it(run, tmp_path):
    usual, slowed = (
        run("usual", **STILL),
        run("slowed", **STILL, planning__speed_limits__shoulder_pan=0.4),
    )
    assert slowed[0]["receipt"]["frames"] > usual[0]["receipt"]["frames"] + 10
    assert np.abs(
        np.diff(episodes_of(tmp_path / "slowed")[0][STATE][:, 0])
    ).max() * 30 < math.degrees(0.46)
    wall = WALL | {"width_m": 0.03, "height_m": 0.14, "position_m": [0.23, -0.005, TABLE_M]}
    assert run("wall", **STILL, obstacles={"wall": wall})[0]["outcome"] == "accepted"
    highest_m = [
        episodes_of(tmp_path / own)[0][ENVIRONMENT][:, 2].max() for own in ("usual", "wall")
    ]
    assert highest_m[0] < TABLE_M + 0.08 < highest_m[1]


@pytest.mark.parametrize("authority", ["qpos", "eef_pose"])
def test_other_authorities(run, tmp_path, authority):
    flags = {"count": 2, "xy_range": 0.03 * (authority != "qpos"), "yaw_range": 0}
    entries = run(flags=flags, planning__authority=authority, planning__gripper="recorded")
    assert [own["outcome"] for own in entries] == ["accepted"] * 2
    if authority == "qpos":
        first = (
            load_task(tmp_path / "edited/truetwin/attachments/task.yaml")[0]
            .demonstrations[0]
            .moves[0]
            .frames.approach
        )
        state = np.radians(episodes_of(tmp_path / "edited")[0][STATE])[:260, :5]
        assert state == pytest.approx(show().rollout.readings[first:][:260, :5], abs=0.02)


SCENERY = """<mujoco><asset><mesh name="prism" scale="0.001 0.001 0.001" vertex="
  -9 -15 0  9 -15 0  9 15 0  -9 15 0  -9 -8 24  9 -8 24  9 8 24  -9 8 24"/></asset>
  <worldbody><geom type="plane" size="1 1 1"/>
    <body name="wedge" pos="1 1 1"><freejoint/><geom type="mesh" mesh="prism"/></body>
  </worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("item", "centre_m"),
    [
        ({"shape": "cylinder", "width_m": 0.03, "height_m": 0.03}, 0.015),
        ({"shape": "mjcf", "file": "scenery.xml", "body": "wedge"}, 0.0),
        ({"shape": "mjcf", "file": "filed.xml", "body": "wedge"}, 0.0),
        ({"width_m": 0.04, "length_m": 0.02, "height_m": 0.02}, 0.01),
    ],
)
def test_the_users_own_object_replaces_the_assumed_one(run, task, tmp_path, item, centre_m):
    task.with_name("scenery.xml").write_text(SCENERY)
    before, corners, after = re.split(r'vertex="([^"]*)"', SCENERY)
    task.with_name("filed.xml").write_text(f'{before}file="wedge.obj"{after}')
    lines = ["v {} {} {}".format(*own) for own in np.reshape(corners.split(), (-1, 3))]
    sides = "4 3 2 1", "5 6 7 8", "1 2 6 5", "2 3 7 6", "3 4 8 7", "4 1 5 8"
    task.with_name("wedge.obj").write_text("\n".join([*lines, *(f"f {own}" for own in sides), ""]))
    entries = run(**STILL, objects={"object": item}, **{f"{MOVE}__pick__support_height_m": 0.0})
    assert [own["outcome"] for own in entries] == ["accepted"] * 2
    assert episodes_of(tmp_path / "edited")[0][ENVIRONMENT][5, 2] == pytest.approx(
        centre_m, abs=3e-4
    )


def test_a_table_that_the_user_sets_lifts_the_inferred_supports(run, task, tmp_path):
    tables = {f"demonstrations__{k}__table_height_m": {"measured": TABLE_M + 0.02} for k in (0, 1)}
    assert [own["outcome"] for own in run(**STILL, **tables)] == ["accepted"] * 2
    half_m = load_task(task)[0].objects["object"].height_m / 2
    heights_m = episodes_of(tmp_path / "edited")[0][ENVIRONMENT][[5, -1], 2]
    assert heights_m == pytest.approx(TABLE_M + 0.02 + half_m, abs=3e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"demonstrations__0__table_height_m": 0.75}, "mm under table_height_m"),
        (
            {"demonstrations__0__table_height_m": 0, f"{MOVE}__pick__support_height_m": -0.002},
            "2.0 mm",
        ),
        ({"acceptance__slip_m": 15}, "not 15. It is in metres"),
        ({"objects": {"object": {"shape": "mjcf", "file": "mug.STL"}}}, "is a bare mesh"),
        ({"planning__speed_limits": {"joint1": 1}}, "the twin is of another, so101"),
        ({"twin": "moved"}, "correct the line `twin:`"),
    ],
)
def test_a_common_slip_in_a_task_is_named(run, changes, message):
    with pytest.raises(TaskError, match=message):
        run(**changes)


def test_a_mesh_obstacle_from_the_users_model_blocks_the_target(run, task):
    task.with_name("scenery.xml").write_text(SCENERY)
    where = {
        "shape": "mjcf",
        "file": "scenery.xml",
        "position_m": [PLACE[0] - 1, PLACE[1] - 1, TABLE_M - 1],
    }
    (entry, _) = run(**STILL, obstacles={"junk": where})
    assert (entry["reason"], "junk" in entry["record"]["detail"]) == ("plan_collision", True)


OTHER, THIRD = (0.17, 0.11, -0.7), (0.2, 0.0, -1.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moves", "objects", "repeat", "ends"),
    [
        (((PICK, PLACE, 0), (PLACE, THIRD, 0)), (PICK,), 1, [(*THIRD[:2], 0)]),
        (
            ((PICK, PLACE, 0), (OTHER, PLACE, 0.02)),
            (PICK, OTHER),
            1,
            [(*PLACE[:2], 0), (*PLACE[:2], 0.02)],
        ),
        (((PICK, PLACE, 0),), (PICK,), 2, [(*PICK[:2], 0)]),
    ],
)
def test_sequences_regrasp_stack_and_repeat(run, tmp_path, moves, objects, repeat, ends):
    source = annotated(tmp_path, [show(moves, objects)]).out
    (entry,) = run(source=source, **STILL, planning__repeat=repeat)
    assert len(entry["record"]["metrics"]) == 2
    last = episodes_of(tmp_path / "edited")[0][ENVIRONMENT][-1].reshape(-1, 7)[: len(ends), :3]
    assert last == pytest.approx(np.add(ends, [0, 0, TABLE_M + 0.01]), abs=0.008)
    assert truetwin.verify(tmp_path / "edited").passed


def test_a_measured_table_above_the_real_rest_pose_lifts_the_plan(shared, tmp_path):
    options, twin = truetwin.LogOptions(episodes="0:1"), loose_twin()
    task = truetwin.annotate(shared / "data/so101_tape", twin, tmp_path / "a.yaml", options=options)
    raised = edited(task.out, "raised", demonstrations__0__table_height_m=0.0)
    out = truetwin.expand(raised, tmp_path / "out", count=3, twin=twin, workers=1).out
    assert len(journal_of(out)) == 3
    heights_m = [
        gripper().poses(truetwin.read_logs(path).episodes[0].position)[:, 2, 3].min()
        for path in (shared / "data/so101_tape", out)
    ]
    assert heights_m[0] < -0.015 < 0 < heights_m[1]


def test_each_episode_has_its_own_twin_and_commands_that_make_up_for_it(run, tmp_path):
    biased = make_twin(every_joint=STICKY | {"zero_offset": {"angle": 0.0}})
    priors = {"shoulder_pan.zero_offset.angle": Parameter("rad", -1, 1, 1.0)}
    belief = Uncertainty(
        priors, np.array([[0.05**2]]), np.zeros(1), np.zeros((6, len(SIGNS))), np.zeros(6)
    )
    entries = run(flags={"twin": replace(biased, uncertainty=belief), "count": 6})
    offsets = np.array([own["record"]["twin"]["parameters"][next(iter(priors))] for own in entries])
    leads = [
        np.radians(own["action"] - own[STATE])[:, 0].mean()
        for own in episodes_of(tmp_path / "edited")
    ]
    assert np.ptp(offsets) > 0.05
    assert leads == pytest.approx(-offsets, abs=0.012)
    assert max(own["record"]["metrics"][0]["placement_xy_m"] for own in entries) < 0.004


@pytest.mark.slow
def test_a_run_extends_and_refuses_another_task_twin_or_a_lower_count(task, dataset, tmp_path):
    out = tmp_path / "out"
    truetwin.expand(task, out, count=5, workers=1)
    assert truetwin.expand(task, out, count=12, workers=1).accepted == 12
    assert journal_of(out) == journal_of(dataset)
    for message, file, flags in (
        ("task", edited(task, "heavy", objects__object__mass_kg=0.02), {}),
        ("twin", task, {"twin": make_twin(elbow_flex={"delay": {"time": 0.03}})}),
        ("already has 12", task, {"count": 3}),
    ):
        with pytest.raises(DatasetError, match=message):
            truetwin.expand(file, out, **{"count": 13, "workers": 1, **flags})
    assert truetwin.verify(out).passed


@pytest.mark.slow
def test_the_command_counts_every_layout_and_exits_1_when_it_falls_short(cli, task):
    listed = [
        {"id": "fine"},
        {"id": "far", "object_xyyaw": [0.5, 0, 0]},
        {"id": "blocked", "target_xyyaw": [0, -0.08, 0]},
    ]
    post = {"width_m": 0.02, "length_m": 0.02, "height_m": 0.1, "position_m": [0.24, -0.16, 0]}
    file = edited(task, "mixed", **STILL | {"layouts__listed": listed, "obstacles": {"post": post}})
    done = cli("expand", file, "--count", 3, "--workers", 1, "--json")
    summary = json.loads(done.stdout)
    counts = [summary[key] for key in ("accepted", "attempted", "unreachable", "failures")]
    assert (done.returncode, counts) == (1, [2, 4, 2, {"plan_collision": 2}])


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"objects__object__width_m": 0.3}, {}, "cannot close on object"),
        ({f"{MOVE}__frames__end": 9999}, {}, "the last frame is"),
        ({"demonstrations__0__episode": "7"}, {}, "has no episode 7"),
        ({"demonstrations__0__sha256": "0"}, {}, "not the one that was annotated"),
        ({"planning__authority": "qpos"}, {}, "nothing may move"),
        ({"planning__speed_limits": {"elbow_flex": 1}}, {}, "one value for each of"),
        ({"allowed_contacts": [{"between": ["fingers", "tabel"]}]}, {}, "tabel"),
        ({"objects": {"object": {"shape": "mjcf", "file": "gone.xml"}}}, {}, "does not exist"),
        ({"robot_geometry_sha256": "0"}, {}, "another model of the robot"),
        ({}, {"cameras": ["top"]}, "no camera 'top'"),
        ({}, {"xy_range": 5}, "--xy-range"),
        ({}, {"vary_looks": True}, "Add --cameras"),
    ],
)
def test_a_task_that_cannot_be_run_is_refused_with_the_cause(
    task, tmp_path, changes, flags, message
):
    with pytest.raises(TaskError, match=message):
        truetwin.expand(edited(task, "wrong", **changes), tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()


def test_a_task_of_format_1_still_expands(tmp_path):
    shutil.copytree(TESTS / "fixtures/task-v1", tmp_path / "old")
    result = truetwin.expand(
        tmp_path / "old/task.yaml", tmp_path / "out", count=2, twin=make_twin(), workers=1
    )
    assert (result.accepted, result.attempted) == (2, 2)


@pytest.mark.slow
def test_real_tape_demonstrations_expand_with_actions_in_the_calibrated_range(shared, tmp_path):
    logs, options = shared / "data/so101_tape", truetwin.LogOptions(episodes="0:5")
    twin = loose_twin()
    task = truetwin.annotate(logs, twin, tmp_path / "task.yaml", options=options).out
    result = truetwin.expand(task, tmp_path / "out", count=20, twin=twin, workers=1)
    assert result.attempted + result.unreachable <= 23
    actions = np.vstack([own["action"] for own in episodes_of(result.out)])
    assert 99 < np.abs(actions).max() <= 100
    assert actions[:, 5].min() >= 0
    ticks = [
        [own.range_ticks for own in truetwin.read_logs(path).channels]
        for path in (logs, result.out)
    ]
    assert ticks[0] == ticks[1]


@pytest.mark.slow
def test_a_real_droid_demonstration_expands_on_the_panda(shared, tmp_path):
    servo = {
        "servo": {"gain": 400.0},
        "damping": {"coefficient": 30.0},
        "armature": {"inertia": 0.5},
    }
    twin = make_twin(builtin("panda"), servo, {"gravity_compensation": {"share": 1.0}})
    task = truetwin.annotate(shared / "data/droid/train/1.json", twin, tmp_path / "task.yaml").out
    result = truetwin.expand(
        task, tmp_path / "out", count=10, twin=twin, xy_range=0.12, yaw_range=45, workers=1
    )
    assert result.attempted + result.unreachable <= 11
    closed = episodes_of(result.out)[0][STATE][:, 7]
    assert closed.max() == pytest.approx(1 - 45.3 / 85, abs=0.02)


@pytest.mark.slow
def test_a_real_arm_with_play_that_rests_just_over_the_table_stays_off_it(shared, tmp_path):
    logs = shared / "data/so101_sandrini"
    twin = truetwin.fit(logs, tmp_path / "twin", video=False).folder
    task = truetwin.annotate(logs, twin, tmp_path / "task.yaml", video=False).out
    made = truetwin.expand(task, tmp_path / "more", count=30, workers=1)
    assert made.accepted / made.attempted > 0.7
