"""A task as an environment: for Gymnasium, in a batch, and exported for LeRobot."""

import json
import runpy
import shutil

import cloudpickle
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support.demos import PLACE, edited, show
from support.tryouts import AS_SHOWN, POSES, STATE, Replaying, tasks_in
from support.twins import make_twin

import truetwin
from truetwin.errors import TaskError, TwinError
from truetwin.logs.formats.lerobot.reader import read_lerobot
from truetwin.logs.formats.lerobot.schema import Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.logs.formats.options import ReadOptions
from truetwin.robots.poses import upright
from truetwin.tasks.scene.acceptance import Acceptance
from truetwin.tasks.scene.referee import METRICS, Goal, Referee
from truetwin.tasks.scene.shapes import Shape

FRONT = "observation.images.front"


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return tasks_in(tmp_path_factory.mktemp("environment"))


def run(env, policy, **reset):
    policy.reset()
    steps = [(env.reset(**reset)[0], 0.0, False, False, {})]
    while not any(steps[-1][2:4]):
        steps.append(env.step(policy(steps[-1][0])))
    return steps


def red_at(image):
    """Return the middle of the object's pixels, and their number."""
    red = (image[..., 0] > 90) & (image[..., 0] > 2.2 * image[..., 1:].max(axis=-1))
    return np.argwhere(red).mean(axis=0) if red.any() else None, red.sum()


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec)")
@pytest.mark.filterwarnings("error")
def test_it_passes_gymnasiums_checker_and_each_reset_draws_a_twin_and_a_layout(tasks):
    env = truetwin.TaskEnv(tasks[0], cameras={"front": (64, 48)}, render_mode="rgb_array")
    check_env(env)
    (one, first), (other, second) = env.reset(seed=1), env.reset()
    assert first["parameters"] != second["parameters"]
    assert 0.005 < np.abs(one[POSES][:2] - other[POSES][:2]).max() < 0.1
    assert one[FRONT].shape == (48, 64, 3)
    assert env.task_description == "Pick up the object and place it on the target."


def test_from_a_recorded_start_the_recorded_commands_give_the_log_and_succeed(tasks):
    env = truetwin.TaskEnv(tasks[0])
    steps, logged = run(env, Replaying(), options={"episode": 0}), show().rollout.readings
    states = np.array([step[0][STATE] for step in steps])
    assert states[0] == pytest.approx(np.degrees(logged[0]), abs=0.1)
    assert np.abs(states - np.degrees(logged[: len(states)]))[:, :5].mean() < 1.0
    observation, _, terminated, truncated, info = steps[-1]
    assert (terminated, truncated, info["is_success"]) == (True, False, True)
    assert observation[POSES][[0, 1, 7, 8]] == pytest.approx([*PLACE[:2]] * 2, abs=0.008)
    rewards = np.array([step[1] for step in steps[1:]])
    quarters = [part.mean() for part in np.array_split(rewards, 4)]
    assert -1 < quarters[0] < quarters[1] < quarters[2] < quarters[3] <= rewards[-1] == 0


def test_doing_nothing_runs_out_of_time_under_a_reward_of_ones_own(tasks):
    env = truetwin.TaskEnv(tasks[0], seconds=1, reward=lambda seen, info: info["tool_m"][2])
    still = Replaying(change=lambda actions: actions.__setitem__(slice(None), actions[0]))
    *_, (_, reward, terminated, truncated, info) = steps = run(env, still, seed=0)
    assert (len(steps), terminated, truncated, info["is_success"]) == (31, False, True, False)
    assert reward == pytest.approx(env.data.site("gripperframe").xpos[2], abs=0.01)


@pytest.mark.slow
def test_an_expanded_episode_is_what_the_environment_gives_for_its_actions(tasks, tmp_path):
    exact = make_twin()
    truetwin.expand(tasks[1], tmp_path / "data", count=1, twin=exact, workers=1)
    arm, scene = (
        read_lerobot(tmp_path / "data", ReadOptions(state=k)).episodes[0] for k in (STATE, POSES)
    )
    env = truetwin.TaskEnv(tasks[1], twin=exact)
    seen = [env.reset(seed=0)[0], *(env.step(action)[0] for action in arm.command[:-1])]
    assert np.array([own[STATE] for own in seen]) == pytest.approx(arm.position, abs=0.1)
    assert np.array([own[POSES] for own in seen]) == pytest.approx(scene.position, abs=1e-3)


def test_a_batch_gives_each_episode_as_one_environment_does(tasks):
    alone = run(truetwin.TaskEnv(tasks[0], episode="any"), Replaying())
    env = truetwin.TaskVectorEnv(tasks[0], 2, episode="0", autoreset_mode="Disabled")
    assert env.reset(seed=0)[0] in env.observation_space
    actions = Replaying().actions
    for frame, (seen, reward, done, _, _) in enumerate(alone[1:]):
        both, rewards, terminated, _, infos = env.step([actions[0], actions[frame]])
        assert both[STATE][1] == pytest.approx(seen[STATE], abs=0.3)
        assert both[POSES][1, :3] == pytest.approx(seen[POSES][:3], abs=1e-3)
        assert rewards[1] == pytest.approx(reward, abs=0.02)
        assert terminated.tolist() == infos["is_success"].tolist() == [False, done]
    assert done


