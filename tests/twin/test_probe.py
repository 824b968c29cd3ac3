"""A probe moves real hardware, so its limits are checked independently of how it was planned."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pyarrow.parquet as pq
import pytest
from support.logs import RANGES, write_calibration
from support.twins import FOLDED, having_seen, make_twin

import truetwin
from truetwin.core.inference.parameter import Parameter
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.probing.moves import Limits, wander
from truetwin.twin.uncertainty import Uncertainty

SO101 = builtin("so101")
UPRIGHT = "0,-30,0,20,0,30"


def assert_within(command, rate_hz, speed, acceleration):
    assert (np.abs(np.diff(command, axis=0)) * rate_hz <= speed * (1 + 1e-6)).all()
    assert (np.abs(np.diff(command, 2, axis=0)) * rate_hz**2 <= acceleration * (1 + 1e-6)).all()


def fitted_like(twin):
    prior = {"elbow_flex.servo.gain": Parameter("N m/rad", 1, 100, 15)}
    return replace(
        twin,
        uncertainty=Uncertainty(prior, np.eye(1) / 100, np.zeros(1), np.zeros((6, 9)), np.zeros(6)),
    )


@pytest.fixture(scope="module")
def default_probe():
    return truetwin.probe(seconds=20)


def test_it_is_slow_smooth_and_returns_to_rest(default_probe):
    command = default_probe.command
    assert command.shape == (600, 6)
    np.testing.assert_array_equal(command[:5], command[-5:])
    assert_within(command, 30, 0.8, 4.0)
    assert ((command >= SO101.limits[:, 0]) & (command <= SO101.limits[:, 1])).all()
    assert np.ptp(command[100:-100], axis=0).min() > 0.5


def test_it_is_clear_of_the_table_and_itself_by_the_makers_own_meshes(default_probe, shared):
    spec = mujoco.MjSpec.from_file(str(shared / "models/so101/so101_new_calib.xml"))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data, depths = mujoco.MjData(model), []
    for data.qpos in default_probe.command:
        mujoco.mj_forward(model, data)
        depths.append(-min(data.contact.dist, default=0.0))
    assert max(depths) <= depths[0] + 0.003
    assert max(depths[60:-60]) == 0


def test_a_higher_table_and_other_limits_are_respected():
    options = {
        "rest": UPRIGHT,
        "max_speed": 1.5,
        "max_acceleration": 3.0,
        "rate": 50,
        "seconds": 12,
    }
    high = truetwin.probe(table_height=0.012, **options).command
    assert tool_positions(SO101, high)[:, 0, 2].min() > 0.012 + 0.03
    assert_within(high, 50, 1.5, 3.0)
    np.testing.assert_allclose(np.degrees(high[0, :5]), [0, -30, 0, 20, 0], atol=1e-9)


def test_the_seed_fixes_it():
    first, again, other = (
        truetwin.probe(seconds=5, rest=UPRIGHT, seed=s).command for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.1


def test_random_moves_never_break_a_limit():
    limits = Limits(
        np.array([-1, 0.0]), np.array([1, 0.03]), np.array([2, 0.02]), np.array([3, 0.5])
    )
    for seed in range(200):
        start = np.array([0.9, 0.0])
        motion = wander(start, 24 + seed % 70, limits, 30, np.random.default_rng(seed))
        assert_within(
            np.vstack([start, start, motion, motion[-1]]), 30, limits.speed, limits.acceleration
        )
        assert ((motion >= limits.low - 1e-12) & (motion <= limits.high + 1e-12)).all()


def test_the_usual_rest_pose_is_clear_by_the_makers_own_meshes(default_probe, shared):
    model = mujoco.MjModel.from_xml_path(str(shared / "models/so101/scene.xml"))
    data = mujoco.MjData(model)
    data.qpos = default_probe.command[0]
    mujoco.mj_forward(model, data)
    assert data.ncon == 0


def test_a_twin_starts_where_its_arm_rested_unless_todays_table_is_there():
    twin = having_seen(fitted_like(make_twin()), FOLDED)
    np.testing.assert_array_equal(truetwin.probe(twin, seconds=10).command[0], FOLDED)
    lifted = truetwin.probe(twin, seconds=10, table_height=0.0).command
    assert (
        tool_positions(SO101, lifted)[:, 0, 2].min() > 0 > tool_positions(SO101, FOLDED[None]).min()
    )


def test_an_unsafe_rest_pose_exits_1_and_writes_nothing(cli, tmp_path):
    done = cli("probe", "--rest", "0,52,0,29,0,30", "--out", "probe.csv", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["hazard"]["parts"][1] == "the table"
    assert not list(tmp_path.iterdir())


def test_a_lerobot_dataset_in_normalised_units_with_a_preview(tmp_path):
    calibration = write_calibration(tmp_path / "follower.json")
    result = truetwin.probe(
        out=tmp_path / "set", seconds=6, rest=UPRIGHT, units="normalized", calibration=calibration
    )
    info = json.loads((tmp_path / "set/meta/info.json").read_text())
    assert info["features"]["action"]["names"] == [f"{joint}.pos" for joint in SO101_JOINTS]
    action = np.array(pq.read_table(tmp_path / "set/data")["action"].to_pylist())
    degrees = action[:, :5] * np.array(RANGES[:5]) * 180 / (100 * 4095)
    np.testing.assert_allclose(np.radians(degrees), result.command[:, :5], atol=1e-5)
    assert np.abs(action).max() < 90
    assert "use_degrees=false" in result.preview.read_text()


def test_force_replaces_our_csv_but_not_a_log_with_the_same_header(tmp_path):
    out, options = tmp_path / "probe.csv", {"seconds": 4, "rest": UPRIGHT, "force": True}
    truetwin.probe(out=out, **options)
    truetwin.probe(out=out, **options)
    out.write_text(out.read_text() + "9,1,2,3,4,5,6\n")
    with pytest.raises(truetwin.TruetwinError, match="even with --force"):
        truetwin.probe(out=out, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rest": "1,2"}, "needs 6 numbers"),
        ({"rest": "0,0,0,0,0,5", "units": "rad"}, "gripper far outside"),
        ({"table_height": 0.3}, "runs into the table"),
        ({"units": "normalized"}, "--calibration"),
        ({"max_speed": -1.0}, "positive"),
        ({"seconds": float("nan")}, "--seconds"),
    ],
)
def test_unsafe_or_unclear_requests_are_refused(options, cause):
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.probe(**options)
