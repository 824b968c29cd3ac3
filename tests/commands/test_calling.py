"""A command is one call of a public function, with the flags of the same names."""

import inspect
import shutil
import subprocess
import sys

import pytest
from support import ROOT

import truetwin
from truetwin.commands.terminal.app import app

# Flags that a command turns into another argument.
FOR_A_LANGUAGE_MODEL = {
    *("base_url", "max_turns", "max_tokens", "retries", "no_images"),
    *("timeout", "memory_limit", "no_sandbox"),
}
COMMANDS = [
    command.callback
    for group in (app, *(group.typer_instance for group in app.registered_groups))
    for command in group.registered_commands
    if hasattr(command.callback, "__wrapped__")
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_every_flag_reaches_the_function_and_one_left_out_means_its_default(command):
    function = inspect.getclosurevars(command).nonlocals["function"]
    takes = inspect.signature(getattr(truetwin, function)).parameters
    flags = list(inspect.signature(command.__wrapped__).parameters.values())[1:]
    unused = {flag.name for flag in flags} - set(takes)
    assert unused == (FOR_A_LANGUAGE_MODEL if function == "solve" else set())
    for flag in flags:
        if flag.default is None and flag.name in takes:
            assert takes[flag.name].default is not inspect.Parameter.empty
    assert ("options" in takes) == ("episodes" in inspect.signature(command).parameters)


def test_a_new_verb_is_one_folder_and_one_line(tmp_path):
    package = tmp_path / "truetwin"
    shutil.copytree(ROOT / "src/truetwin", package)
    (folder := package / "commands/greet").mkdir()
    (folder / "function.py").write_text(
        "class Greeting(str):\n"
        "    def to_dict(self): return {'words': self}\n"
        "def greet(name): return Greeting('Hello, ' + name)\n"
    )
    (folder / "cli.py").write_text(
        "from truetwin.commands.terminal.calling import calls\n"
        "from truetwin.commands.terminal.help import Heading\n"
        "LISTED = (Heading.PREDICT, 9)\n"
        "@calls('greet')\n"
        "def greet(call, name: str):\n"
        "    'Say hello.'\n"
        "    print(call())\n"
    )
    with (package / "__init__.pyi").open("a") as names:
        names.write("from .commands.greet.function import greet as greet\n")

    def run(*words):
        command = [sys.executable, "-m", "truetwin", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    assert "Say hello." in run("--help")
    assert run("greet", "arm") == "Hello, arm\n"
    assert '"words": "Hello, arm"' in run("greet", "arm", "--json")
