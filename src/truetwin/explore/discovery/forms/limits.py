"""The guess that a law which had been acting gave out: it has one more condition."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.language.laws import Theory, swapped
from truetwin.explore.discovery.offers import CONDITIONS, THEORIES, Onset

_TRIED, _LEAST_FRAMES = 6, 4


@THEORIES
def _narrowed(onset: Onset, theory: Theory) -> Iterator[Theory]:
    """Against a drag, a regression can hardly tell a force that ends from one that never was."""
    things = onset.expected.scene.things
    for law in theory:
        if law.subject != things[onset.name].kind or law.feature or law.does.setting:
            continue
        for other in onset.expected.names(law.other)[:1] if law.amounts and law.other else ():
            incident = onset.incident(other, onset.first)
            if other == onset.name:
                continue
            gate = incident.pairs.gate(law.when)[incident.pairs.slices[incident.member]]
            began = int(np.flatnonzero(~gate[: onset.first + 1])[-1]) + 1
            if began < onset.first - _LEAST_FRAMES:
                acting = replace(incident, first=began, last=onset.first - 1)
                offers = sorted(CONDITIONS.offered(acting), key=lambda own: own.price)
                ended = [
                    own for own in offers if not acting.series(own.expression)[onset.first :].all()
                ]
                for condition, price in [o for o in ended if o.expression not in law.when][:_TRIED]:
                    richer = replace(
                        law, when=(*law.when, condition), price=law.price + max(price, 1)
                    )
                    yield swapped(theory, law, richer)
