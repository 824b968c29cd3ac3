"""Join what video showed with what the logs did."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from truetwin.core.inference.parameter import Space
from truetwin.robots.robot import Robot
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig


def with_rig(twin: Twin, robot: Robot, rig: Rig) -> Twin:
    """Take a twin that was fitted on `robot` with the rig's zeros, and make them its mechanisms.

    Its robot is then the stock one again, which is what the user's scenes hold.
    """
    assert twin.uncertainty
    mechanism, before = library()["zero_angle"], twin.uncertainty
    zeros = {joint: zero for joint, zero in rig.zeros.items() if zero.determined}
    effects = tuple(
        Effect(mechanism, joint, {"angle": zero.value}) for joint, zero in zeros.items()
    )
    priors = [mechanism.parameters()["angle"].holding(zero.value) for zero in zeros.values()]
    values, sd = np.array([(zero.value, zero.sd) for zero in zeros.values()]).reshape(-1, 2).T
    low, high = Space(priors).coordinates(np.array([values - sd, values + sd]))
    uncertainty = replace(
        before,
        priors={
            **before.priors,
            **{e.label("angle"): p for e, p in zip(effects, priors, strict=True)},
        },
        covariance=block_diag(before.covariance, np.diag(((high - low) / 2) ** 2)),
        blur=np.append(before.blur, np.zeros(len(effects))),
    )
    return replace(
        twin,
        robot=robot,
        effects=twin.effects + effects,
        native_effects=twin.native_effects + effects,
        uncertainty=uncertainty,
        rig=rig,
    )
