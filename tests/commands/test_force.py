"""No command replaces an input or a user's work, even with `--force`."""

import json
import shutil
from pathlib import Path

import pytest
from support import contest, demos
from support.logs import write_rows
from support.twins import UPRIGHT, eased, make_twin, waves, write_motion

import truetwin
from truetwin.errors import OutputError
from truetwin.robots.builtin import builtin
from truetwin.twin.store import write_twin


@pytest.fixture(autouse=True)
def _twin_and_log(tmp_path, monkeypatch):
    """The log's header begins as that of `replay`'s predictions does."""
    monkeypatch.chdir(tmp_path)
    twin = make_twin(builtin("so101"))
    Path("twin").mkdir()
    write_twin(twin, Path("twin"))
    episode = waves(twin.robot, seconds=8)
    (position,) = twin.predict([episode])
    columns = [f"{joint}_{kind}" for kind in ("pos", "cmd") for joint in twin.joint_names]
    frames = enumerate(zip(episode.time_s, position, episode.command, strict=True))
    rows = [map(str, (0, k, time_s, *state, *command)) for k, (time_s, state, command) in frames]
    Path("logs").mkdir()
    write_rows(Path("logs/log.csv"), [["episode", "frame", "time_s", *columns], *rows])


def assert_refused(cause, command, *arguments, **options):
    def everything():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    before = everything()
    with pytest.raises(OutputError, match=f"{cause}.* kept even with --force"):
        command(*arguments, **options, force=True)
    assert everything() == before


def test_replay_keeps_a_log_whose_header_is_like_its_own():
    shutil.copy("logs/log.csv", "other.csv")
    for out in ("logs/log.csv", "other.csv"):
        assert_refused("not an earlier output", truetwin.replay, "twin", "logs/log.csv", out)


def test_predictions_among_the_logs_are_replaced_only_if_they_are_not_read():
    for _ in range(2):
        truetwin.replay("twin", "logs/log.csv", "logs/predicted.csv", force=True)
    assert_refused("is an input", truetwin.replay, "twin", "logs", "logs/predicted.csv")


def test_compensate_keeps_its_own_output_when_that_is_the_path():
    write_motion("path.csv", *eased(UPRIGHT, UPRIGHT + 0.1))
    truetwin.compensate("twin", "path.csv", "commands.csv")
    assert_refused("is an input", truetwin.compensate, "twin", "commands.csv", "commands.csv")
    with Path("commands.preview.html").open("a") as page:
        page.write("<p>Checked on Monday.</p>")
    assert_refused("your edits", truetwin.compensate, "twin", "path.csv", "commands.csv")


@pytest.mark.slow
def test_fit_keeps_logs_and_exports_in_its_folder_and_the_model_that_it_reads():
    truetwin.fit("logs", "fitted", robot="so101", search=False)
    shutil.move("logs", "fitted")
    truetwin.export("fitted", "fitted/twin.xml")
    truetwin.fit("fitted/logs", "fitted", robot="so101", search=False, force=True)
    truetwin.export("fitted", "fitted/twin.xml", force=True)
    Path("scene.xml").write_text('<mujoco><include file="fitted/robot/robot.xml"/></mujoco>')
    for robot in ("fitted/robot/robot.xml", "scene.xml"):
        assert_refused("robot.xml is an input", truetwin.fit, "fitted/logs", "fitted", robot=robot)
    with Path("fitted/twin.json").open("a") as file:
        file.write("\n")
    assert_refused("twin.json has changed", truetwin.fit, "fitted/logs", "fitted")


def test_an_export_that_was_edited_by_hand_is_kept():
    file = truetwin.export("twin", "twin.xml").file
    file.write_text(file.read_text().replace("</worldbody>", '<geom size="1"/></worldbody>'))
    assert_refused("your edits", truetwin.export, "twin", file)


def test_a_dataset_that_the_user_recorded_into_is_kept():
    for _ in range(2):
        truetwin.demonstrate_pick_place("shown", count=1, force=True)
    info = Path("shown/meta/info.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | {"total_episodes": 2}))
    assert_refused("info.json has changed", truetwin.demonstrate_pick_place, "shown", count=1)


def test_forecast_keeps_the_forecaster_that_it_reads():
    contest.write(Path("train.csv"), contest.rows_of(contest.trajectories(3))[0])
    for _ in range(2):
        truetwin.forecast_tables("train.csv", out="results", method="offset", force=True)
    assert_refused("is an input", truetwin.forecast_tables, "results/forecaster.npz", out="results")


def test_expand_keeps_a_dataset_that_holds_its_twin():
    Path("job").mkdir()
    task = demos.annotated(Path("job")).out
    truetwin.expand(task, "dataset", count=1, workers=1)
    twin = "dataset/truetwin/attachments/twin"
    assert_refused("is an input", truetwin.expand, task, "dataset", count=1, twin=twin, seed=1)
