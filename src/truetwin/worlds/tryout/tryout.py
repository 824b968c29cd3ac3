"""Put policies through the same layouts of a task, as it is and under each stress."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from truetwin.core.progress import Progress
from truetwin.core.workers.pool import Pool
from truetwin.core.workers.threads import available_cores
from truetwin.errors import GradeError, PolicyError
from truetwin.tasks.environment.opening import OpenedTask, Sizes
from truetwin.tasks.environment.stresses import OF_CAMERAS, STRESSES
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.scene.referee import limits_of
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.grading.ladder import Ladder
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.seeds import choose_seeds
from truetwin.worlds.tryout.attempts import NOMINAL, Attempts, Tried, Turn
from truetwin.worlds.tryout.entrants import Entrant, PolicyLike, open_entrant
from truetwin.worlds.tryout.standings import Standing, ranked

SCENARIOS = (NOMINAL, *STRESSES)

_NOTABLE_SHARE = 0.2
_BROKEN = 3  # episodes in a row without one action
_WORST = 3  # videos of a policy's first scenario; each other one gets one


@dataclass(frozen=True, eq=False)
class Film:
    """A failed episode as an MP4."""

    policy: str
    scenario: str
    tried: Tried
    video: bytes


class Tryout:
    """Making one checks that each policy suits the task. `notes` must be said with the result."""

    def __init__(
        self, opened: OpenedTask, policies: Sequence[PolicyLike], options: GradeOptions
    ) -> None:
        self._opened, self._options = opened, options
        self._seeds = choose_seeds(options.seeds, options.public, options.seed)
        cell, self.notes = Workcell(opened.brief), list[str]()
        self._entrants: list[Entrant] = []
        self._cameras: list[Sizes] = []
        for policy in policies:
            with redirect_stdout(sys.stderr):  # `--json` has stdout to itself.
                entrant = open_entrant(policy, opened.brief.schema)
            if taken := sum(own.name.partition(" #")[0] == entrant.name for own in self._entrants):
                entrant = replace(entrant, name=f"{entrant.name} #{taken + 1}")
            if entrant.local and options.cluster is not None:
                raise GradeError(
                    f"{entrant.name} runs in this process. For a cluster, pass its file."
                )
            self._cameras.append(self._admit(entrant, cell))
            self._entrants.append(entrant)

    def run(
        self, scenarios: Sequence[str], filming: bool, progress: Progress
    ) -> tuple[list[Standing], list[Film]]:
        """Return the policies, best first, and if asked the videos of their worst episodes."""
        options, entrants, workers = self._options, self._entrants, self._options.workers
        if any(entrant.local for entrant in entrants):
            workers = 1
        elif workers is None and options.cluster is None:
            workers = min(available_cores(), *(own.most_workers or 10**6 for own in entrants))
        make_job = partial(Attempts, self._opened, entrants, self._cameras, options.timeout)
        episodes: dict[str, dict[str, list[Tried]]] = {entrant.name: {} for entrant in entrants}
        films = []
        with Pool(make_job, workers, options.cluster, most=len(self._seeds)) as pool:
            for k, entrant in enumerate(entrants):
                own, shown = episodes[entrant.name], []
                for s, scenario in enumerate(scenarios):
                    if scenario in OF_CAMERAS and own and not _cameras_of(own):
                        continue
                    tried = own[scenario] = []
                    for result in pool.map(Turn(k, scenario, seed) for seed in self._seeds):
                        tried.append(cast(Tried, result))
                        if not s and len(tried) == min(_BROKEN, len(self._seeds)):
                            _refuse_if_broken(entrant, tried)
                        share = (k + (s + len(tried) / len(self._seeds)) / len(scenarios)) / len(
                            entrants
                        )
                        progress(f"{entrant.name}, {scenario}", share)
                    worst = _worst(tried, own[scenarios[0]] if s else None) if filming else []
                    shown += [Turn(k, scenario, one.outcome.seed, one) for one in worst]
                    tried[:] = [replace(one, qpos=None) for one in tried]
                self.notes += _on_speed(entrant, own[scenarios[0]])
                for turn, video in zip(shown, pool.map(shown), strict=True):
                    films.append(
                        Film(
                            entrant.name, turn.scenario, cast(Tried, turn.tried), cast(bytes, video)
                        )
                    )
        self.notes += self._on_cameras(
            {name for own in episodes.values() for name in _cameras_of(own)}
        )
        ladder = Ladder(limits_of(self._opened.brief.task.acceptance), "stays", 0.0)
        grades = {
            name: {
                s: Grade(ladder, [one.outcome for one in tried], (), None)
                for s, tried in own.items()
            }
            for name, own in episodes.items()
        }
        return ranked(episodes, grades), films

    def _admit(self, entrant: Entrant, cell: Workcell) -> Sizes:
        """Return the cameras that a policy gets. A function may look through any."""
        opened, wants = self._opened, entrant.expectations
        if wants is None:
            return {**opened.task_cameras, **opened.terms.cameras}
        try:
            wants.check_features(opened.brief.schema.vectors, opened.brief.schema.fps)
            self.notes += [f"{entrant.name}: {doubt}" for doubt in wants.check_units(cell)]
            return wants.cameras_in(opened)
        except PolicyError as error:
            raise PolicyError(f"{entrant.name} does not suit the task. {error}") from error

    def _on_cameras(self, used: set[str]) -> Iterator[str]:
        looks = self._opened.brief.looks
        if guessed := sorted(name for name in used if not (looks and name in looks.cameras)):
            yield (
                f"The pictures of {', '.join(guessed)} were not matched to any real video. A policy"
                " that was trained on real pictures may fail here for that reason alone."
            )


def _cameras_of(episodes: Mapping[str, Sequence[Tried]]) -> set[str]:
    return {name for tried in episodes.values() for one in tried for name in one.cameras}


def _on_speed(entrant: Entrant, tried: Sequence[Tried]) -> Iterator[str]:
    if (share := sum(one.is_too_fast for one in tried) / len(tried)) >= _NOTABLE_SHARE:
        yield (
            f"{entrant.name} moves faster than any of the twin's logs in {share:.0%} of the"
            " episodes. The real arm may not keep up, so this grade is a guess. A probe would"
            " teach the twin."
        )


def _never_acted(tried: Tried) -> bool:
    return bool(tried.mishap and tried.mishap.stage == "fault" and not tried.mishap.time_s)


def _refuse_if_broken(entrant: Entrant, tried: Sequence[Tried]) -> None:
    """A policy that never gives one action has a slip in it, and no success rate."""
    if all(map(_never_acted, tried)):
        cause = (tried[0].outcome.failure or "").rstrip(".")
        raise GradeError(f"{entrant.name} fails at its first step: {cause}.")


def _worst(tried: Sequence[Tried], unstressed: Sequence[Tried] | None) -> list[Tried]:
    """Return the failures that got least far, one a stage first; under a stress, a new one."""
    if unstressed:
        tried = [one for one, before in zip(tried, unstressed, strict=True) if not before.mishap]
    failed = [one for one in tried if one.mishap and not _never_acted(one)]
    failed.sort(key=lambda one: one.outcome.metrics.get("progress", 0.0))
    firsts = {one.mishap and one.mishap.stage: one for one in reversed(failed)}.values()
    return sorted(failed, key=lambda one: one not in firsts)[: 1 if unstressed else _WORST]
