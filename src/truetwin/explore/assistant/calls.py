"""Skill calls as text, such as Wait(30, expect="full(jug)"). Nothing in them is run."""

import ast
from collections.abc import Iterable
from dataclasses import MISSING, fields
from typing import Any

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.skills import SKILLS, Set, Skill, Wait

_MOST_CHARACTERS = 2000


def parse_plan(calls: Iterable[str]) -> list[Skill]:
    """Read one call a line. Blank lines and comments are skipped."""
    lines = (line.strip().rstrip(",") for call in calls for line in call.splitlines())
    plan = [_parse(line) for line in lines if line and not line.startswith("#")]
    if not plan:
        raise WorkbenchError("The plan is empty.")
    return plan


def signatures(scene: Scene) -> list[str]:
    """Describe each skill that works in a scene."""
    usable = [own for own in SKILLS.values() if scene.has_arm or own in (Wait, Set)]
    if not (settable := [*scene.actuators, *scene.inputs]):
        usable.remove(Set)
    return [
        f"{_signature(own)}: {own.__doc__}" + f" One of: {', '.join(settable)}." * (own is Set)
        for own in usable
    ]


def _parse(line: str) -> Skill:
    try:
        call = ast.parse(line, mode="eval").body if len(line) <= _MOST_CHARACTERS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise WorkbenchError(f'{line[:100]!r} is not one call, such as Pick("cup") or Wait(10).')
    if (kind := SKILLS.get(call.func.id)) is None:
        raise WorkbenchError(f"There is no skill {call.func.id}. There are: {', '.join(SKILLS)}.")
    try:
        skill = kind(
            *map(_value, call.args), **{k.arg or "": _value(k.value) for k in call.keywords}
        )
        if all(isinstance(own, str) for own in skill.expect):
            return skill
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise WorkbenchError(
        f"{line} does not match {_signature(kind)}. Write plain numbers and names, and"
        ' expectations as expect="full(cup)".'
    )


def _value(node: ast.expr) -> Any:
    """A name needs no quotes, so that a skill's own `str` can be read back."""
    if isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node)
    return ast.literal_eval(node)


def _signature(kind: type[Skill]) -> str:
    parts = (
        own.name if own.default is MISSING else f"{own.name}={own.default}"
        for own in fields(kind)[1:]
    )
    return f"{kind.__name__}({', '.join(parts)})"
