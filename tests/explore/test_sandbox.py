"""What contains a language model's code. Each guard is tried on the test's own files."""

import socket
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT
from support.chat import KILN_MODEL, KILN_TRIAL

import truetwin
from truetwin.errors import AssistantError
from truetwin.explore import predicate
from truetwin.explore.assistant.client import SandboxClient, public
from truetwin.explore.assistant.options import Containment
from truetwin.explore.assistant.sandbox import Sandbox
from truetwin.explore.assistant.toolbox import Toolbox
from truetwin.explore.assistant.workspace_tools import WorkspaceTools
from truetwin.explore.assistant.world_tools import WorldTools
from truetwin.worlds.tabletops import NAMES, make_world

KILN = ROOT / "examples/kiln.py"


@contextmanager
def opened(workspace, world=KILN, **limits):
    with (
        closing(Sandbox(workspace, Containment(**limits))) as box,
        closing(SandboxClient(box)) as link,
    ):
        (tools := WorldTools(link)).play(truetwin.open_world(world))
        toolbox = Toolbox([*tools.functions(), *WorkspaceTools(box, link).functions()])
        yield lambda tool, **arguments: toolbox.call(tool, arguments)


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize("sandbox", [True, False])
def test_only_the_sandbox_keeps_code_from_files_and_the_network(tmp_path, monkeypatch, sandbox):
    monkeypatch.setenv("MADE_UP_KEY", "canary")
    (outside := tmp_path / "outside.txt").write_text("canary")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        opened(tmp_path / "in", sandbox=sandbox) as call,
    ):
        attempts = [
            f"open({str(outside)!r}).read()",
            f"open({str(tmp_path / 'new.txt')!r}, 'w').close()",
            f"open({str(KILN)!r}).close()",
            f"import socket; socket.create_connection({server.getsockname()}, 5).close()",
        ]
        assert [call("run_python", code=own).failed for own in attempts] == [sandbox] * 4
        assert call("run_python", code="import os; 'canary' in str(os.environ)").text == "False"
        assert not call("run_python", code="open('mine.txt', 'w').close()").failed
    assert (tmp_path / "in/mine.txt").exists()
    assert (tmp_path / "new.txt").exists() != sandbox


@pytest.fixture(scope="module")
def hurried(tmp_path_factory, bubblewrap):
    workspace = tmp_path_factory.mktemp("hurried") / "workspace"
    with opened(workspace, timeout_s=3, memory_limit_gb=2) as call:
        assert not call("edit_model", code=KILN_MODEL).failed
        yield call, workspace


@pytest.mark.parametrize(
    ("code", "cause", "variables_last"),
    [
        ("while True: print('x' * 1000)", "time limit of 3 s", True),
        (
            "from signal import *\nsignal(SIGALRM, SIG_IGN)\nwhile True: np.ones(1)",
            "time limit",
            False,
        ),
        ("bytearray(3 * 2**30)", "limit on memory", True),
        ("import os; os.abort()", "crashed", False),
        ("raise SystemExit(3)", "SystemExit", True),
        ("input()", "EOFError", True),
        ("x = 1\n1 / 0", "line 2: 1 / 0\nZeroDivisionError", True),
        ("def f(:", "SyntaxError", True),
        ("bench.log('fit', values='nonsense')", "afresh", False),
    ],
)
def test_faulty_code_is_an_error_and_the_model_survives_it(hurried, code, cause, variables_last):
    call, _ = hurried
    call("run_python", code="kept = 1")
    reply = call("run_python", code=code)
    assert reply.failed
    assert cause in reply.text
    assert len(reply.text) < 10_000
    after = call("run_python", code="bench.believed.names, 'kept' in globals()")
    assert after.text == f"(('rate',), {variables_last})"


def test_an_endless_model_is_refused_and_the_last_one_stays(hurried):
    call, workspace = hurried
    reply = call("edit_model", code=KILN_MODEL + "        while True: pass\n")
    assert "model.py, line 10" in reply.text
    assert (workspace / "model.py").read_text() == KILN_MODEL
    assert "Ran 1 of 1" in call("invoke_skill", call="Wait(2, expect='off(plate)')").text


@pytest.mark.usefixtures("bubblewrap")
def test_a_fit_with_a_threshold_crosses_the_pipe_and_outlasts_a_crash(tmp_path):
    model = KILN_MODEL.replace("    rate =", "    reach = unknown(0.01, 0.2)\n    rate =").replace(
        'touches(self["plate"])', 'distance_m(self["plate"]) < self.reach'
    )
    with opened(tmp_path) as call:
        call("execute_plan", plan=KILN_TRIAL)
        call("edit_model", code=model)
        assert call("run_python", code="len(bench.fit(quiet=True).belief.scans)").text == "1"
        before = call("run_python", code="bench.believed.intervals()")
        assert "crashed" in call("run_python", code="import os; os._exit(3)").text
        assert call("run_python", code="bench.believed.intervals()") == before


def test_file_tools_stay_inside_the_workspace(hurried):
    call, workspace = hurried
    (outside := workspace.parent / "outside.txt").write_text("canary")
    (workspace / "link").symlink_to(outside)
    for path in ("../outside.txt", str(outside), "link", "a/../../outside.txt", "a\0b"):
        for reply in (call("read_file", path=path), call("write_file", path=path, text="x")):
            assert reply.failed
            assert "canary" not in reply.text
    assert outside.read_text() == "canary"
    call("write_file", path="deep/notes.md", text="é" * 10_000 + "end")
    assert call("read_file", path="deep/notes.md").text.endswith("start=10000.]")
    assert call("read_file", path="deep/notes.md", start=10_000).text == "end"


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize("sandbox", [True, False])
def test_what_the_code_started_ends_with_it(tmp_path, sandbox):
    beat = "import time\nwhile True: open('beats', 'a').write('x'); time.sleep(0.01)"
    with opened(tmp_path, sandbox=sandbox) as call:
        call(
            "run_python",
            code=f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {beat!r}])",
        )
        while not (tmp_path / "beats").exists():
            time.sleep(0.02)
    time.sleep(0.3)
    (tmp_path / "beats").unlink()
    time.sleep(0.3)
    assert not (tmp_path / "beats").exists()


@pytest.mark.slow
def test_without_bubblewrap_it_refuses_unless_told(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for command in (["mcp", "--workspace", "w"], ["solve", "boil", "--model", "openai:x"]):
        done = cli(*command)
        assert (done.returncode, done.stdout) == (2, "")
        assert "--no-sandbox" in done.stderr
    (broken := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1")
    broken.chmod(0o755)
    assert "bwrap: no permission" in cli("mcp", "--workspace", "w").stderr
    assert not (tmp_path / "w").exists()


def test_a_workspace_may_not_hold_keys_python_or_the_truth(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder, cause in ((tmp_path, "your home folder"), (Path(sys.prefix), "Python")):
        with pytest.raises(AssistantError, match=cause):
            Sandbox(folder, Containment())
    with pytest.raises(AssistantError, match="holds the world's truth"):
        truetwin.serve_mcp(KILN.parent, world=KILN, containment=Containment(sandbox=False))


@pytest.mark.parametrize("name", NAMES)
def test_a_task_travels_without_its_worlds_physics(name):
    world = make_world(name, 0)
    for stage in world.stages:
        data = public(stage.task)
        assert b"mechanisms" not in data
        assert b"RANGES" not in data

    @predicate()
    def peeking(sim):
        return isinstance(sim, world.physics)

    with pytest.raises(AssistantError, match="give the truth away"):
        public(replace(stage.task, goal=[peeking()]))
