"""The guess that a law which had been acting gave out: it has one more condition."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.language.laws import Law, Theory, swapped
from truetwin.explore.discovery.offers import CONDITIONS, THEORIES, Offer, Onset

_TRIED, _LEAST_FRAMES = 6, 4


@THEORIES
def _narrowed(onset: Onset, theory: Theory) -> Iterator[Theory]:
    """Against a drag, a regression can hardly tell a force that ends from one that never was."""
    kind = onset.expected.scene.things[onset.name].kind
    for law in theory:
        if law.subject == kind and law.amounts and not (law.feature or law.does.setting):
            for condition, price in _ended(onset, law)[:_TRIED]:
                richer = replace(law, when=(*law.when, condition), price=law.price + max(price, 1))
                yield swapped(theory, law, richer)


def _ended(onset: Onset, law: Law) -> list[Offer]:
    """Return what held while a law acted, but not after the onset; the cheapest first."""
    others = onset.expected.names(law.other)[:1] if law.other else []
    if not others or onset.name in others:
        return []
    incident = onset.incident(others[0], onset.first)
    gate = incident.pairs.gate(law.when)[incident.pairs.slices[incident.member]]
    began = int(np.flatnonzero(~gate[: onset.first + 1])[-1]) + 1
    if began >= onset.first - _LEAST_FRAMES:
        return []
    acting = replace(incident, first=began, last=onset.first - 1)
    offers = sorted(CONDITIONS.offered(acting), key=lambda own: own.price)
    new = (own for own in offers if own.expression not in law.when)
    return [own for own in new if not acting.series(own.expression)[onset.first :].all()]
