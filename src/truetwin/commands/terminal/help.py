"""Help pages: commands by what the user wants to do, and flags by what they are for."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar

from typer.core import TyperCommand, TyperGroup


class Heading(Enum):
    """Where `truetwin --help` lists a verb. Its `LISTED` is a heading, and its place under it."""

    MAKE_A_TWIN = "Make a twin from logs"
    PREDICT = "Predict what the arm will do"
    CONTROL = "Control it"
    MAKE_DATA = "Make data and train a policy"
    DISCOVER = "Discover unknown physics"


class Command(TyperCommand):
    """A flag's `rich_help_panel` is its heading. Python's type names are left out."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = (own for own in self.params if own.required or _is_argument(own))
        return [*map(_spelled, needed), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for own in self.params:
            heading = getattr(own, "rich_help_panel", None) or "Options"
            rows = sections.setdefault("Arguments" if _is_argument(own) else heading, [])
            rows.append((_spelled(own), _explained(own)))
        _write(sections, formatter)


class CommandGroup(TyperGroup):
    """Each command is listed with its whole first sentence."""

    headings: ClassVar[Mapping[str, Sequence[str]]] = {}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        summaries = {
            name: " ".join((own.help or "").split()).partition(". ")[0].rstrip(".") + "."
            for name, own in self.commands.items()
        }
        headings = self.headings or {"Commands": list(summaries)}
        width = max(map(len, summaries))
        _write(
            {
                heading: [(name.ljust(width), summaries[name]) for name in names]
                for heading, names in headings.items()
            },
            formatter,
        )


def _write(sections: Mapping[str, Sequence[tuple[str, str]]], formatter: Any) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _spelled(parameter: Any) -> str:
    if _is_argument(parameter):
        return str(parameter.metavar)
    names = " / ".join((*parameter.opts, *parameter.secondary_opts))
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def _explained(parameter: Any) -> str:
    default = parameter.default
    if parameter.required or default in (None, "") or isinstance(default, bool):
        return str(parameter.help)
    return (
        f"{parameter.help} By default, {f'{default:g}' if isinstance(default, float) else default}."
    )
