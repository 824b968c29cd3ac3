"""The kinds of policy that a task takes: LeRobot's, truetwin's, a file's, and a function."""

import os
import random
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from truetwin.core import user_code
from truetwin.errors import GradeError
from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.tasks.policies.checkpoint import CONFIG, Checkpoint, fetch_checkpoint, find_checkpoint
from truetwin.tasks.policies.expectations import Expectations
from truetwin.tasks.policies.policy import MANIFEST, Policy, load_policy

PolicyLike = str | os.PathLike[str] | Policy | Callable[[Mapping[str, Any]], Any]

_HUB_NAME = r"(hf://)?\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?"


class Actor(Protocol):
    """A policy that is ready to run."""

    def reset(self, seed: int) -> None:
        """Begin an episode."""

    @property
    def step(self) -> Callable[[Mapping[str, Any]], Any]:
        """The function from an observation to an action."""


@dataclass(frozen=True, eq=False)
class Entrant:
    """A policy that each worker loads for itself. Of a function, no `expectations` are known."""

    name: str
    load: Callable[[], Actor]
    expectations: Expectations | None = None
    file: str = ""  # of a user's code
    most_workers: int | None = None  # unless more are asked for
    local: bool = False  # It must stay in this process.


def open_entrant(policy: PolicyLike, schema: Schema) -> Entrant:
    """Tell a policy's kind, and load it once to see that it can be."""
    if isinstance(policy, Policy):
        return _own("policy", policy)
    if callable(policy):
        name = getattr(policy, "__name__", type(policy).__name__)
        return Entrant(name, partial(_Function, policy, getattr(policy, "reset", None)), local=True)
    if not isinstance(policy, str | os.PathLike):
        raise GradeError(
            f"A policy is a path, a Hub name or a function, not {type(policy).__name__}."
        )
    name = os.fspath(policy)
    path = Path(name).expanduser().absolute()
    if path.is_file() and (
        path.name in (CONFIG, MANIFEST) or path.suffix in (".safetensors", ".npz")
    ):
        path = path.parent
    if path.is_file():
        load = partial(_of_file, user_code.read(path, GradeError), path)
        load()
        return Entrant(name, load, file=str(path))
    if (path / MANIFEST).is_file():
        return _own(name, load_policy(path))
    if path.is_dir():
        if (folder := find_checkpoint(path)) is None:
            raise GradeError(
                f"{name} is no policy. A LeRobot checkpoint has {CONFIG}, and what `imitate arm`"
                f" writes has {MANIFEST}."
            )
    elif re.fullmatch(_HUB_NAME, name) and path.suffix != ".py" and not path.parent.is_dir():
        folder = fetch_checkpoint(name)
    else:
        raise GradeError(
            f"There is no policy at {name}. For one on the Hub, write hf://owner/name."
        )
    checkpoint = (new := partial(Checkpoint, folder, schema.task, schema.robot_type))()
    # Each copy of torch takes half a gigabyte.
    return Entrant(name, new, checkpoint.expectations, most_workers=1 if checkpoint.is_heavy else 4)


def _own(name: str, policy: Policy) -> Entrant:
    return Entrant(
        name, partial(_Function, policy.step, policy.reset), Expectations.of(policy.description)
    )


def _of_file(code: str, file: Path) -> Actor:
    if str(file.parent) not in sys.path:  # so that it can import the files beside it
        sys.path.append(str(file.parent))
    with user_code.blaming(file, GradeError):
        module = user_code.run(code, file)
    if not callable(function := getattr(module, "policy", None)):
        raise GradeError(f"{file} has no function policy(observation), which returns an action.")
    return _Function(function, getattr(module, "reset", None))


@dataclass(frozen=True)
class _Function:
    step: Callable[[Mapping[str, Any]], Any]
    forget: Callable[[], object] | None

    def reset(self, seed: int) -> None:
        # A user's code that draws at random then gives the same episode on any worker.
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if self.forget:
            self.forget()
