"""Read a generated dataset without truetwin's own readers."""

import json

import numpy as np
import pyarrow.parquet as pq


def journal_of(dataset):
    return [
        json.loads(line) for line in (dataset / "truetwin/journal.jsonl").read_text().splitlines()
    ]


def episodes_of(dataset):
    table = pq.read_table(sorted(dataset.glob("data/*/*.parquet"))[0]).to_pydict()
    columns = {key: np.array(values) for key, values in table.items()}
    numbers = columns["episode_index"]
    return [{key: rows[numbers == k] for key, rows in columns.items()} for k in np.unique(numbers)]
