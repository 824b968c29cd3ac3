"""Boosted trees: fitted by scikit-learn, and kept as plain arrays so that no pickle is needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled

_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees' nodes in one table."""

    baseline: float
    roots: Ints  # (trees,)
    links: Ints  # (nodes, 3) the feature, and both children; for a leaf, -1 and itself twice
    values: Floats  # (nodes,) the threshold, or a leaf's prediction

    def __post_init__(self) -> None:
        # The compiled loop checks nothing, and these arrays may come from a file.
        nodes, children, inner = len(self.values), self.links[:, 1:], self.links[:, :1] >= 0
        own = np.arange(nodes)[:, None]
        if not (
            self.links.shape == (nodes, 3)
            and self.links.dtype.kind == self.roots.dtype.kind == "i"
            and self.roots.ndim == self.values.ndim == 1
            and ((self.roots >= 0) & (self.roots < nodes)).all()
            and np.where(inner, (children > own) & (children < nodes), children == own).all()
        ):
            raise ValueError("its trees are malformed")

    @classmethod
    def fit(cls, features: Floats, target: Floats, **settings: Any) -> "Forest":
        """Fit a `HistGradientBoostingRegressor` with these settings, on one thread."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        with threadpool_limits(1, user_api="openmp"):
            return cls.of(HistGradientBoostingRegressor(**settings).fit(features, target))

    @classmethod
    def of(cls, regressor: Any) -> "Forest":
        """Copy a regressor's trees. They have no public name, so a test guards this."""
        trees = [predictor.nodes for (predictor,) in regressor._predictors]
        sizes = [len(tree) for tree in trees]
        roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
        leaf, first = nodes["is_leaf"] > 0, np.repeat(roots, sizes)
        feature = np.where(leaf, -1, nodes["feature_idx"])
        children = [
            np.where(leaf, np.arange(len(nodes)), first + nodes[side]) for side in ("left", "right")
        ]
        links = np.column_stack([feature, *children])
        values = np.where(leaf, nodes["value"], nodes["num_threshold"])
        return cls(regressor._baseline_prediction.item(), roots, links.astype(np.int64), values)

    def predict(self, features: Floats) -> Floats:
        """Return one value for each of (rows, features)."""
        if self.links[:, 0].max() >= features.shape[1]:
            raise ValueError("its trees use features that do not exist")
        table = np.ascontiguousarray(features, np.float32)
        return np.asarray(self.baseline + _sum_of_trees(table, self.roots, self.links, self.values))


@compiled(nogil=True)
def _sum_of_trees(features: Floats, roots: Ints, links: Ints, values: Floats) -> Floats:
    """Move a block of rows down each tree in step, which leaves no branch to mispredict."""
    total, nodes = np.zeros(len(features)), np.empty(_BLOCK, np.uint64)
    for first in range(0, len(features), _BLOCK):
        block, sums = features[first : first + _BLOCK], total[first : first + _BLOCK]
        for root in roots:
            nodes[:], inner = root, 1
            while inner:
                inner = 0
                for row in range(len(block)):
                    node = nodes[row]
                    feature = links[node, 0]
                    child = links[node, np.uint64(1 + (block[row, max(feature, 0)] > values[node]))]
                    nodes[row] = child
                    inner |= links[np.uint64(child), 0] >= 0
            for row in range(len(block)):
                sums[row] += values[nodes[row]]
    return total
