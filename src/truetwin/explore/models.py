"""A residual model and its predicates, from a file or from classes. A file's code is run."""

import ast
import difflib
import inspect
import os
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from truetwin.core import storage, user_code
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Predicate

Source = type[Simulator] | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """One version of a residual model."""

    physics: type[Simulator]
    text: str
    file: Path | None = None
    predicates: Mapping[str, Predicate] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """Identifies the version."""
        return storage.digest(self.text.encode())[:16]

    def has_changed(self) -> bool:
        """Tell whether its file has been edited."""
        return self.file is not None and user_code.read(self.file, WorkbenchError) != self.text


def load_model(source: Source | ResidualModel) -> ResidualModel:
    """Take a subclass of `Simulator`, or a file that defines one."""
    if isinstance(source, ResidualModel):
        return source
    if isinstance(source, type) and issubclass(source, Simulator):
        return ResidualModel(_spelled_right(source), _described(source))
    if not isinstance(source, str | os.PathLike):
        raise WorkbenchError(f"A model is a subclass of Simulator, or a file, not {source!r}.")
    file = Path(source)
    text, module = user_code.load(file, WorkbenchError)
    members = vars(module)
    classes = [
        own
        for own in members.values()
        if isinstance(own, type)
        and issubclass(own, Simulator)
        and own.__module__ == members["__name__"]
    ]
    leaves = [own for own in classes if not any(own in other.__mro__[1:] for other in classes)]
    if len(leaves) != 1:
        raise WorkbenchError(f"{file} must define one subclass of Simulator, not {len(leaves)}.")
    return ResidualModel(_spelled_right(leaves[0]), text, file, _predicates(members))


def load_predicates(path: str | os.PathLike[str]) -> dict[str, Predicate]:
    """Run a file, and return the predicates that it defines."""
    if not (found := _predicates(vars(user_code.load(Path(path), WorkbenchError)[1]))):
        raise WorkbenchError(f"{path} defines no function with @predicate(...).")
    return found


def _spelled_right(physics: type[Simulator]) -> type[Simulator]:
    """Refuse a misspelt hook, which would never be called."""
    for hook in ("setup", "mechanisms"):
        if getattr(physics, hook) is getattr(Simulator, hook):
            own = [
                n for n in set(dir(physics)) - set(dir(Simulator)) if callable(getattr(physics, n))
            ]
            if near := difflib.get_close_matches(hook, own, cutoff=0.8):
                raise WorkbenchError(f"{physics.__name__} has a method {near[0]}. Name it {hook}.")
    return physics


def _predicates(members: Mapping[str, Any]) -> dict[str, Predicate]:
    return {own.name: own for own in members.values() if isinstance(own, Predicate)}


def _described(physics: type[Simulator]) -> str:
    """Write a class and its parents as a file that loads, with the values that `given` fixed."""
    imports, parts, defined = set[str](), [], set[str]()
    for own in physics.__mro__[: physics.__mro__.index(Simulator)][::-1]:
        members = {k: v for k, v in vars(own).items() if not k.startswith("__")}
        if own.__name__ in defined and all(isinstance(v, Real) for v in members.values()):
            values = "".join(f'    "{k}": {float(v)!r},\n' for k, v in members.items())
            parts.append(f"{own.__name__} = {own.__name__}.given({{\n{values}}})\n")
            continue
        defined.add(own.__name__)
        try:
            parts.append(source := textwrap.dedent(inspect.getsource(own)))
        except (OSError, TypeError):  # It was typed at a prompt, so only its identity tells.
            parts.append(f"# {own.__name__}, whose source is not known ({id(own):x})\n")
            continue
        used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
        known = vars(sys.modules[own.__module__])
        imports |= {_import_of(n, known[n], own.__module__) for n in used & set(known) - defined}
    if not parts:
        imports.add(_import_of("Simulator", Simulator, ""))
        parts.append('class Base(Simulator):\n    """Rigid bodies only."""\n')
    return "\n\n".join(["".join(sorted(imports)), *parts])


def _import_of(name: str, value: object, module: str) -> str:
    if isinstance(value, ModuleType):
        return f"import {value.__name__}{f' as {name}' * (name != value.__name__)}\n"
    public = getattr(sys.modules[__package__], name, None) is value
    return f"from {__package__ if public else module} import {name}\n"
