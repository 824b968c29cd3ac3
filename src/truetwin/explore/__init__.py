"""Residual world models: write what the engine lacks, fit it, rehearse plans, and act."""

from truetwin.explore.lab.body import Body
from truetwin.explore.lab.scene import Grip, Scene, Thing
from truetwin.explore.lab.simulator import Simulator, unknown
from truetwin.explore.lab.skills import MoveTo, Pick, Place, Push, Set, Wait
from truetwin.explore.lab.task import Between, Count, OneOf, Sketch, Task, predicate
from truetwin.explore.lab.trace import Trace, read_trace
from truetwin.explore.lab.world import Stage, World
from truetwin.explore.workbench import Workbench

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
