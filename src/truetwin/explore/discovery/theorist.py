"""Keep a theory in step with what a workbench has recorded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from truetwin.errors import WorkbenchError
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.language.source import Source
from truetwin.explore.discovery.migration import from_format_1
from truetwin.explore.discovery.revision import Revision
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.workbench import Workbench

_FIRST, _WORST, _LAST = 4, 2, 4  # the episodes that are on trial, once there are more


class Theorist:
    """The journal holds the laws as data, so a resumed run needs no code from its folder."""

    def __init__(self, bench: Workbench, fitting: bool) -> None:
        self._bench, self._fitting = bench, fitting
        last: Mapping[str, Any] = next((e for e in bench.events[::-1] if e["event"] == "laws"), {})
        try:
            stored = [last.get("theory", ()), *last.get("rivals", ())]
            theory, *self._rivals = (tuple(map(Law.from_dict, own)) for own in stored)
            theory = from_format_1(last["laws"], bench.recordings) if "laws" in last else theory
            self._source = Source(theory)
            self._shown = [bench.recordings[k] for k in last.get("episodes", ())]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WorkbenchError(
                "The journal's laws are damaged. Pass --force to start over."
            ) from error
        self._adopt(unfitted=bool(last))

    @property
    def theory(self) -> Theory:
        """The laws, with the numbers that are believed now."""
        return self._source.having({} if self._bench.stale else self._bench.believed.values)

    @property
    def rivals(self) -> list[type[Simulator]]:
        """The models of other theories that explain the recordings as well."""
        models = ((own.model(all_unknown=True), own.values()) for own in map(Source, self._rivals))
        return [model.physics.given(values) for model, values in models]

    def trial(self, episodes: list[int] | None = None) -> Trial:
        """Return a trial on some episodes, or on all."""
        traces = self._bench.recordings
        shown = [traces[k] for k in episodes or range(len(traces))]
        return Trial(shown, vocabulary_of(traces), self._bench.replayer)

    def revise(self) -> None:
        """Explain what has been recorded, and fit the unknowns."""
        bench, theory, episodes = self._bench, self.theory, list(range(len(self._bench.recordings)))
        if len(between := episodes[_FIRST:-_LAST]) > _WORST:
            worst = np.argsort(self.trial(between).misfits(theory, features=True))[-_WORST:]
            episodes[_FIRST:-_LAST] = sorted(between[k] for k in worst)
        endings = [(bench.history.tasks[k], bench.history.reasons[k]) for k in episodes]
        revision = Revision(trial := self.trial(episodes), endings, presuming=True)
        before, self._source = (
            self._source.sentences(),
            Source(revision.revised(theory, bool(self._rivals))),
        )
        sentences, self._rivals, self._shown = (
            self._source.sentences(),
            revision.rivals,
            [*trial.traces],
        )
        bench.log(
            "laws",
            theory=[law.to_dict() for law in self._source.theory],
            rivals=[[law.to_dict() for law in own] for own in self._rivals],
            episodes=episodes,
            sentences=sentences,
            found=[own for own in sentences if own not in before],
            dropped=[own for own in before if own not in sentences],
        )
        self._adopt(unfitted=True, anew=True)

    def _adopt(self, unfitted: bool, anew: bool = False) -> None:
        """A run may have been cut between its laws and their fit."""
        bench = self._bench
        cut = bool(bench.events) and bench.events[-1]["event"] in ("laws", "model")
        bench.load(self._source.model())
        if unfitted and self._fitting and bench.believed.names and (anew or cut or bench.stale):
            values = self._source.values()
            bench.fit(
                quiet=True,
                near={k: values[k] for k in bench.believed.names},
                recordings=self._shown,
            )
