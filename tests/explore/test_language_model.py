"""`solve --model`, against scripted replies. They test the plumbing, and no model's skill."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT, TESTS
from support.chat import (
    DROP,
    KILN_MODEL,
    KILN_PLANNING,
    KILN_TRIAL,
    TOKENS,
    call,
    last_plan,
    scripted,
)

import truetwin
from truetwin.errors import AssistantError

KILN = ROOT / "examples/kiln.py"

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture(autouse=True)
def _no_provider(monkeypatch):
    """Only the scripted server may be reached, and with a made-up key."""
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def solve(url, out, force=False, **limits):
    model = truetwin.LanguageModel("openai:scripted", url, **limits)
    return truetwin.solve(KILN, out, model=model, force=force)


def results(request):
    return [own["content"] for own in request["messages"] if own["role"] == "tool"]


@pytest.mark.slow
def test_a_run_wins_through_faults_of_the_model_the_server_and_the_code(cli, tmp_path):
    script = [
        call("execute_plan", '{"plan": ["Wait(1)"'),
        429,
        call("teleport"),
        DROP,
        call("execute_plan", plan=KILN_TRIAL),
        "<html>not a completion</html>",
        call("edit_model", code=KILN_MODEL),
        call("run_python", code="import ctypes; ctypes.string_at(0)"),
        call("run_python", code="while True: pass"),
        {"content": "Let me think."},
        call("reset"),
        call("run_python", code=KILN_PLANNING),
        last_plan,
        call("invoke_skill", call="Wait(16)"),
        call("render"),
        call("run_python", code=KILN_PLANNING),
        last_plan,
    ]
    with scripted(*script) as (url, requests):
        flags = "--base-url", url, "--out", "run", "--timeout", 12, "--json"
        done = cli("solve", KILN, "--model", "openai:scripted", *flags)
    assert done.returncode == 0, done.stderr + done.stdout
    summary = json.loads(done.stdout)
    assert (summary["solved"], summary["turns"], summary["tokens"]) == (True, 14, 14 * TOKENS)
    assert done.stderr.count("Trying again") == 3
    malformed, unknown, _, _, crash, endless, *_ = results(requests[-1])
    assert "Invalid JSON" in malformed
    assert "There is no tool 'teleport'" in unknown
    assert "crashed" in crash
    assert "time limit of 12 s" in endless
    assert "data:image/png;base64,iVBORw0KGgo" in json.dumps(requests[-1])
    rate = summary["unknowns"]["rate"]["value"]
    assert rate == pytest.approx(0.008 + 0.012 * 0.2698, rel=0.05)  # the generator's second draw
    assert (tmp_path / "run/models/model_1.py").read_text() == KILN_MODEL
    assert "openai:scripted solved kiln.py" in (tmp_path / "run/report.html").read_text()
    stored = b"".join(own.read_bytes() for own in (tmp_path / "run").rglob("*") if own.is_file())
    assert requests[0]["key"] == "Bearer made-up-key"
    assert b"made-up-key" not in stored
    assert "bake" not in json.dumps(requests[0]).replace("baked", "")  # the sketch


def test_the_limits_end_a_run_and_higher_ones_resume_it(tmp_path):
    def wait():
        return call("invoke_skill", call="Wait(5)")

    script = (
        wait(),
        call("edit_model", code=KILN_MODEL),
        wait(),
        call("run_python", code="bench.model.file"),
    )
    with scripted(*script, call("give_up", reason="enough")) as (url, requests):
        first = solve(url, tmp_path / "run", max_turns=2)
        assert (first.solved, first.steps, len(requests)) == (False, 5, 2)
        assert "--max-turns" in first.reason
        second = solve(url, tmp_path / "run", max_tokens=3 * TOKENS)
        assert (second.steps, second.turns, len(requests)) == (10, 3, 3)
        assert "--max-tokens" in second.reason
        assert requests[2]["messages"][:4] == requests[1]["messages"]
        for _ in range(2):  # Giving up is final.
            assert solve(url, tmp_path / "run").reason == "it gave up (enough)"
        assert len(requests) == 5
        assert "model.py" in results(requests[-1])[-1]


def test_a_run_of_format_1_goes_on_with_its_conversation_and_its_model(tmp_path):
    stored = Path(shutil.copytree(TESTS / "fixtures/run-v1-kiln", tmp_path / "v1"))
    with scripted(call("run_python", code="bench.believed.names")) as (url, requests):
        model = truetwin.LanguageModel("openai:scripted", url, max_turns=4)
        result = truetwin.solve(stored / "kiln.py", stored / "language-model", model=model)
    assert (result.steps, result.turns, result.tokens) == (94, 4, 4 * TOKENS)
    assert results(requests[0])[-1] == "{'rate': 0.011092841518228347}"
    assert result.unknowns["rate"]["value"] == 0.011092841518228347


@pytest.mark.slow
def test_a_call_that_a_kill_cut_short_is_not_repeated(tmp_path):
    calls = call("invoke_skill", call="Wait(7)")
    calls["tool_calls"] += call("run_python", code="open('here', 'w')\nwhile True: pass")[
        "tool_calls"
    ]
    with scripted(calls, call("give_up", reason="enough")) as (url, requests):
        flags = "--model", "openai:scripted", "--base-url", url, "--out", "run"
        with subprocess.Popen(
            [sys.executable, "-m", "truetwin", "solve", KILN, *flags], cwd=tmp_path
        ) as process:
            while not (tmp_path / "run/workspace/here").exists():
                assert process.poll() is None
                time.sleep(0.05)
            process.kill()
        with (tmp_path / "run/transcript.jsonl").open("ab") as file:
            file.write(b'{"parts": [{"tool_na')
        assert solve(url, tmp_path / "run").steps == 7
    assert ["interrupted" in own for own in results(requests[-1])] == [True, True]


@pytest.mark.parametrize(("script", "count"), [([503] * 9, 3), ([401], 1)])
def test_a_server_that_keeps_failing_is_an_error_after_which_the_run_goes_on(
    tmp_path, script, count
):
    with scripted(call("invoke_skill", call="Wait(5)"), *script) as (url, requests):
        with pytest.raises(AssistantError, match=str(script[0])):
            solve(url, tmp_path / "run", retries=2)
        assert len(requests) == 1 + count
    with scripted(*[{"content": "Done!"}] * 3) as (url, requests):
        result = solve(url, tmp_path / "run", images=False)
    assert (result.steps, result.reason) == (5, "it called no tool in 3 turns")
    assert "render" not in {own["function"]["name"] for own in requests[0]["tools"]}


def test_starting_over_sets_the_old_workspace_aside(tmp_path):
    with scripted(call("write_file", path="notes.md", text="old"), call("read_file")) as (
        url,
        requests,
    ):
        solve(url, tmp_path / "run", max_turns=1)
        assert solve(url, tmp_path / "run", force=True, max_turns=1).turns == 1
    assert requests[1]["messages"] == requests[0]["messages"]
    assert not (tmp_path / "run/workspace/notes.md").exists()
    assert (tmp_path / "run/workspace-1/notes.md").read_text() == "old"


def test_a_model_that_fails_in_the_report_is_named_there(tmp_path):
    late = KILN_MODEL + "        assert self.steps < 3\n"
    with scripted(call("edit_model", code=late), call("invoke_skill", call="Wait(5)")) as (url, _):
        report = solve(url, tmp_path / "run", max_turns=2).report.read_text()
    assert "The last model failed" in report
    assert "model.py, line 10" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "gpt"], "PROVIDER:NAME"),
        (["--model", "nobody:x"], "Unknown model"),
        (["--model", "openai:x"], "OPENAI_API_KEY"),
        (["--model", "openai:x", "--agent", "oracle"], "not both"),
        (["--model", "openai:x", "--max-turns", "0"], "--max-turns"),
        (["--model", "openai:x", "--timeout", "nan"], "--timeout"),
        (["--base-url", "http://127.0.0.1:1"], "needs --model"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(
    cli, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.delenv("OPENAI_API_KEY")
    done = cli("solve", "boil", "--out", "run", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_error_names_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "truetwin.explore.assistant.conversation", None)
    with pytest.raises(AssistantError, match=r'pip install "\.\[agent\]".*pip install "mcp'):
        truetwin.solve("boil", model="openai:x")
