"""Some numeric columns of a Parquet or Arrow file. The others, such as images, stay on disk."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from truetwin.core.arrays import Floats
from truetwin.errors import LogError

MAX_VALUES = 200_000_000
"""In the columns that are read, over a whole dataset: some 14 million frames of six joints."""

Chooser = Callable[[Sequence[str]], Sequence[str]]
"""Given a file's columns, names those to read."""


class UnreadableFileError(Exception):
    """One file is lost; the rest of its dataset may still be used."""

    def __init__(self, message: str, kind: str = "damaged_file") -> None:
        super().__init__(message)
        self.kind = kind


def is_arrow(head: bytes) -> bool:
    """Tell Parquet and both kinds of Arrow file by their first bytes."""
    return head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"))


def read_columns(file: Path, choose: Chooser, budget: int) -> pa.Table:
    """Read the chosen columns, if they hold no more than `budget` values."""
    with file.open("rb") as stream:
        head = stream.read(8)
        stream.seek(max(file.stat().st_size - 4, 0))
        tail = stream.read(4)
    if not head:
        raise UnreadableFileError(f"{file} is empty.")
    if head.startswith(b"version "):
        raise UnreadableFileError(f"{file} is a Git LFS pointer, not data. Run `git lfs pull`.")
    if head.startswith(b"PAR1") and tail != b"PAR1":
        raise UnreadableFileError(
            f"{file} is cut short: it has no Parquet footer, as when a recorder is killed before"
            " it closes the file.",
            "missing_footer",
        )
    if head.startswith(b"PAR1") or not is_arrow(head):
        return _from_parquet(file, choose, budget)
    opener = pa.ipc.open_file if head.startswith(b"ARROW1") else pa.ipc.open_stream
    with pa.memory_map(str(file)) as source:
        return _from_arrow(file, opener(source), choose, budget)


def _from_parquet(file: Path, choose: Chooser, budget: int) -> pa.Table:
    with pq.ParquetFile(file) as parquet:
        schema = parquet.schema_arrow
        columns = _chosen(file, schema, choose)
        _check_size(file, _stored_values(parquet, [schema.field(name) for name in columns]), budget)
        return parquet.read(columns)


def _from_arrow(file: Path, reader: Any, choose: Chooser, budget: int) -> pa.Table:
    columns = _chosen(file, reader.schema, choose)
    count = getattr(reader, "num_record_batches", None)
    batches, values = [], 0
    for whole in reader if count is None else map(reader.get_batch, range(count)):
        batch = whole.select(columns)
        batch.validate(full=True)
        values += batch.nbytes // 4
        _check_size(file, values, budget)
        batches.append(batch)
    return pa.Table.from_batches(batches, pa.schema([reader.schema.field(c) for c in columns]))


def _chosen(file: Path, schema: pa.Schema, choose: Chooser) -> list[str]:
    columns = list(dict.fromkeys(choose(schema.names)))
    for name in columns:
        if schema.names.count(name) > 1:
            raise UnreadableFileError(f"{file} has two columns named {name!r}.")
        kind = _storage(schema.field(name).type)
        kind = getattr(kind, "value_type", kind)
        if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            raise UnreadableFileError(f"In {file}, {name!r} holds {str(kind)[:60]}, not numbers.")
    return columns


def _stored_values(parquet: pq.ParquetFile, fields: Sequence[pa.Field]) -> int:
    """Return rows times width.

    The footer has each column's exact count, but pyarrow aborts the process on reaching a damaged
    one through `RowGroupMetaData.column`.
    """
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    rows = sum(abs(int(group.num_rows)) for group in groups)
    return rows and rows * sum(_width(parquet, field) for field in fields)


def _width(parquet: pq.ParquetFile, field: pa.Field) -> int:
    kind = _storage(field.type)
    if pa.types.is_fixed_size_list(kind) or not hasattr(kind, "value_type"):
        return int(getattr(kind, "list_size", 1))
    first = next(parquet.iter_batches(1, row_groups=[0], columns=[field.name]), None)
    return max(as_matrix(pa.chunked_array(first.columns)).shape[1], 1) if first else 1


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def _check_size(file: Path, values: int, budget: int) -> None:
    if values > budget:
        raise LogError(
            f"With {file}, the dataset passes the limit of {MAX_VALUES:,} values."
            " Pass some of its data files instead."
        )


def as_matrix(column: pa.ChunkedArray) -> Floats:
    """Return numbers or lists as (rows, width). Rows that are null, or of an odd width, are NaN."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if not hasattr(array.type, "value_type"):
        return _floats(array)[:, None]
    if pa.types.is_fixed_size_list(array.type) and not array.null_count:
        return _floats(array.flatten()).reshape(len(array), array.type.list_size)
    lengths = pc.fill_null(pc.list_value_length(array), 0).to_numpy()
    if not lengths.any():
        return np.empty((len(array), 0))
    width = int(np.argmax(np.bincount(lengths)[1:])) + 1
    whole = lengths == width
    if whole.all():
        return _floats(array.flatten()).reshape(-1, width)
    if len(array) * width > MAX_VALUES // 2:
        raise ValueError(f"its rows have from {lengths.min()} to {lengths.max()} joints.")
    filled = np.full((len(array), width), np.nan)
    filled[whole] = _floats(array.filter(pa.array(whole)).flatten()).reshape(-1, width)
    return filled


def _floats(array: pa.Array) -> Floats:
    if array.type not in (pa.float32(), pa.float64()):
        array = array.cast(pa.float64(), safe=False)
    return np.asarray(array.to_numpy(zero_copy_only=False))
