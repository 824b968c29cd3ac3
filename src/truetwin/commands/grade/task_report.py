"""What `grade` says of policies in a task: its tables, and the page with maps and videos."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from truetwin.commands.reports.page import render
from truetwin.tasks.environment.stresses import STRESSES
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.suite import Rows
from truetwin.worlds.tryout.attempts import Tried
from truetwin.worlds.tryout.mishaps import STAGES
from truetwin.worlds.tryout.standings import Standing
from truetwin.worlds.tryout.tryout import Film

_GRID = 40  # cells along each side of a map
_NEIGHBOURS = 8  # A spot's success is about that of so many layouts around it.


def verdict(standings: Sequence[Standing], split: str) -> str:
    """Return the result in a sentence or two."""
    best = standings[0]
    scenario, episodes = next(iter(best.episodes.items()))
    low, high = best.interval(scenario)
    text = (
        f"{best.name} succeeds in {best.success[scenario]:.0%} of {len(episodes)} {split} layouts"
        f" (95% interval {low:.0%} to {high:.0%})."
    )
    if best.tied_with:
        text += f" Any lead over {', '.join(best.tied_with)} is only noise."
    elif len(standings) > 1:
        text += " It is surely the best."
    return text + (f" It is brittle to {', '.join(best.brittle_to)}." if best.brittle_to else "")


def tables(standings: Sequence[Standing]) -> dict[str, Rows]:
    """Return the ranking, the failures and any stresses, each under its heading."""
    first, *stresses = dict.fromkeys(s for own in standings for s in own.grades)
    stresses.sort(key=list(STRESSES).index)
    many = len(standings) > 1
    ranking = [
        ["policy", "success", "95% interval", *["rank", "differs only by noise from"] * many]
    ]
    failures, stressed = [["policy", *STAGES]], [["policy", first, *stresses]]
    for own in standings:
        (low, high), shares = own.interval(first), own.success
        ties = [str(own.rank), ", ".join(own.tied_with)] * many
        ranking.append([own.name, f"{shares[first]:.0%}", f"{low:.0%} to {high:.0%}", *ties])
        failures.append([own.name, *(str(count or "") for count in own.failures(first).values())])
        cells = (
            f"{shares[s]:.0%}" + " *" * (s in own.brittle_to) if s in shares else ""
            for s in (first, *stresses)
        )
        stressed.append([own.name, *cells])
    found = {
        f"Success, {first}": ranking,
        "Failures, by the stage at which they happened": failures,
    }
    return found | (
        {"Success under stress; * marks a fall beyond noise": stressed} if stresses else {}
    )


def video_name(film: Film, standings: Sequence[Standing]) -> str:
    """Name a video's file by its policy's place in the ranking, its scenario and its seed."""
    place = [own.name for own in standings].index(film.policy) + 1
    return f"{place}_{film.scenario}_{film.tried.outcome.seed}.mp4"


def render_tryout(
    options: GradeOptions,
    standings: Sequence[Standing],
    films: Sequence[Film],
    notes: Sequence[str],
) -> str:
    """Return the page."""
    scenarios = {scenario for own in standings for scenario in own.grades}
    return render(
        "grade/task.html",
        title=f"Policies in {options.world}"
        if standings[1:]
        else f"{standings[0].name} in {options.world}",
        verdict=verdict(standings, options.split),
        notes=notes,
        tables=tables(standings),
        meanings={**STAGES, **{name: text for name, text in STRESSES.items() if name in scenarios}},
        maps=[_map(next(iter(own.episodes.values()))) for own in standings],
        policies=[
            {
                "name": own.name,
                "videos": [_video(film) for film in films if film.policy == own.name],
            }
            for own in standings
        ],
    )


def _map(episodes: Sequence[Tried]) -> dict[str, Any]:
    """Return success by where the object began, in centimetres, smoothed over nearby layouts."""
    at_cm = 100 * np.array([own.object_m for own in episodes])
    wins = np.array([own.mishap is None for own in episodes])
    area_cm2 = np.prod(np.ptp(at_cm, axis=0) + 1)
    reach_cm = np.sqrt(_NEIGHBOURS * area_cm2 / len(episodes) / (4 * np.pi))
    ahead, left = np.linspace(at_cm.min(axis=0) - reach_cm, at_cm.max(axis=0) + reach_cm, _GRID).T
    apart = (ahead[:, None, None] - at_cm[:, 0]) ** 2 + (left[:, None] - at_cm[:, 1]) ** 2
    weights = np.exp(-apart / (2 * reach_cm**2))
    shares = np.round(100 * (weights @ wins) / np.maximum(weights.sum(axis=-1), 1e-12))
    return {
        "ahead": ahead.round(2).tolist(),
        "left": left.round(2).tolist(),
        "success": np.where(weights.sum(axis=-1) > 0.5, shares, np.array(None)).tolist(),
        "episodes": [
            {
                "at": at.round(2).tolist(),
                "target": np.round(np.multiply(100, own.target_m), 2).tolist(),
                "failed_at": own.mishap and np.round(np.multiply(100, own.mishap.at_m), 2).tolist(),
                "stage": own.mishap and own.mishap.stage,
                "text": _told(own),
            }
            for own, at in zip(episodes, at_cm, strict=True)
        ],
    }


def _video(film: Film) -> dict[str, str]:
    seen = f" Beside it, what it saw: {', '.join(film.tried.cameras[:2])}." * bool(
        film.tried.cameras
    )
    caption = f"{film.scenario}, {_told(film.tried)}.{seen}"
    return {"caption": caption, "data": base64.b64encode(film.video).decode()}


def _told(tried: Tried) -> str:
    mishap = tried.mishap
    what = f"{mishap.stage} at {mishap.time_s:.1f} s: {mishap.detail}" if mishap else "succeeds"
    return f"seed {tried.outcome.seed}: {what}"
