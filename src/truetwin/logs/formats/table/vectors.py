"""Table cells that each hold a vector, as JSON, Python or NumPy prints it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truetwin.core.arrays import Bools, Floats, Ints

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_ABSENT = pa.array(["nan", "none", "null", "na", "n/a", "#n/a", "<na>", "-"])
_DECORATION = r",\s*dtype=[\w.]+|\b(np\.|numpy\.)?(float(16|32|64)|array|tensor)\b"
_BRACKETED = r"^(\[[^][]*\]|\[\[[^][]*\]\]|\{\s*\}|[^][{}]*)$"
_DECIMAL_COMMAS = r";|\d,\d+\s+-?\d"  # [0,5; 1,5] or [0,5 1,5]
_LARGEST = 1e15


@dataclass(frozen=True)
class Vectors:
    """A column of vectors. Faults are marked, because only some rows may matter."""

    values: Floats  # all rows' numbers in one line; NaN where one is absent or unreadable
    offsets: Ints  # (rows + 1,) into `values`
    absent: Bools  # (rows,) empty, or with a NaN in it
    unreadable: Bools  # (rows,)

    @property
    def lengths(self) -> Ints:
        """The number of values in each row."""
        return np.diff(self.offsets)

    def take(self, rows: Ints, width: int) -> Floats:
        """Return (rows, width), for rows that have that many values."""
        return np.take(self.values, self.offsets[rows, None] + np.arange(width))


def parse_vectors(cells: pa.Array) -> Vectors:
    """Read a column of text."""
    text = pc.replace_substring(pc.utf8_lower(cells), "\N{MINUS SIGN}", "-")
    if pc.any(pc.match_substring(text, "(")).as_py():
        text = pc.replace_substring_regex(text, _DECORATION, "")
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[()]", " "))
    whole = _matches(text, _BRACKETED) & ~_matches(text, r",\s*,|\[\s*,")
    commas = pc.match_substring_regex(text, _DECIMAL_COMMAS)
    if pc.any(commas).as_py():
        pointed = pc.replace_substring(pc.replace_substring(text, ",", "."), ";", " ")
        text = pc.if_else(commas, pointed, text)
    text = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[]{} \t")
    lists = pc.utf8_split_whitespace(pc.if_else(pc.equal(text, ""), "nan", text))
    words, offsets = lists.flatten(), lists.offsets.to_numpy().astype(np.int64)

    absent = pc.is_in(words, _ABSENT)
    numbers = pc.if_else(absent, "nan", words)
    try:
        values = pc.cast(numbers, pa.float64())
    except pa.ArrowInvalid:
        readable = pc.match_substring_regex(words, _NUMBER)
        values = pc.cast(pc.if_else(readable, words, "nan"), pa.float64())
    values, absent = (a.to_numpy(zero_copy_only=False) for a in (values, absent))
    faulty = ~absent & ~(np.abs(values) < _LARGEST)
    absent_rows, faulty_rows = (np.logical_or.reduceat(a, offsets[:-1]) for a in (absent, faulty))
    return Vectors(values, offsets, absent_rows & whole & ~faulty_rows, faulty_rows | ~whole)


def spell_vector(values: list[float]) -> str:
    """Write a vector as JSON."""
    return "[" + ", ".join(f"{value:.9g}" for value in values) + "]"


def _matches(text: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False))
