"""`truetwin solve`, and the folder that a run leaves."""

import importlib
import json
import re
import shutil
import subprocess
import sys
import time
from functools import partialmethod
from pathlib import Path

import pytest
from filelock import FileLock
from support import TESTS

import truetwin
from truetwin.errors import OutputError, WorkbenchError
from truetwin.explore import Simulator, Workbench, agents, read_trace
from truetwin.worlds.tabletops import make_world

FIXTURE = TESTS / "fixtures/run-v1"
ARGUMENTS = "solve", "balloons", "--agent", "oracle", "--seed", "3"
HOPELESS = "from truetwin.explore import Simulator\nclass Hopeless(Simulator):\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solve") / "run"
    return folder, truetwin.solve("balloons", folder, agent="oracle", seed=3)


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished[0], tmp_path / "run"))


def recordings(folder):
    return {file.name: file.read_bytes() for file in (folder / "recordings").iterdir()}


def again(folder, **changes):
    return truetwin.solve("balloons", folder, **{"agent": "oracle", "seed": 3} | changes)


def test_the_oracle_wins_and_leaves_recordings_that_its_stored_model_explains(finished):
    folder, result = finished
    assert result.solved
    assert [own.status for own in result.tasks] == ["won"] * 3
    assert sum(own.steps for own in result.tasks) == result.steps
    world = make_world("balloons", 3)
    traces = [
        read_trace(folder / f"recordings/episode_{k}.csv", stage.task.scene)
        for k, stage in enumerate(world.stages, 1)
    ]
    assert sum(len(own.actions) for own in traces) == result.steps
    bench = Workbench(traces)
    assert "box.z" in {own.column for own in bench.residuals()}
    bench.load(folder / "models/model_1.py")
    assert bench.residuals() == []


def test_the_report_is_one_offline_file(finished):
    page = (finished[0] / "report.html").read_text()
    assert "solved balloons, seed 3" in page
    assert '"name": "box.z, m"' in page
    assert '"label": "box"' in page
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=\"(?!data:)", page)


@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_end(finished, cli, tmp_path):
    command = [sys.executable, "-m", "truetwin", *ARGUMENTS, "--out", "run"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not (tmp_path / "run/recordings/episode_2.csv").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "run/report.html").exists()
    done = cli(*ARGUMENTS, "--out", "run", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["solved"], summary["steps"]) == (0, True, finished[1].steps)
    assert summary["rollouts"] > 100
    assert recordings(tmp_path / "run") == recordings(finished[0])


