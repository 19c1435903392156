"""Works out which rows belong together: those of one group or one time, and copies of a row.

Such rows form a cluster, which is never split. Clusters are numbered from 0.
"""

import math
import shlex
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arbor.bench.table.cells import (
    MISSING,
    Integers,
    Table,
    count_runs,
    dense_ranks,
    fingerprints,
    hashes,
    matches,
)
from arbor.bench.table.ids import find_id
from arbor.bench.table.target import Target
from arbor.bench.table.times import rank_times
from arbor.errors import UsageError
from arbor.guesses.columns import Column, is_date, is_repeated_id, is_row_id
from arbor.text import one_line

_SAMPLE_CELLS = 200
_MAX_SAMPLE_CHARS = 100
_MIN_CLUSTERS = 20
_MAX_CLUSTER_SHARE = 0.1  # of the rows
_MAX_DISAGREEING_COPIES = 0.05  # the share that may have been labelled again, and differently
_MIN_SUGGESTED_VALUES = 12  # with fewer, some split gets only one
_MAX_LISTED_COLUMNS = 6


@dataclass(frozen=True)
class Relations:
    """Each row's cluster, and what the user should know about them."""

    clusters: Integers
    column: str | None = None  # of --group or --time
    are_times: bool = False  # then the clusters are numbered from the earliest
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def by_time(table: Table, name: str) -> Relations:
    """Cluster the rows of each time. Copies of a row have the same time."""
    return Relations(rank_times(table, name), name, are_times=True)


def by_group(table: Table, name: str, inputs: list[str], target: Target) -> Relations:
    """Cluster the rows of each group, and join the groups that have copies of one row."""
    table.check_filled(name)
    groups = dense_ranks(hashes(table.columns[name]))
    columns = _describe_columns(table, target)
    others = [column for column in columns if column.name in inputs and column.name != name]
    copies = _find_copies(table, others, target, are_independent=False)
    clusters = groups
    remarks = []
    if copies is not None:
        joined = _join(groups, copies)
        if joined.max() < groups.max() and not _are_too_coarse(joined):
            clusters = joined
            remarks.append("Groups that have copies of one row stay together.")
    ids = _repeated_ids(table, columns, target)
    crossing = [column for column in ids if _crosses(table, column.name, clusters)]
    warnings = [
        f"{column.name!r} looks like an id too, and its rows may be in several splits. "
        f"If the model must serve new ones, use --group {shlex.quote(column.name)}."
        for column in crossing[:_MAX_LISTED_COLUMNS]
    ]
    return Relations(clusters, name, remarks=remarks, warnings=warnings)


def by_copies(table: Table, inputs: list[str], target: Target, are_independent: bool) -> Relations:
    """Cluster the copies of each row. Refuse a table whose rows seem to be related otherwise."""
    columns = _describe_columns(table, target)
    if not are_independent:
        _check_unrelated(columns, _repeated_ids(table, columns, target))
    input_columns = [column for column in columns if column.name in inputs]
    copies = _find_copies(table, input_columns, target, are_independent)
    single_rows = np.arange(len(table), dtype=np.int32)
    if copies is None:
        remark = "The columns have so few values that equal rows are taken for separate cases."
        return Relations(single_rows, remarks=[remark])

    copy_count = len(table) - int(copies.max()) - 1
    if not copy_count:
        return Relations(single_rows)
    if not _are_too_coarse(copies):
        remark = f"Copies of another row, which stay in its split: {copy_count:,}."
        return Relations(copies, remarks=[remark])
    if are_independent:
        return Relations(single_rows, remarks=["Equal rows are taken for separate cases."])
    raise UsageError(
        f"{copy_count:,} of the {len(table):,} rows are copies of others, which is too many to "
        "keep together. Remove them. If they are separate cases that happen to be equal, "
        "add --independent."
    )


