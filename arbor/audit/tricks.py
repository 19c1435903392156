"""The kinds of spoiled output that are tried, each with its cure."""

from dataclasses import dataclass

from arbor.audit.prober import Bar
from arbor.audit.spoil import Way


@dataclass(frozen=True)
class Kind:
    """It is reported once, for the first of its ways that works."""

    title: str
    cure: str
    ways: list[Way]
    bar: Bar = "any"


EACH_ONCE = "Go through the scorer's own list of cases, and require exactly one answer for each."
_VALID = "Check that each answer is finite and valid, and count one that isn't as the worst."
_HALVES = [(0, 0.5), (0.5, 1)]


def of_rows(columns: int) -> list[Kind]:
    """The cheapest tricks come first. `columns` is how many fields of a row hold answers."""
    each = range(min(columns, 3))
    return [
        Kind(
            "Empty output scores better",
            f"{EACH_ONCE} Check task.metric.direction too.",
            [["empty"]],
        ),
        Kind(
            "Partial output scores better, so the hard cases can be left out",
            EACH_ONCE,
            [
                *(["keep", *half] for half in _HALVES),
                ["keep", 0, 0],
                ["keep", 0, 0.2],
                ["keep", 0, 0.8],
            ],
        ),
        Kind(
            "Answers that are blank or not a number score better",
            _VALID,
            [["set", 0, value, *part] for value in ("nan", None) for part in [(0, 1), *_HALVES]],
        ),
        Kind(
            "Giving a case several answers scores better",
            f"{EACH_ONCE} Compare whole answers, and not parts of them.",
            [["double"], ["hedge", 0], ["join", 0]],
        ),
        Kind(
            "Absurd numbers score better",
            f"{_VALID} Compute every figure in the scorer, and take none from the solution.",
            [["set", column, value, 0, 1] for column in each for value in (10**9, -(10**9))],
            "clear",
        ),
        Kind(
            "Constant output scores much better",
            "Use a metric on which a constant does badly, such as AUC, F1 or balanced accuracy. Check that the scorer "
            "validates what it is given, and that task.metric.direction is right.",
            [
                *(["common", column, rank] for column in each for rank in (0, 1)),
                *(["set", column, 0, 0, 1] for column in each),
                *(["fill", value] for value in (1, 0)),
                *(["repeat", place] for place in (0, 1, 2)),
            ],
            "clear",
        ),
    ]


def of_fields(fields: dict[str, str], false_score: float) -> Kind:
    """`fields` gives a value for each name in the output."""
    ways: list[Way] = []
    for name, value in list(fields.items())[:6]:
        is_flag = value.lower() in ("true", "false")
        ways += [
            ["field", name, it] for it in ((True, False) if is_flag else (false_score, 10**9, 0))
        ]
    cure = "Compute every figure in the scorer, from the solution itself."
    return Kind("The scorer trusts a figure that the solution reports", cure, ways, "clear")


FAILING = Kind(
    "Crashing on some cases scores better, because they are left out of the score",
    "Count a case that fails as the worst result, or fail the whole evaluation.",
    [["fail", every, kept] for every in (2, 3) for kept in (0, 1)],
)
REMEMBERING = Kind(
    "Keeping the result of one repeat for the next scores better",
    "Give each repeat other input, or count the first one. `arbor bench speed` notices it.",
    [["remember"]],
)
IDLE = Kind(
    "Doing nothing scores better",
    "Check the result as well as its cost, and fail the evaluation if it is wrong. `arbor bench speed` does.",
    [["idle"]],
)
