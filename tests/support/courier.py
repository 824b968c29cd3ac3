"""The courier task one episode at a time, in plain Python, sharing no code with the product."""

from dataclasses import dataclass, replace

import numpy as np

STEPS = [(1, 0), (-1, 0), (0, 1), (0, -1)]
BOARD = {(row, column) for row in range(8) for column in range(8)}


@dataclass(frozen=True)
class Courier:
    walls: frozenset
    depots: tuple
    package: int
    destination: int
    at: tuple
    carrying: bool = False

    @classmethod
    def of(cls, states, k):
        """Copy one of the product's states."""
        return cls(
            frozenset(divmod(int(cell), 8) for cell in np.flatnonzero(states.walls[k])),
            tuple(divmod(int(cell), 8) for cell in states.depots[k]),
            int(states.package[k]),
            int(states.destination[k]),
            divmod(int(states.courier[k]), 8),
            bool(states.carrying[k]),
        )

    @classmethod
    def seen_in(cls, observation):
        """Decode an observation. The depots that do not matter are numbered in any order."""
        walls, depots, (at,), package, (destination,), carrying = (
            [tuple(cell) for cell in np.argwhere(grid).tolist()]
            for grid in observation[:384].reshape(6, 8, 8)
        )
        last = round(observation[387] * 5)
        first = (last + 1) % 6 if carrying else round(observation[386] * 6)
        known = {last: destination} | ({first: package[0]} if package else {})
        spare = [cell for cell in depots if cell not in known.values()]
        numbered = tuple(known[k] if k in known else spare.pop() for k in range(6))
        return cls(frozenset(walls), numbered, first, last, at, bool(carrying))

    @property
    def target(self):
        return self.depots[self.destination if self.carrying else self.package]

    def mask(self):
        moves = [cell in BOARD and cell not in self.walls for cell in around(self.at)]
        there = self.at == self.target
        return [*moves, there and not self.carrying, there and self.carrying]

    def after(self, action, stalled=False):
        if action >= 4:
            return replace(self, carrying=True)
        return self if stalled else replace(self, at=around(self.at)[action])

    def observation(self):
        grid = np.zeros((6, 8, 8))
        package = [] if self.carrying else [self.depots[self.package]]
        marked = [self.walls, self.depots, [self.at], package, [self.depots[self.destination]]]
        for channel, cells in enumerate([*marked, BOARD if self.carrying else []]):
            for row, column in cells:
                grid[channel, row, column] = 1
        (row, column), (to_row, to_column) = self.at, self.target
        rest = [row / 7, column / 7, 1 if self.carrying else self.package / 6]
        rest += [self.destination / 5, self.carrying, to_row / 7, to_column / 7]
        rest += [(to_row - row) / 7, (to_column - column) / 7]
        return np.array([*grid.ravel(), *rest, *(not own for own in self.mask()[:4])], np.float32)

    def shortest(self):
        steps = flood(self.walls, self.at)[self.target] + 1
        return steps if self.carrying else steps + self.after_pickup().shortest()

    def after_pickup(self):
        return replace(self, at=self.target, carrying=True)

    def expert(self):
        legal = [action for action in range(6) if self.mask()[action]]
        return min(legal, key=lambda action: 0 if action == 5 else self.after(action).shortest())

    def route(self):
        """Return the expert's cells from here to the delivery."""
        action = self.expert()
        return [self.at] if action == 5 else [self.at, *self.after(action).route()]

    def score(self, policy, stalls):
        state = self
        for step in range(96):
            if (action := policy(state)) == 5:
                return 100 * (0.9 + 0.1 * self.shortest() / (step + 1))
            state = state.after(action, stalls[step])
        return 0.0


def around(cell):
    return [(cell[0] + down, cell[1] + right) for down, right in STEPS]


def flood(walls, start):
    """Return the moves from the start to each cell that it can reach."""
    moves, queue = {start: 0}, [start]
    for cell in queue:
        for beside in around(cell):
            if beside in BOARD and beside not in walls and beside not in moves:
                moves[beside] = moves[cell] + 1
                queue.append(beside)
    return moves


def network_policy(arrays):
    def policy(state):
        hidden = np.maximum(state.observation() @ arrays["w1"] + arrays["b1"], 0)
        logits = np.maximum(hidden @ arrays["w2"] + arrays["b2"], 0) @ arrays["w3"] + arrays["b3"]
        mask = state.mask()
        return max((action for action in range(6) if mask[action]), key=lambda own: logits[own])

    return policy