def test_a_run_that_was_cut_in_mid_line_and_mid_plan_finishes_that_plan(finished, copy):
    lines = (copy / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (copy / "journal.jsonl").write_bytes(b"".join(lines[:-2]) + lines[-2][:40])
    shutil.rmtree(copy / "recordings")
    assert again(copy).steps == finished[1].steps
    assert recordings(copy) == recordings(finished[0])


def test_a_finished_run_is_only_reported_again(finished, copy):
    journal = (copy / "journal.jsonl").read_bytes()
    moved = {"report": str(copy / "report.html"), "model": str(copy / "models/model_1.py")}
    assert again(copy).to_dict() == finished[1].to_dict() | moved
    assert (copy / "journal.jsonl").read_bytes() == journal


def test_a_run_of_format_1_resumes(tmp_path):
    result = again(shutil.copytree(FIXTURE, tmp_path / "run"))
    assert (result.solved, result.tasks[0].steps, result.tasks[1].steps) == (True, 76, 108)


def test_another_run_a_damaged_one_and_a_busy_one_are_kept(copy, tmp_path):
    before = recordings(copy)
    with pytest.raises(WorkbenchError, match=r"seed is 3, not 4.*--force"):
        again(copy, seed=4)
    with FileLock(copy / ".lock"), pytest.raises(OutputError, match="Another process"):
        again(copy, force=True)
    journal = copy / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"steps":24', '"steps":25', 1))
    with pytest.raises(WorkbenchError, match="damaged at line 2"):
        again(copy)
    with pytest.raises(OutputError, match="not an earlier output"):
        again(tmp_path, force=True)
    assert recordings(copy) == before


def test_force_keeps_the_users_files_and_base_physics_does_not_suffice(copy, monkeypatch):
    monkeypatch.setattr(agents, "_EPISODES_A_TASK", 1)
    monkeypatch.setattr(agents, "_PLANS_AN_EPISODE", 1)
    (copy / "models/mine.py").write_text("mine")
    result = again(copy, agent=Simulator, force=True)
    assert (result.solved, result.tasks[-1].status) == (False, "not reached")
    assert (copy / "models/mine.py").read_text() == "mine"
    assert "episode_3.csv" not in recordings(copy)


@pytest.mark.parametrize("name", ["models/model_1.py", "models/model_9.py", "report.html"])
def test_force_keeps_a_file_that_the_user_edited_or_named_like_ours(copy, name):
    with (copy / name).open("a") as file:
        file.write("# mine\n")
    before = recordings(copy), (copy / name).read_bytes(), (copy / "journal.jsonl").read_bytes()
    with pytest.raises(OutputError, match=f"{Path(name).name} .* kept even with --force"):
        again(copy, force=True)
    after = recordings(copy), (copy / name).read_bytes(), (copy / "journal.jsonl").read_bytes()
    assert after == before


def test_force_keeps_the_model_that_is_to_play_and_a_run_without_a_receipt(copy, tmp_path):
    with pytest.raises(OutputError, match=r"model_1\.py is an input"):
        again(copy, agent=copy / "models/model_1.py", force=True)
    with pytest.raises(OutputError, match="kept even with --force"):
        again(shutil.copytree(FIXTURE, tmp_path / "old"), force=True)


def test_resuming_sets_an_edited_file_aside(finished, copy):
    (copy / "recordings/episode_1.csv").write_text("mine")
    again(copy)
    assert recordings(copy) == recordings(finished[0]) | {"episode_1-1.csv": b"mine"}


@pytest.mark.slow
def test_bad_input_exits_2(cli, tmp_path):
    (tmp_path / "wrong.py").write_text(HOPELESS + "    def setup(self):\n        self['cat']\n")
    for arguments, cause in (
        (("moon", "--agent", "base"), "no world 'moon'"),
        (("boil", "--agent", "psychic"), "no agent 'psychic'"),
        (("boil", "--agent", "wrong.py"), "wrong.py, line 4"),
    ):
        done = cli("solve", *arguments, "--out", "run")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert cause in done.stderr
        assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_an_unsolved_run_exits_1(cli, tmp_path):
    # It expects every plan to burst a balloon at once.
    bursts = "    def mechanisms(self):\n        self['balloon_1']['burst'] = 1\n"
    (tmp_path / "wrong.py").write_text(HOPELESS + bursts)
    done = cli("solve", "balloons", "--agent", "wrong.py", "--json")
    assert (done.returncode, json.loads(done.stdout)["solved"]) == (1, False)


@pytest.mark.slow
def test_the_true_form_learns_its_constants_and_its_report_shows_that(tmp_path, monkeypatch):
    monkeypatch.setattr(Workbench, "refine", partialmethod(Workbench.refine, draws=4, budget=40))
    result = truetwin.solve("boil", tmp_path / "run", agent="true-form", seed=1)
    truth, found = make_world("boil", 1).constants["fill_rate"], result.unknowns["fill_rate"]
    assert result.solved
    assert found["low"] < truth < found["high"] < 1.05 * found["low"]
    assert f'"truth": {truth}' in result.report.read_text()


@pytest.mark.parametrize(
    ("world", "names"),
    [
        ("balloons", "_FIRST_TIE_M _NEXT_TIE_M _RADIUS_M"),
        ("boil", "_BRIM _FULL _NEAR_M _WARM_UP"),
        ("bridge", "_FACES _LONG_M _MATED_M _OFF_FACE_M _WETTABLE"),
        ("gust", "_FADE_M _JET_M"),
    ],
)
def test_what_the_models_of_released_runs_import_is_still_there(world, names):
    """`--agent oracle` and `true-form` store a model that imports its world's constants."""
    module = importlib.import_module(f"truetwin.worlds.tabletops.{world}")
    assert set(names.split()) <= set(vars(module))
