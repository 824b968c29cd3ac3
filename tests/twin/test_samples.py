"""Samples that span the real arm, in the twin's engines and in exports."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from support.twins import FOLDED, STICKY, UPRIGHT, having_seen, make_twin, unsure, waves

import truetwin
from truetwin.errors import TwinError
from truetwin.robots.builtin import builtin
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.unmodelled import miss_of

RICH = {
    **STICKY,
    "speed_limit": {"speed": 3.0},
    "load_friction": {"motor_share": 0.2, "load_share": 0.3},
    "backlash": {"width": 0.004},
}


@pytest.fixture(scope="module")
def twin():
    loaded = make_twin(every_joint=RICH, whole_arm={"payload": {"mass": 0.05}})
    return unsure(having_seen(loaded, UPRIGHT))


def within(readings, samples):
    return np.mean((np.min(samples, axis=0) <= readings) & (readings <= np.max(samples, axis=0)))


def test_forty_samples_span_a_real_arm_and_each_stays_near_it(tape_twin, shared):
    twin = truetwin.load_twin(tape_twin)
    episodes = truetwin.read_logs(shared / "data/so101_tape", twin=twin).episodes[::5]
    real, best = np.vstack([e.position for e in episodes]), np.vstack(twin.predict(episodes))
    samples = np.array([np.vstack(twin.sample(k).predict(episodes)) for k in range(40)])
    assert within(real, samples) > 0.85
    errors = np.abs(samples - real)[..., :5].mean(axis=(1, 2))
    assert np.median(errors) < 2.5 * np.abs(best - real)[:, :5].mean()


def test_samples_spread_by_the_miss_and_the_belief_stays_as_it_was(twin):
    sure, episode = unsure(twin, miss=0.0), waves(twin.robot)
    assert sure.intervals == twin.intervals
    assert list(twin.draws(3)) == ["shoulder_lift.servo.gain"]
    spreads = [
        np.std([own.sample(k).predict([episode])[0][:, 0] for k in range(30)], axis=0).mean()
        for own in (sure, twin)
    ]
    assert spreads[0] < 0.0005
    assert 0.003 < spreads[1] < 0.01
    assert min(twin.samples(500)["wrist_roll.delay.time"]) >= 0


def test_an_object_in_the_gripper_is_no_part_of_the_miss():
    errors, stalled = np.full((100, 2), 0.003), np.zeros((100, 2), bool)
    errors[:40, 1], stalled[:40, 1] = 0.2, True
    assert miss_of(errors, stalled) == pytest.approx([0.003, 0.003])


def test_a_released_twin_gets_its_miss_from_its_held_out_errors():
    old = truetwin.load_twin(Path(__file__).parents[1] / "fixtures/twin-v1")
    offsets, errors = old.samples(2000), old.validation.after.joints
    for joint in old.joint_names[:5]:
        assert offsets[f"{joint}.zero_offset.angle"].std() > 1.5 * errors[joint].mae


def test_an_export_carries_draws_that_plain_mujoco_runs(twin, tmp_path):
    plain = unsure(make_twin())
    result = truetwin.export(plain, tmp_path / "arm.xml")
    module = runpy.run_path(str(result.draws.with_name("draws.py")))
    table, episode = np.genfromtxt(result.draws, delimiter=",", names=True), waves(twin.robot)
    assert len(table) == len(module["TABLE"]) == 256
    samples = plain.samples(256)
    assert table["elbow_flexoffset"] == pytest.approx(samples["elbow_flex.zero_offset.angle"], 1e-4)
    for row in (0, 7):
        model = mujoco.MjModel.from_xml_path(str(result.file))
        module["apply"](model, row)
        same = plain.with_parameters({name: values[row] for name, values in samples.items()})
        moved = replay_plain(model, plain.joint_names, episode)
        near, far = (np.abs(moved - own.predict([episode])[0]).mean() for own in (same, plain))
        assert near < 0.2 * far


@pytest.mark.slow
def test_the_exports_randomizer_gives_mjx_the_arms_that_mujoco_runs(tmp_path):
    import jax
    from mujoco import mjx

    result = truetwin.export(unsure(make_twin()), tmp_path / "arm.xml")
    module = runpy.run_path(str(result.draws.with_name("draws.py")))
    model = mujoco.MjModel.from_xml_path(str(result.file))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT  # They are slow to compile.
    keys = jax.random.split(jax.random.key(0), 3)
    arms, axes = module["randomizer"](model)(mjx.put_model(model), rng=keys)  # as Brax calls it

    def run(arm):
        start = mjx.make_data(model).replace(ctrl=jax.numpy.full(model.nu, 0.2))
        return jax.lax.fori_loop(0, 30, lambda _, data: mjx.step(arm, data), start).qpos

    ends = np.array(jax.jit(jax.vmap(run, in_axes=(axes,)))(arms))
    assert np.ptp(ends, axis=0).max() > 5e-3
    biases = module["fields"](model, range(256))["actuator_biasprm"]
    for end, own in zip(ends, np.array(arms.actuator_biasprm), strict=True):
        module["apply"](model, np.abs(biases - own).sum(axis=(1, 2)).argmin())
        model.actuator_delay[:], data = 0, mujoco.MjData(model)
        data.ctrl[:] = 0.2
        mujoco.mj_step(model, data, 30)
        assert end == pytest.approx(data.qpos, abs=5e-4)


def commands_of(twin, episode):
    return (episode.command - twin.limits.mean(axis=1)) / np.ptp(twin.limits, axis=1) * 2


@pytest.mark.parametrize("robot", ["so101", pytest.param("panda", marks=pytest.mark.slow)])
def test_each_arm_on_the_kernel_moves_as_its_own_sample_predicts(twin, robot):
    if robot == "panda":
        whole = {"gravity_compensation": {"share": 0.98}}
        strong = {**STICKY, "servo": {"gain": 300.0}, "damping": {"coefficient": 30.0}}
        twin = unsure(make_twin(builtin("panda"), strong, whole), miss=0.001)
    env = truetwin.TwinVectorEnv(twin, 11)
    start, joints = env.reset(seed=0)[0], len(twin.joint_names)
    episodes = [waves(twin.robot, 2.0, seed=k) for k in range(11)]
    actions = np.stack([commands_of(twin, episode) for episode in episodes], axis=1)
    seen = np.array([start, *(env.step(own)[0] for own in actions[:-1])])[..., :joints]
    for k in (0, 10):
        episodes[k].position[0] = start[k, :joints]
        sample = twin.with_parameters({name: x[k] for name, x in env.parameters.items()})
        assert seen[:, k] == pytest.approx(sample.predict([episodes[k]])[0], abs=2e-4)


def with_a_block(twin, prefix="", turn=(1, 0, 0, 0)):
    spec = mujoco.MjSpec()
    spec.option.timestep = 0.004
    ball = spec.worldbody.add_body(pos=[2, 2, 2])
    ball.add_freejoint()
    ball.add_geom(size=[0.1, 0, 0])
    spec.attach(twin.robot.spec(), prefix=prefix, frame=spec.worldbody.add_frame(quat=turn))
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.1, 0.3, 0.05], pos=[0.3, 0, 0.05]
    )
    return spec.compile()


def test_a_batch_presses_on_a_block_as_the_attached_twin_does(twin):
    scene, goal = with_a_block(twin, "left/"), np.array([0.3, 0.9, 0.0, 0.5, 0.0, 3.0])
    env = truetwin.TwinVectorEnv(twin, 2, scene, prefix="left/", threads=2)
    env.reset(seed=0)
    sample = twin.with_parameters({name: x[1] for name, x in env.parameters.items()})
    model = with_a_block(twin, "left/")
    arm, data = sample.attach(model, prefix="left/"), mujoco.MjData(model)
    arm.reset(data, UPRIGHT)
    for share in np.linspace(0, 1, 80):
        sent = np.clip(UPRIGHT + share * (goal - UPRIGHT), *twin.limits.T)
        action = (sent - twin.limits.mean(axis=1)) / np.ptp(twin.limits, axis=1) * 2
        reading = [arm.step(data, sent) for _ in range(5)][-1]
        assert env.step(np.array([0 * action, action]))[0][1, :6] == pytest.approx(
            reading, abs=3e-3
        )
    assert reading[1] < goal[1] - 0.1  # The block has stopped it.


def test_a_batch_can_rest_where_the_real_arm_was_seen_inside_itself():
    twin = unsure(having_seen(make_twin(), FOLDED))
    env = truetwin.TwinVectorEnv(twin, 1, twin.robot.spec().compile())
    env.reset(seed=0)
    hold = (FOLDED - twin.limits.mean(axis=1)) / np.ptp(twin.limits, axis=1) * 2
    assert [env.step(hold[None]) for _ in range(30)][-1][0][0, :6] == pytest.approx(
        FOLDED, abs=0.03
    )


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_episodes_end_and_begin_by_gymnasiums_rules(twin, mode):
    inner = truetwin.TwinVectorEnv(twin, 3, seconds=0.1, autoreset_mode=mode)
    env, actions = RecordEpisodeStatistics(inner), np.full((3, 6), 0.5)
    start, first = env.reset(seed=0)[0], inner.parameters["gripper.delay.time"].copy()
    steps = [env.step(actions) for _ in range(5)]
    assert [bool(step[3].all()) for step in steps] == [False] * 4 + [True]
    assert steps[-1][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps))
    if mode == "SameStep":
        assert abs(steps[-1][4]["final_obs"][0][0] - start[0, 0]) > 0.01
        again = steps[-1][0]
    elif mode == "NextStep":
        again, rewards, *_ = env.step(actions)
        assert not rewards.any()
    else:
        again = env.reset(options={"reset_mask": np.array([True, True, False])})[0]
        assert again[2] == pytest.approx(steps[-1][0][2])
    assert again[:2, :12] == pytest.approx(start[:2, :12])
    assert (inner.parameters["gripper.delay.time"][:2] != first[:2]).all()
    assert env.step(actions)[0][0, 0] == pytest.approx(steps[0][0][0, 0], abs=5e-3)


def test_slips_in_using_a_vector_environment_are_named(twin):
    with pytest.raises(TwinError, match="num_envs"):
        truetwin.TwinVectorEnv(twin, 0)
    env = truetwin.TwinVectorEnv(twin, 2)
    with pytest.raises(TwinError, match="reset before"):
        env.step(np.zeros((2, 6)))
    env.reset()
    for actions in (np.zeros(6), np.full((2, 6), np.nan)):
        with pytest.raises(TwinError, match=r"finite, of shape \(2, 6\)"):
            env.step(actions)
    held_up = unsure(make_twin(whole_arm={"gravity_compensation": {"share": 1.0}}))
    with pytest.raises(TwinError, match="level base"):
        truetwin.TwinVectorEnv(held_up, 2, with_a_block(held_up, turn=(1, 1, 0, 0)))
