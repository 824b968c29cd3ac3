"""The families of twins that the structure search moves through."""

from collections.abc import Collection, Sequence

import numpy as np

from truetwin.core.inference.least_squares import first_probes, newton_step
from truetwin.core.inference.validation import HeldOut, cross_validate
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.joint_fit import scan
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.fitting.speed_limits import with_sound_speed_limit
from truetwin.twin.mechanisms import library

_LEAST_SHARE = 0.015  # of the loss
_STAYING_FACTOR = 0.25
_LIMIT_FACTOR = 2.0  # A wrong limit ruins every faster motion, so it must gain more.
_KNOWN_SERVO_FACTOR = 10.0  # Such a servo has no limit so low, unless someone has set one.
_LEAST_EFFECT = 2.5e-4  # RMS, in travels: a sixth of a hobby servo's encoder step
_LONG_DELAY_S = 0.03


class Family:
    """Twins with any of some optional mechanisms; see `inference.search.Structures`."""

    def __init__(
        self, problem: Problem, options: Sequence[Site], free: Collection[Site] | None = None
    ) -> None:
        self.problem, self.options = problem, options
        self._free = free  # which sites a refit may move; by default all
        self._tried: dict[Site, tuple[Values, Values]] = {}

    def parts(self, model: Values) -> list[Site]:
        """Return the optional mechanisms that are on, the latest first."""
        return [site for site in reversed(model) if site in self.options]

    def leads(self, model: Values, barred: Collection[Site]) -> list[Site]:
        """Give each absent mechanism a scan and one step of descent."""
        # The model as it is gets the same step, so that its own slack counts for nobody.
        base = self.problem.loss(self._refine(model, 1))
        gains = {}
        for site in self._absent(model, barred):
            tried = self._refine(scan(self.problem, model, site), 1)
            if site.mechanism.name == "lag":
                tried = min([tried, *self._lag_for_delay(model, site)], key=self.problem.loss)
            self._tried[site] = model, tried
            gains[site] = base - self.problem.loss(tried)
        return self._worthwhile(gains, base)

    def add(self, model: Values, part: Site) -> Values:
        """Return the model refitted with a mechanism."""
        tried_on, tried = self._tried.get(part, (None, model))
        richer = self._refine(tried if tried_on is model else scan(self.problem, model, part), 5)
        is_speed_limit = part.mechanism.name == "speed_limit"
        return with_sound_speed_limit(self.problem, richer) if is_speed_limit else richer

    def drop(self, model: Values, part: Site) -> Values:
        """Return the model refitted without a mechanism."""
        simpler = {site: own for site, own in model.items() if site != part}
        for site in simpler:
            # Another friction may have taken its place, and left it too small to have a slope.
            if site.mechanism.name == "dry_friction" and part.mechanism.fills("friction"):
                simpler = min(simpler, scan(self.problem, simpler, site), key=self.problem.loss)
        return self._refine(simpler, 4)

    def settle(self, model: Values) -> Values:
        """Measure the ordinary error anew, and descend."""
        self.problem = self.problem.with_noise_of(model)
        return self._refine(model, 8)

    def held_out(self, model: Values) -> HeldOut:
        """Cross-validate."""
        variation = self.problem.vary(model, self._free)
        return cross_validate(variation.objective, variation.start)

    def least_gain(self, part: Site, losses: HeldOut, joining: bool) -> float:
        """Return the smallest gain that matters."""
        factor = 1.0 if joining else _STAYING_FACTOR
        factor = _LIMIT_FACTOR if part.mechanism.only_when_reached else factor
        if self.problem.sizes[0].priors and part.joint is not None and _is_a_limit(part):
            factor = _KNOWN_SERVO_FACTOR
        return self._least(factor * float(losses.without_episode.sum()))

    def _lag_for_delay(self, model: Values, lag: Site) -> list[Values]:
        """Try a lag in place of a long delay, with and without what was added to patch that up."""
        delay, damping, servo = (Site(library()[n], 0) for n in ("delay", "damping", "servo"))
        if (delay_s := model.get(delay, {"time": 0.0})["time"]) < _LONG_DELAY_S:
            return []
        viscous = model[damping]["coefficient"]
        swapped = model | {
            delay: {"time": 0.4 * delay_s},
            damping: {"coefficient": 0.7 * viscous},
            lag: {"time_constant": 0.6 * delay_s + 0.3 * viscous / model[servo]["gain"]},
        }
        patches = ("load_friction", "stribeck_friction", "dead_band", "backlash")
        bare = {site: own for site, own in swapped.items() if site.mechanism.name not in patches}
        bare = scan(self.problem, bare, Site(library()["dry_friction"], 0))
        return [self._refine(start, 6) for start in (swapped, bare)]

    def _least(self, loss: float) -> float:
        return max(_LEAST_SHARE * loss, self.problem.loss_of_error(_LEAST_EFFECT))

    def _absent(self, model: Values, barred: Collection[Site]) -> list[Site]:
        return [site for site in self.options if site not in model and site not in barred]

    def _worthwhile(self, gains: dict[Site, float], loss: float) -> list[Site]:
        # One step finds only part of a gain.
        leads = [site for site, gain in gains.items() if gain > self._least(loss) / 2]
        return sorted(leads, key=lambda site: -gains[site])

    def _refine(self, model: Values, iterations: int) -> Values:
        return self.problem.refine(model, iterations, self._free)


def _is_a_limit(site: Site) -> bool:
    return site.mechanism.only_when_reached or site.mechanism.fills("stops")


class MassFamily(Family):
    """Corrections to the rigid-body model, which only the slower coupled kernel can judge.

    They are smooth and vanish at zero, so one linearisation ranks them all.
    """

    def leads(self, model: Values, barred: Collection[Site]) -> list[Site]:
        """Rank the absent corrections by the gain that a Gauss-Newton step predicts."""
        absent = self._absent(model, barred)
        extended = model | {site: self.problem.neutral(site) for site in absent}
        variation = self.problem.vary(extended, self._free)
        space, point = variation.space, variation.start
        slopes = variation.objective.slopes(point, first_probes(len(point)))
        gradient, curvature = slopes.gradient.sum(axis=0), slopes.curvature.sum(axis=0)

        def predicted_gain(added: Site | None) -> float:
            held = [site in absent and site != added for site, _ in variation.free]
            step = newton_step(space, point, gradient, curvature, held=np.array(held))
            return float(-gradient @ step - step @ curvature @ step / 2)

        base = predicted_gain(None)
        gains = {site: predicted_gain(site) - base for site in absent}
        return self._worthwhile(gains, 2 * self.problem.loss(model))

    def add(self, model: Values, part: Site) -> Values:
        """Return the model refitted with a correction."""
        return self._refine(model | {part: self.problem.neutral(part)}, 4)

    def settle(self, model: Values) -> Values:
        """Measure the ordinary error anew. The joints were fitted already, so one step will do."""
        self.problem = self.problem.with_noise_of(model)
        return self._refine(model, 1)
