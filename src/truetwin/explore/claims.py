"""Expectations in words, and how learned predicates hold over recordings."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.task import Claim, Predicate

_CLAIM = re.compile(r"\s*(not\s+)?(\w+)\s*\(([^()]*)\)\s*")


@dataclass(frozen=True)
class Holding:
    """When a claim holds in one recording, as replayed by the model."""

    recording: str
    claim: str
    at_first: bool
    changes: tuple[int, ...]  # the steps at which it flips


def parse_claim(text: str, known: Mapping[str, Predicate], scene: Scene) -> tuple[Claim, bool]:
    """Read "full(jug)" or "not full(jug)". Return the claim, and whether it should hold."""
    if not (found := _CLAIM.fullmatch(text)):
        raise WorkbenchError(
            f'An expectation is like "full(jug)" or "not full(jug)", not {text!r}.'
        )
    if found[2] not in known:
        raise WorkbenchError(
            f"There is no predicate {found[2]}. Known: {', '.join(known) or 'none'}."
        )
    claim = known[found[2]](*found[3].replace(",", " ").split())
    for name, kind in zip(claim.things, claim.predicate.kinds, strict=True):
        if name not in scene.things or scene.things[name].kind != kind:
            names = ", ".join(k for k, own in scene.things.items() if own.kind == kind)
            raise WorkbenchError(
                f"In {text!r}, {name} is not a {kind} of this scene. It has: {names or 'none'}."
            )
    return claim, not found[1]


def groundings(predicates: Iterable[Predicate], scene: Scene) -> list[Claim]:
    """Return each predicate about all things that it can be about."""

    def of_kind(kind: str) -> list[str]:
        return [name for name, thing in scene.things.items() if thing.kind == kind]

    return [
        own(*names)
        for own in predicates
        for names in itertools.product(*map(of_kind, own.kinds))
        if len(set(names)) == len(names)
    ]
