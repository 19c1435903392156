"""How much of each budget a study has used."""

from typing import NamedTuple

from arbor.text import duration
from arbor.tree.tree import Tree
from arbor.views.data import wording


class Gauge(NamedTuple):
    label: str
    used: str
    limit: str  # empty where there is none
    share: float | None


def gauges(tree: Tree, clock: float) -> list[Gauge]:
    budget, cycles, usage = tree.config["budget"], tree.config["coordinator"]["max_cycles"], tree.usage
    found = [
        Gauge("experiments", str(tree.cycles), str(cycles), _share(tree.cycles, cycles)),
        Gauge("time", duration(clock), duration(budget["time"]), _share(clock, budget["time"])),
    ]
    if usage.tokens or budget["tokens"]:
        limit = wording.rounded(budget["tokens"]) if budget["tokens"] else ""
        found.append(Gauge("tokens", wording.rounded(usage.tokens), limit, _share(usage.tokens, budget["tokens"])))
    limit = wording.dollars(budget["cost"]) if budget["cost"] else ""
    return [*found, Gauge("cost", wording.dollars(usage.cost), limit, _share(usage.cost, budget["cost"]))]


def _share(used: float | None, limit: float | None) -> float | None:
    return min(1, used / limit) if limit and used is not None else None
