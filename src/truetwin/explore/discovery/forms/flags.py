"""The conditions that a flag is on or off."""

from collections.abc import Iterator

import numpy as np

from truetwin.explore.discovery.language.expressions import Form
from truetwin.explore.discovery.offers import CONDITIONS, NAMING, Incident, Offer, Role, named
from truetwin.explore.lab.scene import HELD

_SWITCHED_ON, _SET, _FLAG = -0.5, 0.3, 2.0  # The second is for one that began clear.

on = Form(
    "set",
    ("thing",),
    "truth",
    "{0}[{text}]",
    "{0} has {text} = 1",
    lambda at, it: it.column(at.text) > 0.5,
)
off = Form(
    "clear",
    ("thing",),
    "truth",
    "not {0}[{text}]",
    "{0} has {text} = 0",
    lambda at, it: it.column(at.text) <= 0.5,
)


@CONDITIONS
def _flags(incident: Incident) -> Iterator[Offer]:
    things, roles = incident.footage.scene.things, incident.roles
    if not incident.pairs.other:  # One of several like devices may do what the others do not.
        roles = roles + [  # Where they look unlike, their looks are the likelier cause.
            Role(named(text=name), kind, NAMING + 1 + sum(map(len, kind.traits.values())))
            for kind in incident.pairs.kinds.values()
            for name in kind.names
            if len(kind.names) > 1 and name in things and {*kind.driven} - {HELD}
        ]
    for role in (own for own in roles if not own.kind.is_button):
        for flag in role.kind.flags:
            is_on = on(role.thing, text=flag)
            seen, device = incident.pairs.series(is_on), flag in role.kind.driven and flag != HELD
            if (role is roles[0] and flag == incident.feature) or (role.price and flag == HELD):
                continue
            if incident.series(is_on)[: incident.last + 1].any():
                price = _SWITCHED_ON if device else _SET if flag != HELD and not seen[0] else _FLAG
                yield Offer(is_on, role.price or price)
            if seen.any() and np.mean(incident.during(is_on)) < 0.5:
                yield Offer(off(role.thing, text=flag), role.price or _FLAG)
