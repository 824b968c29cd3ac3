"""A task as YAML that a person edits. Any value may carry its origin: `{assumed: 0.8}`."""

import itertools
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from truetwin.core import storage
from truetwin.core.text import decode
from truetwin.errors import TaskError
from truetwin.tasks import task as schema
from truetwin.tasks.scene.scenery import shape_of
from truetwin.tasks.task import FORMAT, MOST_BELOW_TABLE_M, TaskSpec

ORIGINS = ("inferred", "assumed", "measured")

_MAX_BYTES = 16 * storage.MIB  # thousands of demonstrations
_MOST_VALUES = 2_000_000  # Aliases can make a small file huge.
_HEAD = """\
Edit what you know better: `expand` takes every value as it stands here. {inferred: ...} comes from
the logs, and {assumed: ...} is a guess that they say nothing about. Write your own values bare, or
as {measured: ...}. Positions are in the model's frame."""
_COMMENTS = {
    "zeros_rad": "Added to the twin's zeros. Without video, they only make the table flat.",
    "gripper_turn_deg": "How the real gripper is bolted on, from where the model has it.",
    "objects": "The shape may be box, cylinder, ring, bin, bowl, or mjcf with a file and a body."
    " The hollow ones need wall_m. mass_kg replaces the density and the least mass."
    " A part with a joint swings or slides; its travel is in radians or metres.",
    "receptacles": "What objects stand on or in: a box, cylinder, bin or bowl.",
    "obstacles": "By name, each with a shape, position_m and yaw_deg.",
    "layouts": "How far objects and targets move, either way. Or list layouts, such as"
    " {id: left, object_xyyaw: [0, 0.02, 0.1]}, in metres and radians; each runs with each recipe.",
    "recipes": "How the free phases vary: by a share of each joint's range, in space, or in time.",
    "planning": "Limits are in radians or metres, and seconds. They are what the logs and the twin"
    " suggest, not a rating of the arm.",
    "acceptance": "An episode must meet all of these in simulation.",
    "allowed_contacts": "Such as {between: [fingers, support], phases: [close], depth_m: 0.001}.",
    "cameras": "Rendered only if --cameras names them. The mount is world or gripper.",
    "looks": "The backgrounds, colours and light of the logs' video.",
    "demonstrations": "Each of the frames is where that phase begins in the log. A move without a"
    " skill is a place.",
}


