"""The conditions that a quantity is above or below a threshold."""

from collections.abc import Iterator

import numpy as np

from truetwin.explore.discovery.forms.readings import feature
from truetwin.explore.discovery.language.expressions import Constant, Form
from truetwin.explore.discovery.offers import CONDITIONS, SUBJECT, Incident, Offer, spread_of

_PRICE, _CLEARLY = 2.5, 0.04  # The last is a share of a quantity's range.
_THRESHOLD = Constant("threshold", "place", smooth=False)

above = Form(
    "above",
    ("number",),
    "truth",
    "{0} > {value}",
    "{0} is above a threshold",
    lambda at, series: series > at.value,
    constant=_THRESHOLD,
)
below = Form(
    "below",
    ("number",),
    "truth",
    "{0} < {value}",
    "{0} is below a threshold",
    lambda at, series: series < at.value,
    constant=_THRESHOLD,
)


@CONDITIONS
def _thresholds(incident: Incident) -> Iterator[Offer]:
    for quantity, price in incident.quantities:
        everywhere, series = incident.pairs.series(quantity), incident.series(quantity)
        spread, during = spread_of(everywhere), incident.during(quantity)
        if quantity.form.takes[:1] == ("point",) or not np.isfinite(during).all():
            continue  # A distance has a reach.
        if feature(SUBJECT, text=incident.feature) in quantity.walk():
            continue  # A feature's own value is no cause of its change, and a rate has a limit.
        around = series[max(incident.first - 1, 0) : incident.last + 2]
        for form, sign in ((above, 1), (below, -1)):
            edge, least = (sign * during).min(), np.nanmin(sign * everywhere)
            if edge - least > _CLEARLY * spread:
                # If it came to rest beyond the threshold, that lies anywhere on its way.
                step = edge - (sign * around).min()
                value = edge - (step / 2 if step > 1e-3 * spread else (edge - least) / 5)
                own = 3.0 * any(quantity.text in role.kind.traits for role in incident.roles)
                yield Offer(form(quantity, value=sign * value, spread=spread), _PRICE + price + own)
