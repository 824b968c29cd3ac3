"""Which mechanisms a kernel holds, and where their parameters lie in its input."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.twin.engines.drive import Switched
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.mechanism import AnyMechanism


class Site(NamedTuple):
    """A mechanism at one joint, or at the whole arm if `joint` is None."""

    mechanism: AnyMechanism
    joint: int | None


Settings = Mapping[Site, Mapping[str, float | Floats]]
"""The mechanisms that are on, with each parameter as one number or one a candidate."""


class Layout:
    """One row for each switch and each parameter."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self.sites = tuple(sites)
        keys = [(site, name) for site in sites for name in (None, *site.mechanism.parameters())]
        self._rows = {key: row for row, key in enumerate(keys)}

    def bind(self, program: Program, joint: int | None) -> list[Switched]:
        """Create the mechanisms of one joint, with the program's inputs as their parameters."""
        inputs = program.graph.inputs("parameter", len(self._rows))
        members = []
        for site in self.sites:
            if site.joint == joint:
                values = {n: inputs[self._rows[site, n]] for n in site.mechanism.parameters()}
                members.append(Switched(site.mechanism(**values), inputs[self._rows[site, None]]))
        return members

    def __len__(self) -> int:
        return len(self._rows)

    def table(self, settings: Settings, dtype: type) -> Floats:
        """Return (rows, candidates)."""
        sizes = [np.size(value) for values in settings.values() for value in values.values()]
        # Mechanisms that are off get ones, which are safe to divide by.
        table: Floats = np.ones((len(self), max(sizes, default=1)), dtype)
        for site in self.sites:
            table[self._rows[site, None]] = site in settings
        for site, values in settings.items():
            for name, value in values.items():
                table[self._rows[site, name]] = value
        return table

    def pack(self, settings: Settings, lanes: int, dtype: type) -> tuple[Floats, int]:
        """Return (blocks, rows, lanes), and the number of candidates before padding."""
        table = self.table(settings, dtype)
        count = table.shape[1]
        table = np.hstack([table, np.repeat(table[:, :1], -count % lanes, axis=1)])
        blocks = table.reshape(len(table), -1, lanes).transpose(1, 0, 2)
        return np.ascontiguousarray(blocks), count
