"""What every command does between its flags and its printing: call one public function."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer

import truetwin
from truetwin.commands.terminal import flags
from truetwin.commands.terminal.printing import print_json, printable, progress_bar
from truetwin.errors import UnsafeMotionError


class FunctionCall:
    """Calls a public function with the flags that are named like its parameters."""

    def __init__(self, function: str, verdict: str | None, given: dict[str, Any]) -> None:
        self._function, self._verdict, self._given = function, verdict, given
        self._result: Any = None

    @property
    def wants_json(self) -> bool:
        """Whether `--json` was given."""
        return bool(self._given["json"])

    def __call__(self, **instead: Any) -> Any:
        """Return the result, for printing as text. With `--json`, print it and exit."""
        result = self.run(**instead)
        if self.wants_json:
            print_json(result.to_dict())
            self.exit()
        return result

    def run(self, **instead: Any) -> Any:
        """Return the result unprinted, for a command that goes on after it has printed."""
        function = getattr(truetwin, self._function)
        takes = inspect.signature(function).parameters
        given = {name: value for name, value in self._given.items() if value is not None}
        if "options" in takes:
            log_flags = {name: given[name] for name in flags.LOG_FLAGS if name in given}
            given["options"] = truetwin.LogOptions(**log_flags)
        arguments = {name: given[name] for name in takes if name in given} | instead
        try:
            if "progress" in takes:
                with progress_bar() as progress:
                    self._result = function(**arguments, progress=progress)
            else:
                self._result = function(**arguments)
        except UnsafeMotionError as error:  # a verdict, and not bad input
            if self.wants_json:
                print_json({"out": None, "hazard": error.hazard})
            print(f"Refused: {printable(str(error))}", file=sys.stderr)
            raise typer.Exit(1) from error
        return self._result

    def exit(self) -> NoReturn:
        """Exit with 1 if the verdict is no, and otherwise with 0."""
        raise typer.Exit(1 if self._verdict and not getattr(self._result, self._verdict) else 0)


def calls(
    function: str, verdict: str | None = None, reads_logs: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a command of a function that takes a `FunctionCall` and flags, and prints the result.

    `function` is a name in `truetwin`, and `verdict` the attribute of its result that decides the
    exit code. The command gains `--json` and, if it `reads_logs`, the flags of `LogOptions`.
    """

    def decorate(printer: Callable[..., None]) -> Callable[..., None]:
        declared = list(inspect.signature(printer).parameters.values())[1:]

        @functools.wraps(printer)
        def command(**given: Any) -> None:
            call = FunctionCall(function, verdict, given)
            printer(call, **{flag.name: given[flag.name] for flag in declared})
            call.exit()

        every = [*declared, _flag("json", flags.Json, False)]
        if reads_logs:
            every += [_log_flag(name, *parts) for name, parts in flags.LOG_FLAGS.items()]
        vars(command)["__signature__"] = inspect.Signature(every)
        command.__annotations__ = {flag.name: flag.annotation for flag in every}
        return command

    return decorate


def _log_flag(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    spelled = f"--{name.replace('_', '-')}"
    option = typer.Option(spelled, metavar=metavar, help=text, rich_help_panel="Reading the logs")
    return _flag(name, Annotated[kind | None, option], None)


def _flag(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