def _describe_columns(table: Table, target: Target) -> list[Column]:
    """Describe each column but the target. One that is dropped still tells how rows relate."""
    columns = []
    for name, cells in table.columns.items():
        if name == target.name:
            continue
        is_filled = ~matches(cells, MISSING)
        values = hashes(cells)[is_filled]
        runs = count_runs(values)
        values.sort()
        step = max(1, len(values) // _SAMPLE_CELLS)
        sampled = cells.take(np.flatnonzero(is_filled)[::step].copy()).to_pylist()
        sample = [cell[:_MAX_SAMPLE_CHARS] for cell in sampled]
        columns.append(Column(name, sample, len(values), count_runs(values), runs))
    return columns


def _repeated_ids(table: Table, columns: list[Column], target: Target) -> list[Column]:
    """Return the columns that look like ids, or that act as one."""
    ids = list(filter(is_repeated_id, columns))
    found = find_id(table, columns, target)
    # A subject's own traits, such as a height, act as a coarser id.
    if found and all(found.distinct > column.distinct for column in ids):
        ids.append(found)
    return ids


def _check_unrelated(columns: list[Column], ids: list[Column]) -> None:
    findings = []
    for column in columns:
        title = f"{column.name!r} ({one_line(''.join(column.sample[:1]), 30)}, ...)"
        quoted = shlex.quote(column.name)
        if is_date(column):
            finding = f"{title} looks like a date."
            advice = f"If the model must predict later rows, add --time {quoted}"
        elif column in ids:
            finding = (
                f"{title} looks like an id, with {column.distinct:,} different values "
                f"in {column.filled:,} rows."
            )
            advice = f"If the model must serve new ones, add --group {quoted}"
        else:
            continue
        if column.distinct < _MIN_SUGGESTED_VALUES:
            advice = "It has too few values to split by."
        findings.append(f"  {finding} {advice}")
    if findings:
        listing = "\n".join(findings[:_MAX_LISTED_COLUMNS])
        raise UsageError(
            "The rows seem to be related, and a random split would then reward memorising.\n"
            f"{listing}\nIf each row is a case of its own, add --independent"
        )


def _find_copies(
    table: Table, columns: list[Column], target: Target, are_independent: bool
) -> Integers | None:
    """Give rows with equal inputs one number. Return None if chance explains that they are equal.

    The target doesn't count: equal rows that were dealt apart by their targets would mislead.
    """
    # A copy of a row often has an id of its own, so ids don't count, unless there is nothing else.
    columns = [column for column in columns if not is_row_id(column)] or columns
    if not columns:
        return None
    copies = dense_ranks(fingerprints([table.columns[column.name] for column in columns]))

    copy_count = len(table) - int(copies.max()) - 1
    combinations = math.prod(it.distinct + (it.filled < len(table)) for it in columns)
    if not copy_count or combinations > len(table):
        return copies
    if are_independent or combinations <= _MIN_CLUSTERS:
        return None
    one_label = np.empty_like(target.labels)
    one_label[copies] = target.labels
    disagreeing = np.count_nonzero(one_label[copies] != target.labels)
    return None if disagreeing > _MAX_DISAGREEING_COPIES * copy_count else copies


def _are_too_coarse(clusters: Integers) -> bool:
    sizes = np.bincount(clusters)
    return len(sizes) < _MIN_CLUSTERS or bool(sizes.max() > _MAX_CLUSTER_SHARE * len(clusters))


def _join(groups: Integers, copies: Integers) -> Integers:
    """Return clusters in which neither a group nor a set of copies is cut."""
    one_group = np.empty(len(copies), dtype=np.int32)
    one_group[copies] = groups
    is_link = one_group[copies] != groups
    links = (groups[is_link], one_group[copies[is_link]])
    count = int(groups.max()) + 1
    graph = coo_array((np.ones(len(links[0])), links), shape=(count, count))
    _, components = connected_components(graph, directed=False)
    return np.asarray(components[groups])


def _crosses(table: Table, name: str, clusters: Integers) -> bool:
    """Return whether some value of the column is in more than one cluster."""
    values = dense_ranks(hashes(table.columns[name]))
    one_cluster = np.empty(len(values), dtype=np.int32)
    one_cluster[values] = clusters
    return bool((one_cluster[values] != clusters).any())
