"""Boosted trees: fitted by scikit-learn, and kept as plain arrays so that no pickle is needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import compiled

_BLOCK = 32  # rows that go down a tree together
_ROWS_A_TREE = 3000  # drawn anew for each. More cost time, and gained little in cross-validation.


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
        itself = np.arange(nodes)[:, None]
        if not (
            self.links.shape == (nodes, 3)
            and self.links.dtype.kind == self.roots.dtype.kind == "i"
            and self.roots.ndim == self.values.ndim == 1
            and ((self.roots >= 0) & (self.roots < nodes)).all()
            and np.where(inner, (children > itself) & (children < nodes), children == itself).all()
        ):
            raise ValueError("its trees are malformed")

    @classmethod
    def fit(cls, features: Floats, target: Floats, **settings: Any) -> "Forest":
        """Fit a `GradientBoostingRegressor` with these settings."""
        # The histogram one is as quick on all rows, but has no public way to read its trees.
        from sklearn.ensemble import GradientBoostingRegressor

        share = min(1.0, _ROWS_A_TREE / len(target))
        return cls.of(GradientBoostingRegressor(subsample=share, **settings).fit(features, target))

    @classmethod
    def of(cls, regressor: Any) -> "Forest":
        """Copy a regressor's trees."""
        roots, links, values, first = [], [], [], 0
        for tree in (estimator.tree_ for estimator in regressor.estimators_[:, 0]):
            leaf, itself = tree.children_left < 0, np.arange(tree.node_count)
            sides = first + np.where(leaf, itself, [tree.children_left, tree.children_right])
            links.append(np.column_stack([np.where(leaf, -1, tree.feature), *sides]))
            values.append(
                np.where(leaf, regressor.learning_rate * tree.value.ravel(), tree.threshold)
            )
            roots.append(first)
            first += tree.node_count
        baseline = regressor.init_.constant_.item()
        return cls(baseline, np.array(roots), np.vstack(links), np.concatenate(values))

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
