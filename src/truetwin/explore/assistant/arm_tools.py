"""The tools for a real arm's logs. Each runs the command of its name in the sandbox."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from truetwin.core import storage
from truetwin.errors import AssistantError
from truetwin.explore.assistant.sandbox import Sandbox

Logs = Annotated[list[str], Field(min_length=1, description="Files or folders of one arm.")]
Mechanisms = Annotated[tuple[str, ...], Field(description="Python files of your own mechanisms.")]
Robot = Annotated[str | None, Field(description="so101, panda, none, or an MJCF or URDF file.")]
Flags = Annotated[
    dict[str, str | int | float | list[str]] | None,
    Field(
        description="How to read the logs, where they do not say: episodes (as 0:10), units,"
        " calibration, joints, command_joints, flip, state, command, time, time_unit,"
        " episode_column, rate."
    ),
]

_READING = {"episodes", "units", "calibration", "joints", "command_joints", "flip", "state"}
_READING |= {"command", "time", "time_unit", "episode_column", "rate"}
_PATHS = ("out", "mechanism", "calibration", "robot")
_MOST_STRETCHES = 30


class ArmTools:
    """The docstrings of the methods in `functions` are what a language model reads."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def functions(self) -> list[Callable[..., str]]:
        """Return the tools."""
        return [self.inspect, self.fit, self.replay, self.probe]

    def inspect(self, logs: Logs, robot: Robot = None, reading: Flags = None) -> str:
        """Say what an arm's logs hold: format, robot, units, how the joints track, and faults."""
        return _text(self._run("inspect", logs, robot=robot, **_checked(reading)))

    def fit(
        self,
        logs: Logs,
        out: str = "twin",
        mechanisms: Mechanisms = (),
        robot: Robot = None,
        search: bool = True,
        reading: Flags = None,
        force: bool = False,
    ) -> str:
        """Fit a twin to an arm's logs, in the folder `out`. Return its held-out errors, the
        mechanisms found, and the stretches that nothing explains. Your own mechanisms join the
        search, and `notes` names those that are not kept. It takes up to some minutes; without
        `search` it fits a fixed set and yours, sooner and less well. `force` replaces an earlier
        twin."""
        flags = {"out": out, "mechanism": mechanisms, "robot": robot, "no_search": not search}
        result = self._run("fit", logs, **flags, force=force, **_checked(reading))
        # The rest would crowd out what matters, and is in the twin's folder.
        stretches = result.get("unexplained") or []
        kept = "verdict", "notes", "twin", "robot", "episodes", "held_out", "mechanisms", "warnings"
        return _text(
            {
                **{key: result[key] for key in kept if key in result},
                "unexplained": stretches[:_MOST_STRETCHES],
                "unexplained_in_all": len(stretches),
                "parameters": f"in {out}/twin.json",
            }
        )

    def replay(
        self,
        twin: str,
        logs: Logs,
        out: str | None = None,
        mechanisms: Mechanisms = (),
        bands: bool = False,
        reading: Flags = None,
        force: bool = False,
    ) -> str:
        """Predict logged episodes from their commands, and return the errors. `out` is a CSV of the
        predictions alone, in the log's own units. Name the mechanisms that the twin has. `bands`
        adds 90% bands, and the share of the frames that lie within them."""
        flags = {"out": out, "mechanism": mechanisms, "bands": bands, "force": force}
        return _text(self._run("replay", [twin, *logs], **flags, **_checked(reading)))

    def probe(
        self,
        out: str,
        twin: str | None = None,
        seconds: float = 30.0,
        mechanisms: Mechanisms = (),
        robot: Robot = None,
        calibration: str | None = None,
        force: bool = False,
    ) -> str:
        """Design the motion that the user should record next, as a .csv file with a preview.
        Nothing is sent to an arm."""
        flags = {"out": out, "seconds": seconds, "mechanism": mechanisms, "robot": robot}
        twins = [twin] if twin else []
        return _text(self._run("probe", twins, **flags, calibration=calibration, force=force))

    def _run(self, verb: str, paths: Sequence[str], **flags: Any) -> dict[str, Any]:
        sandbox, words = self._sandbox, ["--json"]
        for name, given in flags.items():
            flag = f"--{name.replace('_', '-')}"
            for value in given if isinstance(given, list | tuple) else [given]:
                if isinstance(value, bool | None):
                    words += [flag] * bool(value)
                else:
                    words.append(
                        f"{flag}={sandbox.inside(str(value)) if name in _PATHS else value}"
                    )
        words += ["--", *map(sandbox.inside, paths)]
        try:
            child = sandbox.start("truetwin", verb, *words)
        except (OSError, ValueError) as error:
            raise AssistantError(f"These arguments cannot be passed on: {error}.") from error
        with child.deadline(seconds := sandbox.containment.timeout_s):
            printed = child.output.read(16 * storage.MIB).decode(errors="replace")
            code, said = child.end(5.0)
        if child.expired:
            raise AssistantError(
                f"{verb} ran past the time limit of {seconds:g} s. Use fewer episodes, or look for"
                " an endless loop in your mechanism."
            )
        if code:
            crash = f"{verb} crashed with code {code}.\n{said}"
            raise AssistantError(_in_arguments(said) if code == 2 else crash)
        try:  # A mechanism's own prints may come before the object, which begins on a new line.
            result = dict(json.loads("{\n" + f"\n{printed}".rpartition("\n{\n")[2]))
        except (ValueError, RecursionError) as error:
            raise AssistantError(f"{verb} ended without a result.\n{said}") from error
        warnings = [line for line in said.splitlines() if not line.startswith("Compiling")]
        return {"warnings": warnings} | result if warnings else result


def _in_arguments(message: str) -> str:
    """Name a tool's arguments where a command names its flags."""

    def argument(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"reading.{name}" if name in _READING else name + "s" * (name == "mechanism")

    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)", argument, message)


def _checked(reading: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if odd := set(reading or ()) - _READING:
        raise AssistantError(f"reading has no {min(odd)!r}. It has: {', '.join(sorted(_READING))}.")
    return reading or {}


def _text(result: Mapping[str, Any]) -> str:
    """Write JSON with four significant digits, since the rest would only cost tokens."""
    return json.dumps(
        json.loads(json.dumps(result), parse_float=lambda n: float(f"{float(n):.4g}")),
        ensure_ascii=False,
    )
