"""The report of a forecast."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.page import packed, render
from truetwin.core.arrays import Floats
from truetwin.forecast.forecaster import Forecaster
from truetwin.forecast.model import Forecast
from truetwin.forecast.score import mean_score, row_errors
from truetwin.forecast.trajectory import Trajectory
from truetwin.forecast.validation import Validation

Predicted = tuple[str, Trajectory, Forecast]
"""An evaluation file's name, one of its trajectories, and the forecast."""

_MOST_SHOWN, _MOST_POINTS = 8, 1500
_TIME_BINS = 20


def method_rows(validation: Validation) -> list[list[str]]:
    """Return a header, and a row for each method, the best first."""
    order = validation.ranking
    ranked = sorted(validation.scores, key=lambda s: order.index(s.method))
    return [["method", "score", "95% interval", "mean RMSE", "seconds"]] + [
        [
            s.method,
            f"{s.score:.4f}",
            f"{s.low:.4f} to {s.high:.4f}",
            f"{s.rmse:.3g}",
            f"{s.seconds:.1f}",
        ]
        for s in ranked
    ]


def render_forecast(forecaster: Forecaster, predicted: Sequence[Predicted]) -> str:
    """Return the page."""
    validation, method = forecaster.validation, forecaster.method
    summary, plots = None, list[dict[str, Any]]()
    if validation:
        errors = validation.errors[method]
        summary = _summary(validation, errors)
        worst = np.argsort([-row_errors(own).mean() for own in errors])[:_MOST_SHOWN]
        for k in worst:
            shown, truth = validation.shown[k], validation.truths[k]
            real, title = np.vstack([shown.observed, truth]), f"held out: {shown.name}"
            plots.append(_plot(title, shown, real, forecast=truth + errors[k]))
    plots += [
        _plot(f"{file}: {t.name}", t, t.observed, forecast=f.states, low=f.low, high=f.high)
        for file, t, f in predicted[:: math.ceil(len(predicted) / _MOST_SHOWN) or 1]
    ]
    return render("forecast/report.html", method=method, summary=summary, plots=plots)


def _summary(validation: Validation, errors: Sequence[Floats]) -> dict[str, Any]:
    every = np.vstack(errors)
    since = np.concatenate([t.time[t.prefix :] - t.time[t.prefix - 1] for t in validation.shown])
    bins = np.array_split(np.argsort(since), min(_TIME_BINS, len(since)))
    sizes = {name: row_errors(np.vstack(own)) for name, own in validation.errors.items()}
    rows = [
        {
            "name": t.name,
            "rows": len(own),
            "score": mean_score([own]),
            "rmse": row_errors(own).mean(),
        }
        for t, own in zip(validation.shown, errors, strict=True)
    ]
    return {
        "score": mean_score(errors),
        "rmse": row_errors(every).mean(),
        "methods": method_rows(validation),
        "blend": validation.weights,
        "joints": np.column_stack([np.abs(every).mean(axis=0), row_errors(every.T)]).tolist(),
        "trajectories": sorted(rows, key=lambda row: -row["rmse"]),
        "since": [float(since[b].mean()) for b in bins],
        "by_time": {name: [float(own[b].mean()) for b in bins] for name, own in sizes.items()},
    }


def _plot(title: str, trajectory: Trajectory, real: Floats, **hidden: Floats) -> dict[str, Any]:
    step = math.ceil(len(trajectory.time) / _MOST_POINTS)

    def curve(first: int, values: Floats) -> dict[str, Any]:
        time = trajectory.time[first : first + len(values) : step]
        return {"x": packed(time), "y": [packed(joint) for joint in values[::step].T]}

    curves = {name: curve(trajectory.prefix, values) for name, values in hidden.items()}
    return {
        "title": title,
        "simulated": curve(0, trajectory.simulated),
        "real": curve(0, real),
        **curves,
    }