def test_a_batch_draws_and_films_each_of_its_episodes(tasks):
    env = truetwin.TaskVectorEnv(tasks[0], 2, cameras={"front": (64, 48)}, seconds=0.1)
    first = env.reset(seed=0)[0]
    steps = [env.step(first[STATE]) for _ in range(4)]
    assert [step[3].all() for step in steps] == [False, False, True, False]
    places = [red_at(image)[0] for seen in (first, steps[-1][0]) for image in seen[FRONT]]
    assert len({tuple(place) for place in places}) == 4
    assert env.drawn[0].parameters != env.drawn[1].parameters


def test_each_stress_changes_its_own_thing_and_not_the_layout(tasks):
    def filmed(stress):
        env = truetwin.TaskEnv(tasks[1], cameras={"front": (160, 120)}, stress=stress, seconds=1.2)
        return env, [step[0] for step in run(env, Replaying(), seed=3)]

    usual, before = filmed(None)
    (at, size), mass_kg = red_at(before[0][FRONT]), usual.model.body_mass[-1]
    late = filmed("late-image")[1]
    assert (
        (late[-1][FRONT] == before[-4][FRONT]).mean()
        > 0.999
        > (late[-1][FRONT] == before[-1][FRONT]).mean()
    )
    bumped = filmed("bumped-camera")[1]
    assert 1 < np.linalg.norm(red_at(bumped[0][FRONT])[0] - at) < 15
    assert bumped[-1][STATE] == pytest.approx(before[-1][STATE])
    weak, _ = filmed("weak-servo")
    assert weak.drawn.gains == pytest.approx(0.7 * usual.drawn.gains)
    other, seen = filmed("other-object")
    assert other.model.body_mass[-1] == pytest.approx(2 * mass_kg)
    assert other.model.geom_size[-1] == pytest.approx(0.8 * usual.model.geom_size[-1])
    assert red_at(seen[0][FRONT])[1] == 0 < size
    assert seen[0][POSES][:2] == pytest.approx(before[0][POSES][:2])


def test_a_target_that_nothing_shows_is_met_where_it_was_shown_unless_the_policy_is_told(tasks):
    moved = edited(
        tasks[0], "moved", layouts={"listed": [AS_SHOWN | {"target_xyyaw": [0.05, 0, 0]}]}
    )
    for told in (False, True):
        assert run(truetwin.TaskEnv(moved, told=told), Replaying(), seed=0)[-1][2] is not told


def test_a_policy_need_not_lift_higher_than_the_demonstration_did(tasks):
    high = edited(tasks[0], "high", acceptance={"lift_m": 0.2})
    assert run(truetwin.TaskEnv(high), Replaying(), options={"episode": 0})[-1][2]


def test_anywhere_in_a_bowl_will_do_but_not_on_its_rim_or_beside_it(tasks):
    scene = truetwin.TaskEnv(tasks[0]).dealer.scene
    bowl = Shape("bowl", (0.12, 0.04), wall_m=0.003), upright([0.2, 0.0, 0.02], 0.3)
    referee, start = Referee(scene, Acceptance(), 3), upright([0.3, 0.1, -0.05], 0)[None]
    qpos = np.zeros((3, scene.model.nq))
    on_its_side = [0.5**0.5, 0.5**0.5, 0, 0]
    for k, at_m in enumerate([(0.24, 0.02, 0.012), (0.25, 0.05, 0.012), (0.255, 0, 0.07)]):
        referee.begin(k, start, [Goal(0, upright([0.2, 0, 0.013], 0), bowl)])
        qpos[k, -7:] = *at_m, *on_its_side
    for _ in range(15):
        referee.judging(qpos, np.zeros((3, 20, 3)), np.zeros((3, 20, 9)))()
    assert (referee.metrics[:, METRICS.index("stay_shortfall_s")] == 0).tolist() == [
        True,
        False,
        False,
    ]


