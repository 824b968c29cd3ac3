"""What short recordings cannot show, and is presumed until the data disagree.

Left out, these would be taken for certainly absent.
"""

from collections.abc import Iterator
from dataclasses import replace

from truetwin.explore.discovery.forms.readings import feature, name_of
from truetwin.explore.discovery.forms.settings import damping, mass
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.offers import LAW, NUMBER, OTHER, SUBJECT
from truetwin.explore.discovery.vocabulary import Vocabulary, with_every_case

_DRAG_PER_S, _NEGLIGIBLE = 0.5, 0.1  # The last is a share of it.


def splits(law: Law, kinds: Vocabulary) -> Iterator[Law]:
    """Yield a law with an amount for each value of a trait, or for each thing."""
    for thing, kind in ((OTHER, law.other), (SUBJECT, law.subject)):
        if kind and law.amounts and not law.per:
            options = [feature(thing, text=own) for own in kinds[kind].traits]
            for per in options + [name_of(thing)] * (len(kinds[kind].names) > 1):
                richer = _split(law, per, kinds)
                extra = NUMBER * (len(richer.cases) - 1 + (not per.text))
                yield replace(richer, price=law.price + extra)


def with_masses(theory: Theory, kinds: Vocabulary) -> Theory:
    """Presume that the mass of what is pushed is unsure, if it has traits or carries things."""
    pushed = dict.fromkeys(law.subject for law in filter(_pushes, theory))
    laws = [law for law in theory if law.subject in pushed or not law.presumed]
    carriers = {law.other for law in theory if not law.feature and not law.amounts}
    for subject in pushed:
        kind = kinds[subject]
        plain = Law(subject, mass(SUBJECT), amounts=(kind.settings["mass"],), presumed=True)
        known = next(
            (o for o in laws if o.is_plain and (o.subject, o.effect) == (subject, plain.effect)),
            plain,
        )
        if (kind.traits or subject in carriers) and not known.per:
            laws = [own for own in laws if own is not known]
            traits = [feature(SUBJECT, text=own) for own in kind.traits]
            laws.append(_split(known, traits[0], kinds) if traits else known)
    return tuple(laws)


def drags(theory: Theory, kinds: Vocabulary) -> Iterator[Law]:
    """Yield a drag for each kind that is pushed, and has none."""
    for subject in dict.fromkeys(law.subject for law in filter(_pushes, theory)):
        kind, own = kinds[subject], [law for law in theory if law.subject == subject]
        words = {node.name for law in own for node in law.nodes()}
        if not (kind.settings["damping"] or kind.hinges or words & {"damping", "heading"}):
            amount = _DRAG_PER_S * kind.settings["mass"]
            yield Law(subject, damping(SUBJECT), amounts=(amount,), price=LAW, presumed=True)


def is_negligible(law: Law, kinds: Vocabulary) -> bool:
    """Tell whether a fit has left next to nothing of a presumed drag."""
    least = _NEGLIGIBLE * _DRAG_PER_S * kinds[law.subject].settings["mass"]
    return law.presumed and law.does.setting == "damping" and law.amounts[0] < least


def _pushes(law: Law) -> bool:
    return bool(law.amounts) and not law.feature and not law.does.setting


def _split(law: Law, per: Expression, kinds: Vocabulary) -> Law:
    return with_every_case(replace(law, per=per), kinds)
