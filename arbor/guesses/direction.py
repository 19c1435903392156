"""Guesses which way a metric is better."""

import re
from typing import Literal

_HIGHER_IS_BETTER = re.compile(
    r"(?i)(^|[\W_])"
    r"(acc(uracy)?|auc|auroc|f1|r2|recall|precision|bleu|rouge\w*|map|ndcg|score|reward"
    r"|pass(ed|es)?|correct|success|coverage|throughput|speed(up)?|qps|fps|per_s(ec(ond)?)?)"
    r"($|[\W_\d])"
)


def direction_from_name(metric: str) -> Literal["maximize", "minimize"]:
    """Guess a guard's direction from the words in its metric's name. An unknown one is a cost.

    `task.guards.NAME.direction` overrides it.
    """
    return "maximize" if _HIGHER_IS_BETTER.search(metric) else "minimize"
