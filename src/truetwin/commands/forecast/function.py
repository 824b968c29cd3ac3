"""`forecast`: from the contest's tables to its submission."""

import json
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.commands.forecast.report import render_forecast
from truetwin.core import storage
from truetwin.core.progress import Progress, portion, silent
from truetwin.errors import ForecastError
from truetwin.forecast.contest import STATE, Table, read_table, write_hidden_rows, write_zip
from truetwin.forecast.forecaster import Forecaster, check_settings
from truetwin.forecast.model import Forecast
from truetwin.forecast.store import is_forecaster
from truetwin.forecast.training import usable
from truetwin.forecast.trajectory import Trajectory

logger = logging.getLogger(__name__)

_ZIP, _FORECASTER, _REPORT = "submission.zip", "forecaster.npz", "report.html"
_USUAL_PREFIX = 0.3
_FITTING_SHARE, _START_UP_S = 0.8, 4.0  # of the budget; the rest is for predicting and writing


@dataclass(frozen=True, eq=False)
class ForecastResult:
    """The forecaster, and for each evaluation file's stem its trajectories' forecasts."""

    forecaster: Forecaster
    forecasts: dict[str, list[Forecast]] = field(repr=False)
    folder: Path | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        folder, validation = self.folder, self.forecaster.validation
        return {
            "method": self.forecaster.method,
            "methods": [asdict(score) for score in validation.scores] if validation else [],
            "validated_trajectories": len(validation.shown) if validation else 0,
            "blend": dict(validation.weights) if validation else {},
            "submissions": [
                {
                    "file": folder and str(folder / f"submission_{stem}.csv"),
                    "trajectories": len(own),
                    "rows": sum(len(forecast.states) for forecast in own),
                }
                for stem, own in self.forecasts.items()
            ],
            "zip": str(folder / _ZIP) if folder and self.forecasts else None,
            "forecaster": folder and str(folder / _FORECASTER),
            "report": folder and str(folder / _REPORT),
        }


def forecast_tables(
    train: str | os.PathLike[str],
    evaluate: Sequence[str | os.PathLike[str]] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    method: str = "auto",
    validate: bool = False,
    prefix: float | None = None,
    budget_minutes: float = 25.0,
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> ForecastResult:
    """Train on a table, or open a saved forecaster, and predict the other tables' hidden rows."""
    began, folder = time.monotonic(), None if out is None else Path(out)
    check_settings(method, _USUAL_PREFIX if prefix is None else prefix, budget_minutes)
    output = folder and storage.Output(folder, "forecast", force, folder=True)
    progress("Reading the tables", 0.0)
    tables = _read_evaluation([evaluate] if isinstance(evaluate, str | os.PathLike) else evaluate)

    if Path(train).suffix == ".npz" or is_forecaster(Path(train)):
        if validate or method != "auto":
            raise ForecastError(
                f"{train} is already trained. --validate and --method need a table."
            )
        forecaster = Forecaster.load(train, workers=workers)
    else:
        training = _read_training(Path(train), tables, validate)
        if output:
            output.check()
        left_s = _FITTING_SHARE * (60 * budget_minutes - _START_UP_S - (time.monotonic() - began))
        forecaster = Forecaster(
            method,
            prefix_share=prefix or _prefix_share(tables),
            budget_minutes=max(left_s, 1e-3) / 60,
            seed=seed,
            workers=workers,
        ).fit(training, thorough=validate, progress=portion(progress, 0.05, 0.9))

    if validate and not tables and forecaster.validation is None:
        raise ForecastError(
            "The budget was too short to validate anything. Raise --budget-minutes."
        )
    progress("Predicting", 0.9)
    forecasts = {table.path.stem: forecaster.predict(table.trajectories) for table in tables}
    result = ForecastResult(forecaster, forecasts, folder)
    if output:
        with output.publish() as draft:
            _write(draft, result, tables)
    return result


def _read_evaluation(paths: Sequence[str | os.PathLike[str]]) -> list[Table]:
    stems = [Path(path).stem.casefold() for path in paths]
    if twice := [stem for stem in stems if stems.count(stem) > 1]:
        raise ForecastError(f"Two files are named {twice[0]}, and so would their submissions be.")
    tables = [read_table(Path(path)) for path in paths]
    for table in tables:
        if all(t.prefix == len(t.time) for t in table.trajectories):
            raise ForecastError(
                f"{table.path} has no hidden row to predict. The training file comes first."
            )
        if table.ignored:
            logger.warning(
                "%s has %d real states after a hidden row. They count as hidden.",
                table.path,
                table.ignored,
            )
    return tables


def _read_training(path: Path, tables: Sequence[Table], validate: bool) -> list[Trajectory]:
    try:
        training = usable(read_table(path).trajectories)
    except ForecastError as error:
        raise ForecastError(f"{path}: {error} The training file comes first.") from error
    if validate and len(training) < 2:
        raise ForecastError(f"{path} has one trajectory, and validation holds out whole ones.")
    joints = training[0].simulated.shape[1]
    for table in tables:
        if (own := table.trajectories[0].simulated.shape[1]) != joints:
            raise ForecastError(f"{table.path} has {own} joints, and {path} has {joints}.")
    return training


def _prefix_share(tables: Sequence[Table]) -> float:
    """Return the usual share, coarsely, so that no single prefix sways the training."""
    shares = [t.prefix / len(t.time) for table in tables for t in table.trajectories]
    shares = [share for share in shares if 0 < share < 1] or [_USUAL_PREFIX]
    return float(np.clip(round(float(np.median(shares)), 1), 0.05, 0.9))


def _write(folder: Path, result: ForecastResult, tables: Sequence[Table]) -> None:
    submissions = [folder / f"submission_{table.path.stem}.csv" for table in tables]
    for table, file, own in zip(tables, submissions, result.forecasts.values(), strict=True):
        write_hidden_rows(file, table, {STATE: [forecast.states for forecast in own]})
        ends = {f"{STATE}_lo": [f.low for f in own], f"{STATE}_hi": [f.high for f in own]}
        write_hidden_rows(folder / f"bands_{table.path.stem}.csv", table, ends)
    if submissions:
        write_zip(folder / _ZIP, submissions)
    result.forecaster.save(folder / _FORECASTER)
    shown = [
        (table.path.name, *pair)
        for table in tables
        for pair in zip(table.trajectories, result.forecasts[table.path.stem], strict=True)
    ]
    (folder / _REPORT).write_text(render_forecast(result.forecaster, shown), encoding="utf-8")
    files = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    summary = {
        "format": "truetwin.forecast",
        "version": 1,
        "files": files,
        "result": result.to_dict(),
    }
    (folder / "forecast.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
