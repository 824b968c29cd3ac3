"""What a model makes of a run's recordings, as plain data that can leave a sandbox."""

from collections.abc import Sequence

from pydantic import BaseModel, FiniteFloat

from truetwin.explore.fitting import Fit
from truetwin.explore.lab.trace import Trace
from truetwin.explore.study import Study

Estimate = tuple[FiniteFloat, FiniteFloat, FiniteFloat]  # the value, and its 90% interval


class Unknown(BaseModel):
    """One of the model's unknowns."""

    unit: str
    logarithmic: bool
    determined: bool
    prior: Estimate
    fitted: Estimate


class Account(BaseModel):
    """With a `fault`, the model failed, and this is the base simulator's account."""

    unknowns: dict[str, Unknown]
    fitted_frames: int
    residuals: list[str]
    predictions: list[list[list[float]]]  # (frames, columns) for each recording
    fault: str = ""

    def covers(self, recordings: Sequence[Trace]) -> bool:
        """Tell whether it has a prediction for each observed number."""
        shapes = [(len(own), *set(map(len, own))) for own in self.predictions]
        return shapes == [(len(own.observations), len(own.scene.columns)) for own in recordings]


def account_of(study: Study) -> Account:
    """Replay all recordings with the best values."""
    fit = study.believed
    prior = Fit.prior(study.model.physics) if study.model else fit
    priors, fitted = (
        {name: (own.values[name], *bounds) for name, bounds in own.intervals().items()}
        for own in (prior, fit)
    )
    vague = fit.undetermined
    unknowns = {
        name: Unknown(
            unit=declared.unit,
            logarithmic=declared.is_scale,
            determined=name not in vague,
            prior=priors[name],
            fitted=fitted[name],
        )
        for name, declared in zip(fit.names, fit.belief.parameters, strict=True)
    }
    return Account(
        unknowns=unknowns,
        fitted_frames=fit.frames,
        residuals=list(map(str, study.residuals())),
        predictions=[study.predict(own).tolist() for own in study.recordings],
    )
