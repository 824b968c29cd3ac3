"""Bundle adjustment: fit several views at once, which share lenses and the joints' zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.vision.skeleton import WORLD
from truetwin.vision.view import LATE, LENS, SHIFT, TURN, ZEROS, View

_DAMPINGS = (1e-5, 1e-3, 1e-1, 1e1)  # of Levenberg-Marquardt, tried in turn
_CONVERGED = 0.05  # nats
_FOCAL_SD = 0.5  # of its logarithm, about the frame's width: from a fisheye to a mild zoom
_ASPECT_SD = 0.1
_DISTORTION_SD = 0.2
_LATE_SD_S = 0.5
_MOUNT_SD = 0.3  # reaches: a camera on a link is near it


@dataclass(frozen=True, eq=False)
class Normal:
    """Normal equations of one view, in blocks of evidence whose errors are independent."""

    gradient: Floats  # (blocks, changes)
    curvature: Floats  # (blocks, changes, changes)
    clip: Ints  # (blocks,) that each comes from, or -1 if from several

    def __getitem__(self, kept: Bools) -> "Normal":
        return Normal(self.gradient[kept], self.curvature[kept], self.clip[kept])

    @classmethod
    def summed(cls, weight: Floats, gradient: Floats, curvature: Floats, keys: Floats) -> "Normal":
        """Sum terms whose rows of `keys` are equal. The first key is the clip."""
        blocks, block = np.unique(keys, axis=0, return_inverse=True)
        count, size = gradient.shape
        shares = csr_array((weight, (block.ravel(), np.arange(count))), (len(blocks), count))
        summed = (shares @ curvature.reshape(count, size * size)).reshape(-1, size, size)
        return cls(shares @ gradient, summed, blocks[:, 0].astype(int))


class Evidence(Protocol):
    """Something seen in a view's frames."""

    def cost(self, view: View) -> float: ...
    def normal(self, view: View) -> Normal: ...


