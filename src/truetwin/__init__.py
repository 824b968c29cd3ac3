"""A simulator that behaves like your robot arm, made from the logs you already have."""

import importlib
from typing import TYPE_CHECKING, Any

from truetwin.errors import TruetwinError

if TYPE_CHECKING:
    from truetwin.assistant.options import Containment, LanguageModel
    from truetwin.forecast import Forecaster, Trajectory, read_trajectories
    from truetwin.imitation.policy import Policy, load_policy
    from truetwin.logs.recording import Episode, Recording
    from truetwin.twin.compensation.stream import Compensator
    from truetwin.twin.environment import TwinEnv
    from truetwin.twin.store import load_twin
    from truetwin.twin.twin import Twin
    from truetwin.workflows.annotate import annotate
    from truetwin.workflows.assist import serve_mcp
    from truetwin.workflows.compare import compare
    from truetwin.workflows.compensate import compensate
    from truetwin.workflows.courier import demonstrate_courier, imitate_courier
    from truetwin.workflows.demo import demo
    from truetwin.workflows.expand import expand
    from truetwin.workflows.export import export
    from truetwin.workflows.fit import fit
    from truetwin.workflows.forecast import forecast_tables
    from truetwin.workflows.grade import grade
    from truetwin.workflows.imitate_arm import imitate_arm
    from truetwin.workflows.inspect import inspect
    from truetwin.workflows.logs import LogOptions, read_logs
    from truetwin.workflows.pickplace import demonstrate_pick_place
    from truetwin.workflows.play import play
    from truetwin.workflows.probe import probe
    from truetwin.workflows.replay import replay
    from truetwin.workflows.score import score
    from truetwin.workflows.solve import open_world, solve
    from truetwin.workflows.verify import verify
    from truetwin.worlds.courier.environment import CourierEnv
    from truetwin.worlds.pickup.environment import PickupEnv

__version__ = "0.1.0"

__all__ = [
    "Compensator",
    "Containment",
    "CourierEnv",
    "Episode",
    "Forecaster",
    "LanguageModel",
    "LogOptions",
    "PickupEnv",
    "Policy",
    "Recording",
    "Trajectory",
    "TruetwinError",
    "Twin",
    "TwinEnv",
    "annotate",
    "compare",
    "compensate",
    "demo",
    "demonstrate_courier",
    "demonstrate_pick_place",
    "expand",
    "export",
    "fit",
    "forecast_tables",
    "grade",
    "imitate_arm",
    "imitate_courier",
    "inspect",
    "load_policy",
    "load_twin",
    "open_world",
    "play",
    "probe",
    "read_logs",
    "read_trajectories",
    "replay",
    "score",
    "serve_mcp",
    "solve",
    "verify",
]

# Loaded on first use, so that the command starts without MuJoCo and Numba. The other names are
# verbs, each in its own module of `workflows`.
_HOMES = {
    "Episode": "logs.recording",
    "Recording": "logs.recording",
    "Twin": "twin.twin",
    "TwinEnv": "twin.environment",
    "load_twin": "twin.store",
    "LogOptions": "workflows.logs",
    "read_logs": "workflows.logs",
    "Compensator": "twin.compensation.stream",
    "PickupEnv": "worlds.pickup.environment",
    "CourierEnv": "worlds.courier.environment",
    "demonstrate_courier": "workflows.courier",
    "imitate_courier": "workflows.courier",
    "demonstrate_pick_place": "workflows.pickplace",
    "open_world": "workflows.solve",
    "serve_mcp": "workflows.assist",
    "Containment": "assistant.options",
    "LanguageModel": "assistant.options",
    "Policy": "imitation.policy",
    "load_policy": "imitation.policy",
    "Forecaster": "forecast",
    "Trajectory": "forecast",
    "read_trajectories": "forecast",
    "forecast_tables": "workflows.forecast",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'truetwin' has no attribute {name!r}")
    return getattr(
        importlib.import_module("truetwin." + _HOMES.get(name, f"workflows.{name}")), name
    )


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
