"""What a language model is told."""

from importlib import resources
from typing import Literal

INSTRUCTIONS = (
    "truetwin finds the physics that a simulator lacks. To play a simulated tabletop, call"
    ' manual("world") and then observe, or start_world if none is open. To explain a real arm\'s'
    ' logs, call manual("arm"). Paths are within the workspace.'
)


def manual(topic: Literal["world", "arm"]) -> str:
    """Read this first. "world" explains how to play a tabletop and write a model of it. "arm"
    explains how to find and write a mechanism for a real arm's logs."""
    return resources.files(__package__).joinpath(f"{topic}.md").read_text(encoding="utf-8")
