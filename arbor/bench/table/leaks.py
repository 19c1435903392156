"""Warnings of what would let a model score well on this table without having learned anything."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from arbor.bench.table.reading import MISSING
from arbor.bench.table.target import Target

_MOST_ROWS = 20_000  # that are looked at for each column
_GIVEN_AWAY = 0.05  # of the error that a constant guess makes
_LOPSIDED = 0.9


def warnings(inputs: pd.DataFrame, target: Target, splits: "pd.Series[str]") -> Iterator[str]:
    """`inputs` are in the order of `splits`."""
    yield from _duplicates(inputs.assign(**{target.name: target.values}), splits)
    known, others = (
        inputs[rows].iloc[:_MOST_ROWS] for rows in (splits == "train", splits != "train")
    )
    for name in inputs.columns:
        if _error_left(known[name], others[name], target) <= _GIVEN_AWAY:
            yield (
                f"The column {name!r} gives {target.name} away: it predicts nearly every row by itself. "
                f"If it isn't known when a prediction is needed, add --drop {shlex.quote(name)}."
            )
    share = target.values.value_counts(normalize=True)
    if target.metric == "accuracy" and share.iloc[0] >= _LOPSIDED:
        better = "auc" if len(share) == 2 else "f1_macro"
        yield f"Always saying {share.index[0]} has an accuracy of {share.iloc[0]:.0%}. --metric {better} tells more."


def _duplicates(table: pd.DataFrame, splits: "pd.Series[str]") -> Iterator[str]:
    """A copy of a row often has an id of its own."""
    ids = [
        name for name in table.columns[:-1] if table[name].is_unique and _is_id(name, table[name])
    ]
    rows = pd.util.hash_pandas_object(
        table.drop(columns=ids if len(ids) < table.shape[1] - 1 else []), index=False
    )
    is_open = splits.isin(["train", "dev"])
    if count := int(rows[~is_open].isin(rows[is_open]).sum()):
        yield (
            f"{count:,} of the {int((~is_open).sum()):,} held-out rows are duplicates of rows in train or dev, "
            "so memorising would pay. If they are copies, remove them, or keep them together with --group."
        )


def _is_id(name: str, cells: "pd.Series[str]") -> bool:
    return name.lower().endswith(("id", "index", "key")) or not cells.str.contains(r"[\s.]").any()


def _error_left(known: "pd.Series[str]", others: "pd.Series[str]", target: Target) -> float:
    """Of a guess from this column alone: the answer of the known row that is nearest in it."""
    answers: pd.Series[Any] = target.values if target.classes else target.values.astype(float)
    learned, wanted = answers[known.index], answers[others.index]
    usual = "mean" if not target.classes else lambda values: values.mode().iloc[0]
    cells = pd.concat([known, others])
    is_missing = cells.str.fullmatch(MISSING)
    numbers = pd.to_numeric(cells.mask(is_missing), errors="coerce").astype(float)
    if np.isfinite(numbers[~is_missing]).all() and not is_missing.all():
        places = numbers.fillna(numbers.min() - 1e9 * (1 + numbers.max() - numbers.min()))
        ordered = pd.Series(learned.to_numpy(), places[known.index].to_numpy()).sort_index(
            kind="stable"
        )
        ordered = ordered[~ordered.index.duplicated()]
        guesses = ordered.reindex(places[others.index], method="nearest").to_numpy()
    else:  # a value that is new tells only that it is there
        filled = learned[known != ""]
        seen = learned.groupby(known).first()
        guesses = (
            others.map(seen).fillna((filled if len(filled) else learned).agg(usual)).to_numpy()
        )
    constant = learned.agg(usual)
    errors = [
        ((wanted != it) if target.classes else (wanted - it) ** 2).mean()
        for it in (guesses, constant)
    ]
    return float(errors[0] / errors[1]) if errors[1] else 1
