"""Guesses which words of a goal set a limit, such as "under a second" or "at most 2 GB"."""

import re

_BOUND = (
    r"under|below|within|at (?:most|least)|(?:no|not) (?:\w+ )?(?:more|less|\w+er) than"
    r"|(?:less|fewer|faster|smaller|shorter) than|(?:never|not|without) exceed(?:s|ing)?|[<≤]=?"
)
_UNIT = r"(?:milli|micro)?second|minute|hour|(?:kilo|mega|giga)byte"
_AMOUNT = rf"\$?\d+(?:[.,]\d+)*(?: ?%| ?[a-zµ]+)?|(?:half an?|an?|one|two|five|ten) (?:{_UNIT})s?"
_LIMIT = re.compile(rf"(?<!\w)(?:{_BOUND}) ?(?:{_AMOUNT})", re.IGNORECASE)
_TARGET = re.compile(r"\b(?:get|bring|push|reduce|lower|raise|reach)\b[^,;.]*$", re.IGNORECASE)
_CONDITION = re.compile(r"\b(?:while|keep\w*|stay\w*|must|but|and|with|without)\b", re.IGNORECASE)


def limits_in(goal: str) -> list[str]:
    """Return the phrases that set a limit. A target, as in "get the loss below 2", is none."""
    goal = " ".join(goal.split())
    limits = []
    for limit in _LIMIT.finditer(goal):
        clause = _TARGET.search(goal[max(0, limit.start() - 100) : limit.start()])
        if not clause or _CONDITION.search(clause[0]):
            limits.append(limit[0])
    return limits