@dataclass(frozen=True, eq=False)
class Bundle:
    """All unknowns lie in one vector: the zeros, each lens, and each view's place and delay."""

    views: Sequence[View]
    evidence: Sequence[Sequence[Evidence]]  # of each view
    lens_of: Sequence[int]  # each view's lens, numbered from 0
    zero_sd: Floats  # the prior's
    held: Bools | None = None  # unknowns that stay as they are

    @classmethod
    def of_one(
        cls,
        view: View,
        evidence: Evidence,
        free: Sequence[int | slice],
        zero_sd: Floats | None = None,
    ) -> "Bundle":
        """Return a lone view, of whose changes only some are allowed."""
        bundle = cls(
            [view], [[evidence]], [0], np.ones(len(view.zeros)) if zero_sd is None else zero_sd
        )
        held = np.ones(bundle.size, bool)
        for part in free:
            held[bundle.places(0)[part]] = False
        return replace(bundle, held=held)

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return len(self.zero_sd) + 3 * (max(self.lens_of) + 1) + 7 * len(self.views)

    def places(self, view: int) -> Ints:
        """Return where each change of a view lies among the unknowns."""
        joints = len(self.zero_sd)
        place = self.size - 7 * (len(self.views) - view) + np.arange(7)
        return np.asarray(
            np.r_[place, joints + 3 * self.lens_of[view] + np.arange(3), np.arange(joints)]
        )

    def moved(self, step: Floats) -> "Bundle":
        """Return the bundle after a change of the unknowns."""
        views = [view.moved(step[self.places(k)]) for k, view in enumerate(self.views)]
        return replace(self, views=views)

    def holding(self, unknowns: Ints, change: Floats | float = 0.0) -> "Bundle":
        """Change some unknowns, and hold them there."""
        step, held = np.zeros(self.size), ~self.free
        step[unknowns], held[unknowns] = change, True
        return replace(self.moved(step), held=held)

    @property
    def free(self) -> Bools:
        """Which unknowns are fitted."""
        return np.ones(self.size, bool) if self.held is None else ~self.held

    def cost(self) -> float:
        """Return the negative log posterior."""
        offset, precision = self.prior()
        pairs = zip(self.views, self.evidence, strict=True)
        seen = sum(part.cost(view) for view, parts in pairs for part in parts)
        return float(seen + precision @ offset**2 / 2)

    def prior(self) -> tuple[Floats, Floats]:
        """Return each unknown's distance from its prior's middle, and that prior's precision."""
        offset, sd = np.zeros(self.size), np.ones(self.size)
        for k, view in enumerate(self.views):
            places, skeleton = self.places(k), view.reel.skeleton
            offset[places[ZEROS]], sd[places[ZEROS]] = view.zeros, self.zero_sd
            offset[places[LENS]] = view.lens - [np.log(0.8 * max(view.reel.shape)), 0, 0]
            sd[places[LENS]] = _FOCAL_SD, _ASPECT_SD, _DISTORTION_SD
            offset[places[LATE]], sd[places[LATE]] = view.late_s, _LATE_SD_S
            sd[places[TURN]], sd[places[SHIFT]] = np.pi, 10 * skeleton.reach_m
            if view.parent != WORLD:
                offset[places[SHIFT]] = (
                    view.position_m - skeleton.centre_m[view.parent]
                ) @ view.rotation
                sd[places[SHIFT]] = _MOUNT_SD * skeleton.reach_m
        return offset, sd**-2.0

    def normals(self) -> list[list[Normal]]:
        """Return the normal equations of each view's evidence."""
        pairs = zip(self.views, self.evidence, strict=True)
        return [[part.normal(view) for part in parts] for view, parts in pairs]

    def system(self, normals: Sequence[Sequence[Normal]]) -> tuple[Floats, Floats]:
        """Return the gradient and the curvature of the cost, over all unknowns."""
        offset, precision = self.prior()
        gradient, curvature = precision * offset, np.diag(precision)
        for k, parts in enumerate(normals):
            places = self.places(k)
            for normal in parts:
                gradient[places] += normal.gradient.sum(axis=0)
                curvature[np.ix_(places, places)] += normal.curvature.sum(axis=0)
        return gradient, curvature

    def newton_step(self, gradient: Floats, curvature: Floats, damping: float = 0.0) -> Floats:
        """Solve for the change of the free unknowns."""
        free, step = self.free, np.zeros(self.size)
        among = curvature[np.ix_(free, free)]
        step[free] = -np.linalg.solve(among + damping * np.diag(np.diag(among)), gradient[free])
        return step

    def adjusted(self, iterations: int) -> "Bundle":
        """Return the bundle with its free unknowns fitted."""
        bundle, cost = self, self.cost()
        for _ in range(iterations):
            system = bundle.system(bundle.normals())
            for damping in (0.0, *_DAMPINGS):
                trial = bundle.moved(bundle.newton_step(*system, damping))
                if (gain := cost - trial.cost()) > 0:
                    bundle, cost = trial, cost - gain
                    break
            if not gain > _CONVERGED:
                break
        return bundle

    def covariance(
        self, normals: Sequence[Sequence[Normal]] | None = None, widening: float = 1.0
    ) -> Floats:
        """Return the free unknowns' covariance, from how far the blocks of evidence disagree.

        The curvature alone is added to that sandwich, for errors that all blocks share.
        `widening` multiplies the standard deviations, as far as the evidence sets them.
        """
        normals = self.normals() if normals is None else normals
        free, scatter = np.ix_(self.free, self.free), np.zeros((self.size, self.size))
        for k, parts in enumerate(normals):
            places = np.ix_(self.places(k), self.places(k))
            for normal in parts:
                scatter[places] += normal.gradient.T @ normal.gradient
        inverse = np.zeros_like(scatter)
        curvature, prior = self.system(normals)[1], np.diag(self.prior()[1])
        inverse[free] = np.linalg.inv(curvature[free])
        return np.asarray(inverse @ (widening**2 * (scatter + curvature - prior) + prior) @ inverse)
