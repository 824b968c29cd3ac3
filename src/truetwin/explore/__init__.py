"""Residual world models: write what the engine lacks, fit it, rehearse plans, and act."""

from truetwin.explore.workbench import Workbench
from truetwin.lab.body import Body
from truetwin.lab.scene import Grip, Scene, Thing
from truetwin.lab.simulator import Simulator, unknown
from truetwin.lab.skills import MoveTo, Pick, Place, Push, Set, Wait
from truetwin.lab.task import Between, Count, OneOf, Sketch, Task, predicate
from truetwin.lab.trace import Trace, read_trace
from truetwin.lab.world import Stage, World

__all__ = [
    "Between",
    "Body",
    "Count",
    "Grip",
    "MoveTo",
    "OneOf",
    "Pick",
    "Place",
    "Push",
    "Scene",
    "Set",
    "Simulator",
    "Sketch",
    "Stage",
    "Task",
    "Thing",
    "Trace",
    "Wait",
    "Workbench",
    "World",
    "predicate",
    "read_trace",
    "unknown",
]
