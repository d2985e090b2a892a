"""A Parquet file, or a folder of them, which pyarrow reads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from .cells import tidy
from .rows import FileRows, Request

_UNNAMED_INDEX = r"__index_level_\d+__|__null_dask_index__"  # as pandas and Dask store one


def read(path: Path, request: Request) -> Iterator[FileRows]:
    dataset = ds.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
    # So that part.10 comes after part.9.
    parts = sorted(
        dataset.get_fragments(),
        key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part.path),
    )
    if not parts:
        raise ValueError("The folder holds no Parquet file.")
    size = request.block_rows(len(dataset.schema))
    tables = (table for part in parts for table in _tables(part, size))
    header: list[str] = []
    done = 0
    for table in tables if size else [pa.concat_tables(tables, promote_options="permissive")]:
        header = header or table.column_names
        if set(header) != set(table.column_names):
            raise ValueError("The folder's files have different columns.")
        names = ["" if re.fullmatch(_UNNAMED_INDEX, name) else tidy(name) for name in header]
        columns = [pd.arrays.ArrowExtensionArray(table[name]) for name in header]
        yield FileRows(header, names, columns, done + 1 + np.arange(len(table)))
        done += len(table)


def _tables(part: Any, size: int | None) -> Iterator[Any]:
    """A file's rows, with the columns that its path and pandas' notes hold."""
    file = pq.ParquetFile(
        part.path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = (group.column(j) for group in groups for j in range(group.num_columns))
    # The order of categories is that of their dictionary, which a writer may leave out.
    unordered = {chunk.path_in_schema for chunk in chunks if not chunk.has_dictionary_page}
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = [index for index in indexes if isinstance(index, dict) and index["name"]]
    done = 0
    for batch in file.iter_batches(size) if size and file.metadata.num_rows else [file.read()]:
        positions = done + np.arange(len(batch))
        columns = {str(one["name"]): one["start"] + one["step"] * positions for one in ranges}
        columns |= {name: _plain(batch[name], name in unordered) for name in batch.column_names}
        keys = ds.get_partition_keys(part.partition_expression)
        yield pa.table({name: pa.repeat(key, len(batch)) for name, key in keys.items()} | columns)
        done += len(batch)


def _plain(column: Any, is_unordered: bool) -> Any:
    if column.type == pa.uuid():
        return pa.array(
            [None if one is None else str(one) for one in column.to_pylist()], pa.string()
        )
    if pa.types.is_dictionary(column.type) and is_unordered:
        return column.cast(column.type.value_type)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(views.get(column.type, column.type))
