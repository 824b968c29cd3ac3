"""A run in a world, in words and as a page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.animation import whole_scene
from truetwin.commands.reports.page import packed, render
from truetwin.core.arrays import Floats
from truetwin.explore.account import Account
from truetwin.explore.comparison import ScoredPrediction
from truetwin.explore.discovery.sketches import merged
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.trace import Trace
from truetwin.explore.workbench import Workbench

Summary = Mapping[str, Any]

_MOST_COLUMNS, _MOST_RESIDUALS, _MOST_FRAMES = 6, 8, 500
_NOTABLE = 2.0  # times the noise's variance


def verdict(summary: Summary) -> str:
    """Say how the run ended, and what it cost."""
    who = f"The agent {summary['agent']}"
    where = f"{summary['world']}, seed {summary['seed']}"
    costs = [f"{summary['steps']:,} of {summary['budget']:,} steps"]
    costs += [f"{summary[key]:,} {key}" for key in ("turns", "tokens") if summary[key] is not None]
    cost = f"{', '.join(costs)}, and {summary['rollouts']:,} rollouts"
    if summary["solved"]:
        return f"{who} solved {where}. It used {cost}."
    return f"{who} did not solve {where}: {summary['reason']}. It used {cost}."


def task_rows(summary: Summary) -> list[list[str]]:
    """Return a table of the tasks."""
    return [["task", "part", "outcome", "attempts", "steps"]] + [
        [
            own["name"],
            "training" if own["training"] else "test",
            own["status"],
            str(own["attempts"]),
            f"{own['steps']:,}",
        ]
        for own in summary["tasks"]
    ]


def unknown_rows(summary: Summary) -> list[list[str]]:
    """Return a table of what is believed at the end."""
    return [["unknown", "value", "90% interval"]] + [
        [
            _with_unit(name, own["unit"]),
            f"{own['value']:.4g}" if own["determined"] else "not determined",
            f"{own['low']:.4g} to {own['high']:.4g}",
        ]
        for name, own in summary["unknowns"].items()
    ]


def render_run(
    summary: Summary,
    bench: Workbench,
    account: Account,
    truths: Sequence[Sequence[Floats]],
    constants: Mapping[str, float],
) -> str:
    """Return the page. `truths` are each episode's true states; `constants` are drawn if known."""
    plain, history = Workbench(bench.recordings), bench.history
    curves, episodes = [], []
    for trace, predicted, states, status in zip(
        bench.recordings, account.predictions, truths, history.verdicts, strict=True
    ):
        title = f"{trace.name}: {status.replace('running', 'not won')}"
        curves.append(telling_curves(trace, np.array(predicted), plain.predict(trace)))
        every = -(-len(states) // _MOST_FRAMES)
        qpos = np.nan_to_num([*states[:-1:every], states[-1]])[:, : trace.scene.model.nq]
        episodes.append(whole_scene(trace.scene, title, qpos, every * trace.scene.period_s))
    residuals = account.residuals
    return render(
        "solve/report.html",
        title=f"A run in {summary['world']}, seed {summary['seed']}",
        solved=summary["solved"],
        verdict=verdict(summary),
        goal=bench.task.description,
        tables=[task_rows(summary), unknown_rows(summary)],
        laws=summary["laws"],
        standing=summary["standing"],
        simulated=history.environment.waits,
        curves=curves,
        unfitted=_unfitted(bench, account),
        fault=account.fault,
        residuals=residuals[:_MOST_RESIDUALS],
        more_residuals=len(residuals[_MOST_RESIDUALS:]),
        beliefs=_beliefs(bench, account, constants),
        journal=_journal(bench),
        model=bench.model.text if bench.model else "",
        shapes=[],
        episodes=episodes,
    )


def _with_unit(name: str, unit: str) -> str:
    """Leave out a unit that the name already ends with."""
    ending = unit.lower().replace("a step", "per_step").replace(" ", "_")
    return f"{name}, {unit}" if unit and not name.endswith(f"_{ending}") else name


def telling_curves(trace: Trace, predicted: Floats, plain: Floats) -> list[dict[str, Any]]:
    """Return the columns that change most, or that either model predicts worst."""
    scene, comparison = trace.scene, ScoredPrediction(trace, None)
    observed = comparison.observed
    # The last guess is that nothing changes. A switch that flips as both models say is no news.
    guesses = predicted, plain, np.where(scene.noise > 0, predicted[:1], predicted)
    worst = np.max([(comparison.errors(own) ** 2).mean(axis=0) for own in guesses], axis=0)
    # An exact flag has no noise to be measured in, and would crowd out all else.
    order = np.argsort(-np.where(scene.noise > 0, worst, np.minimum(worst, 2 * _NOTABLE)))
    scored = order[comparison.seen[:, order].any(axis=0)][:_MOST_COLUMNS]
    chosen = [k for k in scored if worst[k] > _NOTABLE] or scored[:1]
    return [
        {
            "name": _with_unit(scene.columns[k], scene.unit(scene.columns[k])),
            "observed": packed(observed[:, k]),
            # An angle is drawn on the same turn as its observation.
            "predicted": packed((observed + scene.difference(predicted, observed))[:, k]),
            "plain": packed((observed + scene.difference(plain, observed))[:, k]),
        }
        for k in sorted(chosen)
    ]


def _unfitted(bench: Workbench, account: Account) -> list[str]:
    """Name the recordings that went on after the last fit."""
    ends = np.cumsum([len(own.observations) for own in bench.recordings if own.actions])
    acted = [own.name for own in bench.recordings if own.actions]
    late = [name for name, end in zip(acted, ends, strict=True) if end > account.fitted_frames]
    return late if account.unknowns else []


def _beliefs(
    bench: Workbench, account: Account, constants: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Return each unknown's interval: before any data, and after each fit that had it."""
    fits, steps = [], 0
    for event in bench.events:
        steps = event.get("steps", steps)
        fits += [(steps, event)] * (event["event"] == "fit")
    return [
        {
            "name": _with_unit(name, unknown.unit),
            "logarithmic": unknown.logarithmic,
            "truth": constants.get(name),
            "points": [[0, *unknown.prior]]
            + [
                [steps, own["values"][name], *own["intervals"][name]]
                for steps, own in fits
                if name in own["values"] and name in own["intervals"]
            ],
        }
        for name, unknown in account.unknowns.items()
    ]


def _journal(bench: Workbench) -> list[dict[str, Any]]:
    """Return one entry for each plan, fit, note and verdict."""
    entries, steps, versions = [], 0, 0
    for event in bench.events:
        steps, kind = event.get("steps", steps), event["event"]
        versions += kind == "model"
        text = {
            "model": f"Loaded version {versions} of the model.",
            "fit": f"Fitted the unknowns to {event.get('frames', 0):,} frames.",
            "reset": "Started the task again.",
            "laws": " ".join(
                [f"Found: {own}" for own in event.get("found", ())]
                + [f"Dropped: {own}" for own in event.get("dropped", ())]
            ),
            "gave up": f"Gave up: {event.get('reason')}",
            "note": event.get("text"),
            "plan": event.get("why") or "Ran",
        }.get(kind)
        if event.get("status") == "won":
            text = f"Won the task: {event['task']}."
        elif event.get("stopped") or event.get("status") == "lost":
            text = f"Stopped: {event.get('stopped') or event['reason']}."
        if text:
            calls = ", ".join(
                str(own) for own in merged(map(Skill.from_dict, event.get("calls", ())))
            )
            entries.append({"step": steps, "text": text, "calls": calls})
    return entries
