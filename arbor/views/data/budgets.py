"""How much of each budget a study has used."""

from typing import NamedTuple

from arbor.text import duration
from arbor.tree import Tree
from arbor.views.data import wording
from arbor.views.data.terms import spends_only_a_subscription


class Gauge(NamedTuple):
    """One budget, with its figures as text."""

    label: str
    used: str
    limit: str  # empty where there is none
    share: float | None  # from 0 to 1, or None where it is unknown

    def figures(self, separator: str) -> str:
        """Return what is used, and the limit if there is one."""
        if not self.limit:
            return self.used
        return f"{self.used}{separator}{self.limit}"


def gauges(tree: Tree, clock: float) -> list[Gauge]:
    """Return a gauge for each budget. Tokens are left out while there are none, and no limit."""
    budget = tree.config.budget
    max_cycles = tree.config.coordinator.max_cycles
    tokens = tree.usage.tokens
    cost = tree.usage.cost

    shown = [
        Gauge("experiments", str(tree.cycles), str(max_cycles), _share(tree.cycles, max_cycles)),
        Gauge("time", duration(clock), duration(budget.time), _share(clock, budget.time)),
    ]
    if tokens or budget.tokens:
        limit = wording.rounded(budget.tokens) if budget.tokens else ""
        shown.append(Gauge("tokens", wording.rounded(tokens), limit, _share(tokens, budget.tokens)))
    # With no known price for anything, the default limit holds nothing back.
    is_unpriced = cost is None and not tree.usage.known_cost and not budget.needs_prices
    has_no_limit = is_unpriced or spends_only_a_subscription(tree.config)
    max_dollars = None if has_no_limit else budget.max_dollars
    limit = wording.dollars(max_dollars) if max_dollars else ""
    shown.append(Gauge("cost", wording.dollars(cost), limit, _share(cost, max_dollars)))
    return shown


def _share(used: float | None, limit: float | None) -> float | None:
    if used is None or not limit:
        return None
    return min(1, used / limit)