def dump_task(task: TaskSpec, origins: Mapping[str, str]) -> str:
    """Return the file's text. `origins` marks values by their place, or else by their key."""
    sections = ["# Written by truetwin annotate.\n", _comment(_HEAD)]
    for key, value in task.model_dump(mode="json").items():
        plain = _without_defaults(value) if key in ("recipes", "demonstrations") else value
        # The regions are choices, though their keys are those of inferred positions.
        marked = _marked({key: _without_blanks(plain)}, {} if key == "layouts" else origins, "")
        text = yaml.dump(marked, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        if key == "instruction":  # In quotes, an edit may hold a # or a colon.
            text = f"{key}: " + yaml.safe_dump(value, default_style='"', allow_unicode=True)
        sections.append(f"\n{_comment(_COMMENTS[key])}{text}" if key in _COMMENTS else text)
    return "".join(sections)


def is_task(path: Path) -> bool:
    """Tell a task's file from a twin, where a command takes either."""
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def load_task(file: Path) -> tuple[TaskSpec, dict[str, str]]:
    """Return the task, and the origin of each marked value by its place."""
    if file.is_dir():
        raise TaskError(f"{file} is a folder. Pass the task file that `annotate` wrote.")
    origins: dict[str, str] = {}
    try:
        content = _Unmarker(origins).plain(yaml.load(_text(file), _Loader), "")
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "it is not text"
        raise TaskError(f"{file} is not valid YAML{place}: {cause}.") from error
    except (RecursionError, OverflowError, ValueError) as error:
        raise TaskError(f"{file} is too large or too deeply nested to be a task.") from error
    try:
        task = TaskSpec.model_validate(FORMAT.upgraded(content, file))
    except ValidationError as error:
        raise TaskError(f"{file}: {storage.explain(error, TaskSpec)}") from error
    return _raised_to_table(_seated(task, origins), origins, file), origins


def _seated(task: TaskSpec, origins: Mapping[str, str]) -> TaskSpec:
    """Let an inferred support follow its receptacle, whose shape the user may have changed."""
    content = task.model_dump()
    for k, shown in enumerate(content["demonstrations"]):
        for (m, move), key in itertools.product(enumerate(shown["moves"]), ("pick", "place")):
            origin = origins.get(f"demonstrations.{k}.moves.{m}.{key}.support_height_m")
            if shown["use"] and origin == "inferred" and (under := move[key].get("receptacle")):
                seat_m = shape_of(task.receptacles[under["name"]], {}).seat_m
                move[key]["support_height_m"] = round(shown["table_height_m"] + seat_m, 6)
    return TaskSpec.model_validate(content)


def _raised_to_table(task: TaskSpec, origins: Mapping[str, str], file: Path) -> TaskSpec:
    """Raise inferred supports to a table that the user has set. An inferred table gives way."""
    content = task.model_dump()
    for k, demonstration in enumerate(content["demonstrations"]):
        table_m = demonstration["table_height_m"]
        if (
            not demonstration["use"]
            or origins.get(f"demonstrations.{k}.table_height_m") == "inferred"
        ):
            continue
        for (m, move), key in itertools.product(
            enumerate(demonstration["moves"]), ("pick", "place")
        ):
            place = f"demonstrations.{k}.moves.{m}.{key}.support_height_m"
            below_m = table_m - move[key]["support_height_m"]
            if below_m > (MOST_BELOW_TABLE_M if origins.get(place) == "inferred" else 0):
                raise TaskError(
                    f"{file}: {place} is {1000 * below_m:.1f} mm under table_height_m. Correct one"
                    " of them; heights are in metres, from the arm's base."
                )
            move[key]["support_height_m"] = max(move[key]["support_height_m"], table_m)
    return TaskSpec.model_validate(content)


def _text(file: Path) -> str:
    text = decode(storage.read_bytes(file, _MAX_BYTES, TaskError))
    return text.rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Refuse a key that is given twice, where YAML would silently take the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    cause = f"{key.value[:60]} is given twice"
                    raise yaml.MarkedYAMLError(problem=cause, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Unmarker:
    def __init__(self, origins: dict[str, str]) -> None:
        self._origins, self._values = origins, 0

    def plain(self, value: Any, place: str) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise OverflowError
        if isinstance(value, dict) and len(value) == 1 and (mark := next(iter(value))) in ORIGINS:
            self._origins[place[1:]] = mark
            return self.plain(value[mark], place)
        if isinstance(value, dict):
            # A key left empty, as after deleting its last entry, has its default.
            return {k: self.plain(v, f"{place}.{k}") for k, v in value.items() if v is not None}
        if isinstance(value, bool) and not place.endswith((".use", ".supports", ".tidy")):
            # YAML reads yes and no as booleans, which would pass for 1 and 0.
            return str(value).lower()
        if isinstance(value, list):
            return [self.plain(item, f"{place}.{k}") for k, item in enumerate(value)]
        return value


class _Inline(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, _Inline):
            return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=True)
        if isinstance(data, list) and not any(isinstance(v, dict) or " " in str(v) for v in data):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        return super().represent_data(data)


def _marked(value: Any, origins: Mapping[str, str], place: str) -> Any:
    if isinstance(value, list):
        return [_marked(item, origins, f"{place}{k}.") for k, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    marked = {}
    for key, item in value.items():
        # Within these, a key is a name that the user chose.
        by_key = (
            None
            if place in ("objects.", "receptacles.", "obstacles.", "cameras.")
            else origins.get(key)
        )
        origin = origins.get(place + key, by_key) if item is not None else None
        marked[key] = (
            _Inline({origin: item}) if origin else _marked(item, origins, f"{place}{key}.")
        )
    return _Inline(marked) if "id" in marked else marked


def _without_defaults(value: list[dict[str, Any]]) -> list[dict[str, Any]]:
    usual: dict[str, Any] = schema.Recipe(id="").model_dump() | {
        "flags": [],
        "notes": [],
        "table_height_m": None,
    }
    return [{k: v for k, v in entry.items() if usual.get(k, ...) != v} for entry in value]


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {
            k: v
            for k, v in value.items()
            if v is not None or k not in ("file", "body", "onto", "length_m")
        }
        return {k: _without_blanks(v) for k, v in kept.items()}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"
