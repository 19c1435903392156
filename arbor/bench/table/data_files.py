"""Gives the text of each split's files piece by piece, so that no file is ever whole in memory."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from arbor.bench.table.cells import Cells, Integers, Table, rows_per_batch
from arbor.bench.table.splitting import Splits

SCORED_SPLITS = ("dev", "test", "final")
_MIN_BATCH_ROWS = 100


@dataclass(frozen=True)
class CsvFile:
    """Some rows of some columns. Iterating over it gives its text."""

    columns: dict[str, Cells]
    rows: Integers
    numbers: dict[str, Integers]  # further columns, with a value for each of `rows`

    def __iter__(self) -> Iterator[str]:
        yield _to_csv([[*self.columns, *self.numbers]])
        sized = [*self.columns.values()] or [pa.array(self.rows)]
        size = max(_MIN_BATCH_ROWS, rows_per_batch(sized))
        for start in range(0, len(self.rows), size):
            batch = slice(start, start + size)
            columns = [cells.take(self.rows[batch]).to_pylist() for cells in self.columns.values()]
            columns += [numbers[batch].tolist() for numbers in self.numbers.values()]
            yield _to_csv(zip(*columns, strict=True))


def data_files(
    table: Table, inputs: list[str], target_name: str, splits: Splits
) -> dict[str, Iterable[str]]:
    """Return each data file by its name. Only train has its labels beside its inputs."""
    input_columns = {name: table.columns[name] for name in inputs}
    kept = {*inputs, target_name}
    train_columns = {name: cells for name, cells in table.columns.items() if name in kept}
    labels = {"label": table.columns[target_name]}

    files: dict[str, Iterable[str]] = {}
    files["train.csv"] = CsvFile(train_columns, splits.rows["train"], {})
    if splits.folds is not None:
        files["train_folds.csv"] = CsvFile({}, splits.rows["train"], {"fold": splits.folds})
    for split in SCORED_SPLITS:
        rows = splits.rows[split]
        files[f"{split}.csv"] = CsvFile(input_columns, rows, {})
        files[f"{split}_labels.csv"] = CsvFile(labels, rows, {"unit": splits.units[split]})
    return files


def _to_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
