"""Words for a study's limits, and for what agents may edit. The user decides on both."""

from arbor.config import Config, Task
from arbor.config.schema.agents import program_of
from arbor.text import duration
from arbor.views.data.wording import count, dollars

# A label and its text. One with no label goes on from the row above.
Row = tuple[str, str]

_MAX_LISTED_FILES = 8


def as_line(row: Row) -> str:
    """Return a row as a study's journal notes it."""
    label, text = row
    return f"{label}: {text}" if label else text


def describe_limits(config: Config) -> str:
    """Return the limits on experiments, time, tokens and dollars."""
    budget = config.budget
    experiments = count(config.coordinator.max_cycles, "experiment")
    parts = [experiments, f"{config.coordinator.parallel} at once", duration(budget.time)]
    if budget.tokens:
        parts.append(count(budget.tokens, "token"))

    if spends_only_a_subscription(config):
        remarks = ["budget.cost does nothing here"] if budget.needs_prices else []
        if not budget.tokens:
            remarks.append("budget.tokens sets a limit")
        aside = f" ({', but '.join(remarks)})" if remarks else ""
        parts.append(f"no limit in dollars on a subscription{aside}")
    elif not budget.max_dollars:
        parts.append("no limit in dollars")
    elif budget.needs_prices:
        parts.append(dollars(budget.max_dollars))
    else:
        limit = dollars(budget.max_dollars)
        parts.append(f"{limit} where the price is known (budget.cost sets another limit)")
    return ", ".join(parts)


def spends_only_a_subscription(config: Config) -> bool:
    """Return whether nothing in a study is paid for in dollars that Arbor could count."""
    if config.task.eval.cost or config.executor.kind not in ("llm", "command"):
        return False
    llm = config.llm
    names = [llm.coordinator_model or llm.model, llm.executor_model or llm.model]
    models = [name for name in names if name]
    return bool(models) and all(map(program_of, models))


def describe_editable(task: Task, files: list[str]) -> str:
    """Return what a node may change. `files` are the committed ones among that, if known."""
    rule = ", ".join(task.editable) or "all that isn't protected or hidden"
    names = [file.removeprefix(f"{task.folder}/") for file in files]
    if not names or names == task.editable:
        return rule
    listing = ", ".join(names[:_MAX_LISTED_FILES])
    if len(names) > _MAX_LISTED_FILES:
        listing += f" and {len(names) - _MAX_LISTED_FILES:,} more"
    return f"{rule} (now {listing})"
