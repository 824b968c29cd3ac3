"""The pickup worlds against their written rules, and the controllers in them."""

import math

import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.integrate import solve_ivp

import truetwin
from truetwin.control import Adaptive
from truetwin.control.controllers.arm import ArmModel
from truetwin.control.controllers.motors import Motors
from truetwin.control.controllers.reference import reference_ahead
from truetwin.worlds.pickup.episode import PickupEpisode, controller_spec
from truetwin.worlds.pickup.panda import Panda
from truetwin.worlds.pickup.rules import SCENARIOS
from truetwin.worlds.pickup.two_link import TwoLink

NOMINAL = SCENARIOS["nominal"]
SPEC = controller_spec(TwoLink, NOMINAL)


def run(episode, controller, calls=700):
    for _ in range(calls):
        episode.advance(controller.step(episode.observe()))
    return episode


def test_the_draws_come_in_the_written_order():
    rng, episode = np.random.RandomState(11), PickupEpisode(TwoLink, NOMINAL, 11)
    assert episode.payload_kg == rng.uniform(0.3, 0.9)
    points = []
    while len(points) < 6:
        point = rng.uniform(0.35, 0.8) * np.exp(1j * rng.uniform(-1.0, 1.5))
        chord = np.linspace(points[-1] if points else point, point, 101)
        if not points or (0.3 <= abs(point - points[-1]) <= 0.7 and abs(chord).min() >= 0.25):
            points.append(point)
    np.testing.assert_allclose(episode.reference[::130, 0] @ [1, 1j], points)
    noise, obs, (q, _) = rng.standard_normal((700, 4))[0], episode.observe(), episode.plant.state()
    np.testing.assert_allclose([*(obs["q"] - q), *obs["qd"]], noise * [1e-3, 1e-3, 0.02, 0.02])
    assert q[1] < 0
    np.testing.assert_allclose(episode.plant.tip()[0] @ [1, 1j], points[0])


def test_the_plant_agrees_with_mujoco_under_delay_lag_and_clipping():
    episode, arm = PickupEpisode(TwoLink, NOMINAL, 3), ArmModel(SPEC)
    episode.plant.payload_kg = 0.7
    q, qd = episode.plant.state()
    arm.place(q, qd)
    held = arm.bias()
    commands = held + np.random.default_rng(0).normal(0, 12, (15, 2))
    state = np.concatenate([q, qd, held])
    arm.load(0.7)

    def slope(_, x, command):
        qdd = arm.mean_acceleration(x[:2], x[2:4], np.zeros(2), x[4:], 0.0)
        return np.concatenate([x[2:4], qdd, (command - x[4:]) / 0.02])

    for sent, arrived in zip(
        commands, [held, *np.clip(commands, [-40, -15], [40, 15])], strict=False
    ):
        episode.advance(sent)
        state = solve_ivp(slope, (0, 0.01), state, args=(arrived,), rtol=1e-10, atol=1e-12).y[:, -1]
    assert (np.abs(commands[:, 1]) > 15).any()
    np.testing.assert_allclose(np.concatenate(episode.plant.state()), state[:4], atol=1e-6)


def test_the_elbow_stop_keeps_the_shoulders_momentum():
    plant, arm = TwoLink(np.array([0.5, 0.0]), np.ones(2)), ArmModel(SPEC)
    plant._state = [math.pi / 2, 2.8999, 1.0, 3.0]
    arm.place(*plant.state())
    momentum = arm.mass()[0] @ plant.state()[1]
    assert plant.advance(np.tile(arm.bias(), (3, 1)))
    q, qd = plant.state()
    arm.place(q, qd)
    assert (q[1], qd[1]) == (2.9, 0.0)
    assert arm.mass()[0] @ qd == pytest.approx(momentum, rel=0.02)


def test_the_metrics_cover_the_written_samples():
    episode = run(PickupEpisode(TwoLink, NOMINAL, 0), Adaptive(SPEC))
    episode.errors = [0.0] * 700
    for sample, error in {79: 4, 80: 9, 109: 8, 110: 3, 259: 2, 650: 1}.items():
        episode.errors[sample] = error
    episode.commands[5] = np.array([0, -15.0])
    metrics = episode.metrics()
    names = "track_peak", "track_rms", "max_settle_error", "max_end_error", "hold_error_max"
    assert [metrics[name] for name in names] == [4, 0.2, 3, 2, 1]
    assert metrics["saturation_ratio"] == 1 / 700


def test_the_payload_comes_at_the_third_segment_and_is_estimated_within_its_move():
    episode, controller = PickupEpisode(TwoLink, NOMINAL, 4), Adaptive(SPEC)
    run(episode, controller, 260)
    assert (episode.plant.payload_kg, episode.observe()["segment"]) == (0, 2)
    run(episode, controller, 80)
    assert abs(episode.payload_kg - 0.6) > 0.2
    assert controller.payload_kg == pytest.approx(episode.payload_kg, rel=0.02)


