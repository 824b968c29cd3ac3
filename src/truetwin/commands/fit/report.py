"""The report of a fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from truetwin.commands.fit.diagnosis import cost_heading, diagnose
from truetwin.commands.reports.errors import TOOL_CAVEAT, error_rows, verdict
from truetwin.commands.reports.findings import describe_stretch
from truetwin.commands.reports.page import packed, render
from truetwin.twin.export.native import left_out
from truetwin.twin.fitting.fit import Calibration
from truetwin.twin.twin import Twin

_MOST_EPISODES = 12
_MOST_POINTS = 4000  # a curve
_STRETCH_S = 2.0
_WORST_STRETCHES = 8


@dataclass(frozen=True)
class _Stretch:
    episode: int
    joint: int
    from_s: float
    to_s: float
    error: float  # RMS, in degrees or mm


def render_fit(calibration: Calibration, video: dict[str, Any] | None = None) -> str:
    """Return the page, with the cameras' section if there is `video`."""
    twin, validation = calibration.twin, calibration.validation
    units = ["mm" if slides else "°" for slides in twin.robot.slides]
    worst = _worst_stretches(calibration)
    wanted = [*(stretch.episode for stretch in worst), *range(len(calibration.held_out))]
    shown = sorted(list(dict.fromkeys(wanted))[:_MOST_EPISODES])
    scores = {validation.baseline: validation.before, "twin": validation.after}
    return render(
        "fit/report.html",
        twin=twin,
        video=video,
        validation=validation,
        verdict=verdict(validation),
        tool_caveat=TOOL_CAVEAT,
        errors=error_rows({**scores, "exported MJCF": validation.exported}),
        left_out=left_out(twin),
        parameters=_parameter_rows(twin),
        worst=worst,
        findings=diagnose(twin, calibration.costs),
        cost_heading=cost_heading(twin),
        unexplained=[describe_stretch(stretch, twin) for stretch in twin.unexplained],
        units=units,
        shown=shown,
        plots={
            "joints": twin.joint_names,
            "units": units,
            "baseline": validation.baseline,
            "episodes": {index: _curves(calibration, index) for index in shown},
        },
    )


def _display_scale(twin: Twin) -> Any:
    return np.where(twin.robot.slides, 1000.0, math.degrees(1))


def _curves(calibration: Calibration, index: int) -> dict[str, Any]:
    episode, scale = calibration.held_out[index], _display_scale(calibration.twin)
    rows = slice(None, None, math.ceil(len(episode.time_s) / _MOST_POINTS))
    curves = {
        "measured": episode.position,
        "before": calibration.before[index],
        "after": calibration.after[index],
    }
    return {
        "time": packed(episode.time_s[rows] - episode.time_s[0]),
        **{name: [packed(joint) for joint in (c[rows] * scale).T] for name, c in curves.items()},
    }


def _worst_stretches(calibration: Calibration) -> list[_Stretch]:
    """Return the worst window of each joint in each episode, worst first."""
    stretches = []
    for index, episode in enumerate(calibration.held_out):
        errors = (calibration.after[index] - episode.position) * _display_scale(calibration.twin)
        time_s = episode.time_s - episode.time_s[0]
        width = max(int(np.searchsorted(time_s, _STRETCH_S)), 1)
        running = np.cumsum(np.vstack([np.zeros_like(errors[:1]), errors**2]), axis=0)
        rms = np.sqrt(np.maximum(running[width:] - running[:-width], 0) / width)
        for joint, first in enumerate(rms.argmax(axis=0)):
            span = time_s[first], time_s[first + width - 1]
            stretches.append(_Stretch(index, joint, *span, rms[first, joint]))
    return sorted(stretches, key=lambda stretch: -stretch.error)[:_WORST_STRETCHES]


def _parameter_rows(twin: Twin) -> list[dict[str, Any]]:
    rows: dict[tuple[int, str, str], dict[str, Any]] = {}
    intervals = twin.intervals
    for effect in (own for own in twin.effects if not own.mechanism.learned):
        for key, unit in effect.units(twin.robot).items():
            row = rows.setdefault(
                (effect.mechanism.stage, effect.name, key),
                {
                    "mechanism": effect.name.replace("_", " "),
                    "summary": effect.mechanism.summary(),
                    "parameter": key.replace("_", " "),
                    "unit": "" if unit == "1" else unit,
                    "cells": {},
                },
            )
            text = f"{effect.values[key]:.3g}" + ("" if unit in (row["unit"], "1") else f" {unit}")
            text = f"({text})" if effect.assumed else text
            row["cells"][effect.joint] = {
                "text": text,
                "interval": intervals.get(effect.label(key)),
            }
    return [rows[key] for key in sorted(rows, key=lambda key: key[:2])]
