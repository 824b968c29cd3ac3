"""Functions as tools: a name, a description and a schema, for MCP and for our own loop alike."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from truetwin.errors import OutputError, TruetwinError

_MOST_CHARACTERS = 24_000


@dataclass(frozen=True)
class Reply:
    """What a tool gives back."""

    text: str
    png: bytes | None = None
    failed: bool = False


class Tool:
    """Its description is the function's docstring."""

    def __init__(self, function: Callable[..., str | Reply]) -> None:
        self.function, self.name = function, function.__name__
        self.description = " ".join((function.__doc__ or "").split())
        fields: dict[str, Any] = {
            name: (own.annotation, ... if own.default is own.empty else own.default)
            for name, own in inspect.signature(function).parameters.items()
        }
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        self.arguments: type[BaseModel] = create_model(self.name, __config__=config, **fields)
        self.schema = self.arguments.model_json_schema()


class Toolbox:
    """A bad call gets a reply that says so. Only a journal that cannot be written is raised."""

    def __init__(self, functions: Iterable[Callable[..., str | Reply]]) -> None:
        self.tools = {own.name: own for own in map(Tool, functions)}

    def call(self, name: str, arguments: Mapping[str, Any] | str | None) -> Reply:
        """Run a tool. Arguments may be JSON text."""
        if (tool := self.tools.get(name)) is None:
            return _failure(f"There is no tool {name!r}. There are: {', '.join(self.tools)}.")
        try:
            if isinstance(arguments, str):
                given = tool.arguments.model_validate_json(arguments.strip() or "{}")
            else:
                given = tool.arguments.model_validate(arguments or {})
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, own['loc'])) or 'arguments'}: {own['msg']}"
                for own in error.errors()[:5]
            )
            wanted = ", ".join(tool.arguments.model_fields) or "no arguments"
            return _failure(f"Nothing was done. {faults}. {name} takes {wanted}.")
        try:
            reply = tool.function(**dict(given))
        except OutputError:
            raise
        except TruetwinError as error:
            return _failure(str(error))
        return reply if isinstance(reply, Reply) else Reply(_sendable(reply))


def _failure(text: str) -> Reply:
    return Reply(_sendable(text), failed=True)


def _sendable(text: str) -> str:
    """Cut a long text short, and escape the lone surrogates that JSON writers refuse."""
    if (excess := len(text) - _MOST_CHARACTERS) > 0:
        text = f"{text[:_MOST_CHARACTERS]}\n[{excess:,} characters left out]"
    return text.encode(errors="backslashreplace").decode()