@pytest.mark.parametrize("arm", [TwoLink, Panda])
def test_the_filters_slopes_are_those_of_the_dynamics(arm):
    model, rng = ArmModel(controller_spec(arm, NOMINAL)), np.random.default_rng(0)
    n = arm.joints
    x, qdd = (
        np.concatenate([rng.normal(size=2 * n), [0.5], rng.uniform(0.8, 1.2, n)]),
        rng.normal(size=n),
    )

    def torque(x):
        model.load(x[2 * n], x[2 * n + 1 :])
        model.place(x[:n], x[n : 2 * n])
        return model.mass() @ qdd + model.bias()

    wanted = np.transpose([(torque(x + d) - torque(x - d)) / 2e-5 for d in 1e-5 * np.eye(len(x))])
    torque(x)
    by_mass = model.mass_slopes(qdd)
    np.testing.assert_allclose(np.hstack([model.state_slopes(qdd), by_mass]), wanted, atol=1e-3)


def test_the_motors_model_inverts_the_lag_and_shifts_by_any_delay():
    motors = Motors(np.array([2.0]), lag_s=0.02, period_s=0.01)
    motors.send(command := motors.command_for(np.array([5.0])))
    time_s = np.linspace(-0.003, 0.007, 10_001)
    torque = command + (2 - command) * np.exp(-np.maximum(time_s, 0) / 0.02)
    assert motors.torque == pytest.approx(5)
    assert motors.between(0.013, 0.003)[0] == pytest.approx(torque.mean(), rel=1e-4)


@pytest.mark.parametrize("call", [1, 40, 79, 100, 133])
def test_looking_ahead_finds_the_true_reference(call):
    reference = PickupEpisode(TwoLink, NOMINAL, 0).reference
    obs = dict(zip(("x_ref", "xd_ref", "xdd_ref"), reference[call], strict=True))
    obs |= {"t": call / 100, "segment": call // 130}
    np.testing.assert_allclose(reference_ahead(SPEC, obs, 0.03), reference[call + 3], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("world", ["pickup-lag", "panda-pickup"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_adaptive_tracks_in_every_scenario(world, scenario):
    result = truetwin.grade(world, Adaptive, scenario=scenario, seeds=2, public=True)
    assert result.grade.share["tracks"] == 1
    assert result.grade.quantile(1)["track_rms"] < (4e-4 if scenario == "nominal" else 1.2e-3)


def test_adaptive_copes_with_friction_that_it_was_not_told_of():
    episode = PickupEpisode(Panda, NOMINAL, 1)
    episode.plant._model.dof_damping *= 2
    assert (
        run(episode, Adaptive(controller_spec(Panda, NOMINAL))).metrics()["max_settle_error"] < 3e-3
    )


def test_adaptive_keeps_clear_of_the_stop_when_the_path_leads_into_it():
    episode = PickupEpisode(TwoLink, NOMINAL, 0)
    start = episode.reference[0, 0].copy()
    s = np.minimum(np.arange(701) / 80, 1)[:, None]
    episode.reference[:] = 0
    episode.reference[:, 0] = start * (1 - 0.95 * s * s * (3 - 2 * s))
    assert run(episode, Adaptive(SPEC)).metrics()["limit_violation"] == 0
    assert -2.9 < episode.plant.state()[0][1] < -2.7


def test_adaptive_recovers_from_saturation_without_windup():
    episode, controller = PickupEpisode(TwoLink, NOMINAL, 0), Adaptive(SPEC)
    episode.reference[85:130, 0] += [0.0, 0.15]
    run(episode, controller, 260)
    assert (np.abs(episode.commands) >= [40, 15]).any(axis=1).sum() > 10
    assert max(episode.errors[200:]) < 1.5e-3


@pytest.mark.parametrize("world", ["pickup-lag", "panda-pickup"])
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_environment_passes_gymnasiums_checker_and_repeats_grade(world):
    env = truetwin.PickupEnv(world)
    check_env(env, skip_render_check=True)
    obs, info = env.reset(seed=5)
    controller, total, done = Adaptive(info["spec"]), 0.0, False
    while not done:
        obs, reward, done, _, info = env.step(controller.step(obs))
        total += reward
    (outcome,) = truetwin.grade(world, Adaptive, seeds=1, public=True, seed=5).grade.outcomes
    assert info["metrics"] == outcome.metrics
    assert (total, info["is_success"]) == (pytest.approx(outcome.metrics["total_reward"]), True)


def test_the_pandas_payload_weighs_what_was_drawn():
    plant = Panda(np.array([0.5, 0.1, 0.3]), np.ones(7))
    empty, jacobian = plant.holding_torque(), np.zeros((3, 7))
    plant.payload_kg = 1.5
    mujoco.mj_jacSite(plant._model, plant._data, jacobian, None, plant._model.site("pinch").id)
    np.testing.assert_allclose(plant.holding_torque() - empty, 1.5 * 9.81 * jacobian[2], atol=1e-9)
    np.testing.assert_allclose(plant.tip()[0], [0.5, 0.1, 0.3], atol=1e-9)
