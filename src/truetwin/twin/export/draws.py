"""Samples of a twin as a table of the values that exports have, and a module that applies one."""

import csv
import io
from dataclasses import replace
from importlib import resources
from string import Template

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.export.native import native_joints, usual_speeds
from truetwin.twin.twin import Twin

COUNT = 256

_MOST_WIDENING = 3.0  # An export that errs more than this is no longer one arm among the draws.
# By column: the twin's parameter. Exports are refitted, so they take a sample's change of it.
_FACTORS = {
    "gain": "servo.gain",
    "damping": "damping.coefficient",
    "derivative_gain": "damping.coefficient",
    "armature": "armature.inertia",
    "friction": "dry_friction.threshold",
    "torque_limit": "torque_limit.limit",
}
_SHIFTS = {"delay_s": "delay.time", "offset": "zero_offset.angle"}


def native_draws(twin: Twin) -> dict[str, Floats]:
    """Return (draws,) by names such as "elbow_flex.gain". They also span what the export loses."""
    assert twin.uncertainty is not None
    miss = twin.uncertainty.miss
    if scores := twin.validation:
        errors = [
            (scores.exported.joints[j].mae, scores.after.joints[j].mae) for j in twin.joint_names
        ]
        miss = miss * np.clip([lossy / max(own, 1e-12) for lossy, own in errors], 1, _MOST_WIDENING)
    widened = replace(twin, uncertainty=replace(twin.uncertainty, miss=miss))
    samples, best, table = widened.samples(COUNT), twin.parameters, {}
    for joint in native_joints(twin):
        for column, key in _FACTORS.items():
            name = f"{joint.name}.{key}"
            factor = samples[name] / best[name] if best.get(name) else np.ones(COUNT)
            table[f"{joint.name}.{column}"] = getattr(joint, column) * factor
        for column, key in _SHIFTS.items():
            name = f"{joint.name}.{key}"
            shifted = getattr(joint, column) + samples[name] - best.get(name, 0.0)
            table[f"{joint.name}.{column}"] = (
                np.maximum(shifted, 0) if column == "delay_s" else shifted
            )
    return table


def draws_files(twin: Twin) -> dict[str, bytes]:
    """Return the table and the module, or nothing for a twin without a belief."""
    if twin.uncertainty is None:
        return {}
    table, text = native_draws(twin), io.StringIO()
    rows = ([f"{value:.6g}" for value in row] for row in zip(*table.values(), strict=True))
    csv.writer(text, lineterminator="\n").writerows(
        [["draw", *table], *([k, *row] for k, row in enumerate(rows))]
    )
    module = resources.files(__package__).joinpath("draws.py.txt").read_text("utf-8")
    code = Template(module).substitute(
        joints=repr(list(twin.joint_names)), speeds=[round(own, 3) for own in usual_speeds(twin)]
    )
    return {"draws.csv": text.getvalue().encode(), "draws.py": code.encode()}