def test_it_speaks_the_datasets_order_and_cameras(tasks, tmp_path):
    names = tuple(f"{joint}.pos" for joint in make_twin().joint_names)
    frames = {
        "action": np.degrees(show().commands)[:, ::-1],
        STATE: np.degrees(show().rollout.readings[:-1]),
    }
    (dataset := tmp_path / "dataset").mkdir()
    features = {"action": Feature(names[::-1]), STATE: Feature(names)}
    write_lerobot(dataset, features, [frames], fps=30, task="Move it.", robot_type="so101_follower")
    info = json.loads((dataset / "meta/info.json").read_text())
    info["features"]["observation.images.top"] = {"dtype": "video", "shape": [36, 48, 3]}
    (dataset / "meta/info.json").write_text(json.dumps(info))
    task = truetwin.annotate(
        dataset, tasks[0].with_name("twin"), tmp_path / "t.yaml", video=False
    ).out
    env = truetwin.TaskEnv(task)
    assert (env.state_names, env.action_names, env.fps) == (names, names[::-1], 30)
    assert env.reset()[0]["observation.images.top"].shape == (36, 48, 3)
    reversed_ = Replaying()
    reversed_.actions = frames["action"]
    assert run(truetwin.TaskEnv(task, cameras=()), reversed_, options={"episode": "0"})[-1][2]


def test_slips_are_named(tasks):
    for options, cause in (
        ({"cameras": ["top"]}, "no camera 'top'; it has front, wrist"),
        ({"stress": "rain"}, "Choose from bumped-camera"),
        ({"seconds": 0}, "positive number of seconds"),
    ):
        with pytest.raises(TaskError, match=cause):
            truetwin.TaskEnv(tasks[0], **options)
    with pytest.raises(TaskError, match="more than once"):
        truetwin.TaskEnv(edited(tasks[0], "twice", planning__repeat=2))
    env = truetwin.TaskEnv(tasks[0])
    with pytest.raises(TaskError, match="reset before"):
        env.step(np.zeros(6))
    with pytest.raises(TaskError, match="no episode 7"):
        env.reset(options={"episode": 7})
    env.reset()
    with pytest.raises(TaskError, match="one finite number for each of shoulder_pan"):
        env.step([np.nan] * 6)


@pytest.fixture(scope="module")
def exported(tasks, tmp_path_factory):
    """A moved export of a task with a model of its own, whose sources are gone."""
    home = tmp_path_factory.mktemp("exported")
    shutil.copytree(tasks[0].parent, home / "sources")
    (home / "sources/post.xml").write_text(
        '<mujoco><worldbody><body><geom size=".02"/></body></worldbody></mujoco>'
    )
    post = {"post": {"shape": "mjcf", "file": "post.xml", "position_m": [0.1, 0.3, 0]}}
    task = edited(home / "sources/task.yaml", "posted", obstacles=post)
    first = truetwin.TaskEnv(task, cameras=["front"]).reset(seed=5)[0]
    truetwin.export(task, home / "env", to="lerobot")
    shutil.rmtree(home / "sources")
    return (home / "env").rename(home / "moved"), first


def test_an_export_stands_alone_and_is_the_same_environment(exported):
    folder, first = exported
    module = runpy.run_path(str(folder / "env.py"))
    envs, settings = module["make_env"](2, False), module["sim_settings"]("")
    seen = envs.reset(seed=5)[0]
    assert np.array_equal(seen["agent_pos"][0], first[STATE])
    assert np.array_equal(seen["environment_state"][0], first[POSES])
    assert np.array_equal(seen["pixels"]["front"][0], first[FRONT])
    assert envs.step(seen["agent_pos"])[4]["is_success"].tolist() == [False, False]
    assert settings["features"] == {
        STATE: (6,),
        POSES: (14,),
        "action": (6,),
        FRONT: (240, 320, 3),
        "observation.images.wrist": (240, 320, 3),
    }
    assert (settings["fps"], settings["action_names"][0]) == (30, "shoulder_pan")
    assert module["sim_settings"]("", follower_names=True)["state_names"][5] == "gripper.pos"
    worker = cloudpickle.loads(cloudpickle.dumps(envs.env_fns[0]))()
    assert worker._max_episode_steps == 2 * (len(show().commands) - 1)
    texts = [
        file.read_text() for file in folder.iterdir() if file.suffix in (".py", ".md", ".yaml")
    ]
    assert not any(folder.parent.name in text for text in texts)


def test_an_export_is_a_task_for_the_other_commands(exported, tmp_path):
    assert truetwin.replay(exported[0] / "task.yaml", out=tmp_path / "replay.html").passed
    assert truetwin.export(exported[0] / "task.yaml", tmp_path / "again").format == "lerobot"
    with pytest.raises(TwinError, match="takes a task's file"):
        truetwin.export(exported[0] / "twin", tmp_path / "env", to="lerobot")
    with pytest.raises(TwinError, match="export the twin's folder"):
        truetwin.export(exported[0] / "task.yaml", tmp_path / "arm.xml")


def test_damaged_demonstrations_are_named(exported, tmp_path):
    folder = shutil.copytree(exported[0], tmp_path / "copy")
    archive = next(folder.glob("demonstrations*"))
    for content in (archive.read_bytes()[:-200], b"version https://git-lfs.github.com/spec/v1\n"):
        archive.write_bytes(content)
        with pytest.raises(TaskError, match=r"demonstrations\.truetwin\.zip is damaged"):
            truetwin.TaskEnv(folder)
