"""Split delimited text into a header and columns, and turn columns into numbers."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from truetwin.core.arrays import Floats
from truetwin.core.text import read_text
from truetwin.errors import LogError, first_line

_DELIMITERS = (",", ";", "\t", "|", " ")
_MOST_TITLE_LINES = 50
_MOST_COLUMNS = 10_000
_MOST_WRAPS = 200
_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z]+(/0)?!)")  # and not a spreadsheet's #DIV/0!
_MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "null", "none", "-"])
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[iI]nf(inity)?)$"
_GROUP_GAP = r"(\d)[ \x{a0}\x{202f}'\x{2019}](\d{3})"  # 1 234 or 1'234
_GROUPED = r"^[+-]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$"  # 1,234.5 or 1,234,567
_GROUPED_DECIMAL_COMMA = r"^[+-]?\d{1,3}((\.\d{3})+,\d*|(\.\d{3}){2,})$"


@dataclass(frozen=True)
class Cells:
    """A table of text. Empty rows, comments and repeated headers are gone."""

    path: Path
    header: tuple[str, ...]
    table: pa.Table
    line_numbers: Sequence[int]  # in the file, of each row
    delimiter: str

    def text(self, column: int) -> pa.Array:
        """Return a column without the spaces around its cells."""
        return pc.utf8_trim_whitespace(self.table.column(column).combine_chunks())

    def numbers(self, column: int) -> Floats:
        """Return a column as numbers, NaN where a cell is empty."""
        cells = self.text(column)
        try:
            return to_numbers(cells)
        except NotANumberError as error:
            raise self.error(error.index, column, "is not a number") from None

    def error(self, row: int, column: int, problem: str) -> LogError:
        """Describe a bad cell by its place."""
        cell = self.text(column)[row].as_py()
        return LogError(
            f"{self.path}, line {self.line_numbers[row]}, column {self.header[column]!r}:"
            f" {cell[:60]!r} {problem}. Correct or remove that line."
        )


class NotANumberError(ValueError):
    """A cell that cannot be read, by its index."""

    def __init__(self, index: int) -> None:
        self.index = index


def to_numbers(cells: pa.Array) -> Floats:
    """Read cells with either decimal mark, and any grouping that is beyond doubt."""
    try:
        return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        pass
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    for _ in range(2):  # Matches cannot overlap, so one pass joins only every other group.
        cells = pc.replace_substring_regex(cells, _GROUP_GAP, r"\1\2")
    missing = pc.is_in(pc.utf8_lower(cells), _MISSING)

    def some(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    if some(_GROUPED):
        cells = pc.replace_substring(cells, ",", "")
    elif some(_GROUPED_DECIMAL_COMMA):
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    else:
        cells = pc.replace_substring(cells, ",", ".")
    readable = pc.or_(missing, pc.match_substring_regex(cells, _NUMBER))
    if not pc.all(readable).as_py():
        raise NotANumberError(pc.index(readable, False).as_py())
    numbers = pc.cast(pc.if_else(missing, "nan", cells), pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def read_cells(
    path: Path, is_header: Callable[[Sequence[str]], bool], *, wrapped_cells: bool = False
) -> Cells:
    """Read a table whose header is the first line that `is_header` accepts, or else its widest."""
    lines = read_text(path).split("\n")
    if wrapped_cells:
        _unwrap(lines)
    start, delimiter, header = _find_header(path, lines, is_header)
    kept = [
        (number, line)
        for number, line in enumerate(lines[start + 1 :], start + 2)
        if line.strip(',;|" \t') and not _COMMENT.match(line) and line != lines[start]
    ]
    if not kept:
        raise LogError(f"{path} has a header but no rows.")
    numbers, rows = zip(*kept, strict=True)
    if delimiter == " ":
        rows = tuple(" ".join(row.split()) for row in rows)
    # Spreadsheets and loggers leave empty columns at the end, in the header or in the rows.
    first_row = _split(rows[0], delimiter)
    if len(first_row) > len(header) and not any(first_row[len(header) :]):
        header += [""] * (len(first_row) - len(header))
    while len(header) > len(first_row) and not header[-1]:
        header.pop()
    table = _parse(path, rows, numbers, delimiter, len(header))
    return Cells(path, tuple(header), table, numbers, delimiter)


def _unwrap(lines: list[str]) -> None:
    """Join the lines of quoted cells, which NumPy wraps and indents. Line numbers are kept."""
    first = 0
    for index, line in enumerate(lines):
        if line.startswith(" ") and 0 < index - first < _MOST_WRAPS and lines[first].count('"') % 2:
            lines[first], lines[index] = lines[first] + line, ""
        else:
            first = index


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _readings(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each early line under each delimiter; the first one that splits a line comes first."""
    filled = ((index, line) for index, line in enumerate(lines) if line.strip())
    for index, line in itertools.islice(filled, _MOST_TITLE_LINES):
        line = line.lstrip("#% ")
        marks = sorted((mark for mark in _DELIMITERS[:-1] if mark in line), key=line.count)
        for delimiter in reversed(marks or [" "]):
            cells = _split(line, delimiter)
            if sum(map(bool, cells)) >= 2 and len(cells) <= _MOST_COLUMNS:
                yield index, delimiter, cells


def _find_header(
    path: Path, lines: list[str], is_header: Callable[[Sequence[str]], bool]
) -> tuple[int, str, list[str]]:
    readings = list(_readings(lines))
    for reading in readings:
        if is_header(reading[2]):
            return reading
    worded = [r for r in readings if not any(re.match(_NUMBER, cell) for cell in r[2])]
    if not worded:
        raise LogError(f"{path} has no header line that names its columns.")
    return max(worded, key=lambda r: (r[1] != " ", sum(map(bool, r[2])), -r[0]))


def _parse(
    path: Path, rows: Sequence[str], numbers: Sequence[int], delimiter: str, width: int
) -> pa.Table:
    names = [str(column) for column in range(width)]
    body = "\n".join(rows) + "\n"
    if delimiter != " " and f'{delimiter} "' in body:  # Arrow sees a quote only at a cell's start.
        body = re.sub(rf'("[^"\n]*")|(?<={re.escape(delimiter)}) (?=")', r"\1", body)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if table.num_rows == len(rows) and rows[-1].count('"') % 2 == 0:
            return table
        cause = "a quotation mark is not closed"
    except pa.ArrowException as error:
        cause = first_line(error)
    for number, row in zip(numbers, rows, strict=True):
        if (count := len(_split(row, delimiter))) != width or row.count('"') % 2:
            cut = " The file seems cut short." if number == numbers[-1] else ""
            fault = f"has {count} cells where the header has {width}"
            fault = fault if count != width else "ends inside a quotation"
            raise LogError(f"{path}, line {number} {fault}.{cut} Correct or remove that line.")
    raise LogError(f"{path} is not a readable table: {cause}.")
