"""Sparse regression: the few plain laws whose sum explains most.

Near a balance, as of a drive and a drag, neither term explains anything alone.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.regression import Draft, Regression

_MOST_TERMS, _BEAM, _FIRST_BEAM, _FOUND = 4, 40, 150, 6
_APART = 1e-5  # of its square, that a term must keep beside the others


@np.errstate(all="ignore")
def sums(regression: Regression, drafts: Sequence[Draft], to_beat: float) -> list[Theory]:
    """Return the best sets of laws, if they cost less than `to_beat`."""
    channel, errors, laws, rows = regression.channel, regression.errors, list[Law](), []
    groups: dict[object, list[Draft]] = {}
    for draft in drafts:
        groups.setdefault((draft.incident.pairs, draft.effect), []).append(draft)
    for own in groups.values():
        pairs, effect = own[0].incident.pairs, own[0].effect.expression
        shapes = np.array([pairs.shape(one.when, one.shape) for one in own])
        rows.append(regression.responses(pairs, effect, shapes)[0])
        laws += [one.law for one in own]
    if not laws:
        return []
    laws, columns = laws + regression.helpers, np.vstack([*rows, regression.helps])
    sizes, prices = np.linalg.norm(columns, axis=1), np.array([own.price for own in laws])
    usable = np.isfinite(sizes) & (sizes > 0)
    columns, prices = np.nan_to_num(columns / sizes[:, None]) * usable[:, None], prices / usable
    beam, found = [list[int]()], dict[frozenset[int], float]()
    for count in range(_MOST_TERMS):
        bases = np.linalg.qr(columns[np.array(beam, int)].mT)[0].mT  # (beam, count, samples)
        left = errors - np.einsum("bk,bks->bs", bases @ errors, bases)
        kept = 1 - ((bases.reshape(-1, len(errors)) @ columns.T) ** 2).reshape(
            len(beam), count, len(laws)
        ).sum(axis=1)
        losses = ((left**2).sum(axis=1)[:, None] - (left @ columns.T) ** 2 / kept).clip(0) / 2
        costs = channel.cost(losses) + prices + prices[np.array(beam, int)].sum(axis=1)[:, None]
        costs[~(kept > _APART)] = np.inf
        # Terms that do just the same would fill the beam, so the cheapest speaks for all.
        grown: dict[float, list[int]] = {}
        best = np.argsort(costs, axis=None)[: 10 * _FIRST_BEAM]
        for k, j in zip(*np.unravel_index(best, costs.shape), strict=True):
            if costs[k, j] < np.inf and (key := float(f"{losses[k, j]:.5g}")) not in grown:
                grown[key] = [*beam[k], int(j)]
                found[frozenset(grown[key])] = costs[k, j]
        beam = list(grown.values())[: _BEAM if count else _FIRST_BEAM]
        beam += [[j] for j in range(len(laws) - len(regression.helpers), len(laws)) if not count]
        if not beam:
            break
    theories = []
    for chosen in map(sorted, itertools.islice(sorted(found, key=found.__getitem__), 60)):
        amounts = np.linalg.lstsq(columns[chosen].T, errors, rcond=None)[0] / sizes[chosen]
        theory = tuple(
            regression.helping(laws[k], own)
            if laws[k].does.setting
            else replace(laws[k], amounts=(float(own),))
            for k, own in zip(chosen, amounts, strict=True)
        )
        if all(own.amounts[0] > 0 for own in theory if own.does.setting) and all(amounts):
            cost = found[frozenset(chosen)] + sum(map(channel.oddness, theory))
            theories += [(cost, theory)] * bool(cost < to_beat)
    return [own for _, own in sorted(theories, key=lambda own: own[0])[:_FOUND]]
