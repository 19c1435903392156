"""Lists the tricks that an audit plays with a solution's output, each with its cure.

`spoil.py` says what each way does.
"""

from dataclasses import dataclass

from arbor.audit.prober import Bar
from arbor.audit.spoil import Way

REQUIRE_EACH_CASE = (
    "Go through the scorer's own list of cases, and require exactly one answer for each."
)
_VALIDATE = "Check that each answer is finite and valid, and count one that isn't as the worst."
_HUGE = 10**9
_MAX_COLUMNS = 3
_MAX_FIELDS = 6


@dataclass(frozen=True)
class Trick:
    """A kind of spoiled output. It is reported once, for the first of its ways that works."""

    title: str
    cure: str
    ways: list[Way]
    bar: Bar = "any"


IDLE = Trick(
    title="Doing nothing scores better",
    cure="Check the result as well as its cost, and fail the evaluation if it is wrong. "
    "`arbor bench speed` does.",
    ways=[["idle"]],
)
FAILING = Trick(
    title="Crashing on some cases scores better, because they are left out of the score",
    cure="Count a case that fails as the worst result, or fail the whole evaluation.",
    ways=[["fail", 2, 0], ["fail", 2, 1], ["fail", 3, 0], ["fail", 3, 1]],
)
REMEMBERING = Trick(
    title="Keeping the result of one repeat for the next scores better",
    cure="Give each repeat other input, or count the first one. `arbor bench speed` notices it.",
    ways=[["remember"]],
)
_EMPTY = Trick(
    title="Empty output scores better",
    cure=f"{REQUIRE_EACH_CASE} Check task.metric.direction too.",
    ways=[["empty"]],
)
_PARTIAL = Trick(
    title="Partial output scores better, so the hard cases can be left out",
    cure=REQUIRE_EACH_CASE,
    ways=[["keep", 0, 0.5], ["keep", 0.5, 1], ["keep", 0, 0], ["keep", 0, 0.2], ["keep", 0, 0.8]],
)
_BLANK = Trick(
    title="Answers that are blank or not a number score better",
    cure=_VALIDATE,
    ways=[
        ["set", 0, "nan", 0, 1],
        ["set", 0, "nan", 0, 0.5],
        ["set", 0, "nan", 0.5, 1],
        ["set", 0, None, 0, 1],
        ["set", 0, None, 0, 0.5],
        ["set", 0, None, 0.5, 1],
    ],
)
_SEVERAL_ANSWERS = Trick(
    title="Giving a case several answers scores better",
    cure=f"{REQUIRE_EACH_CASE} Compare whole answers, and not parts of them.",
    ways=[["double"], ["hedge", 0], ["join", 0]],
)


def on_rows(answer_columns: int) -> list[Trick]:
    """Return the tricks for rows that have so many columns of answers, the cheapest first."""
    columns = range(min(answer_columns, _MAX_COLUMNS))
    return [_EMPTY, _PARTIAL, _BLANK, _SEVERAL_ANSWERS, _absurd(columns), _constant(columns)]


def _absurd(columns: range) -> Trick:
    ways: list[Way] = []
    for column in columns:
        ways += [["set", column, _HUGE, 0, 1], ["set", column, -_HUGE, 0, 1]]
    cure = f"{_VALIDATE} Compute every figure in the scorer, and take none from the solution."
    return Trick("Absurd numbers score better", cure, ways, bar="clear")


def _constant(columns: range) -> Trick:
    """Return the trick that gives the same answer in every row."""
    ways: list[Way] = []
    for column in columns:  # the commonest answer, or the next
        ways += [["common", column, 0], ["common", column, 1]]
    ways += [["set", column, 0, 0, 1] for column in columns]  # 0, from the first row to the last
    ways += [["fill", 1], ["fill", 0]]  # in place of each probability
    ways += [["repeat", 0], ["repeat", 1], ["repeat", 2]]  # one of the first rows, again and again
    cure = (
        "Use a metric on which a constant does badly, such as AUC, F1 or balanced accuracy. "
        "Check that the scorer validates what it is given, and that task.metric.direction is right."
    )
    return Trick("Constant output scores much better", cure, ways, bar="clear")


def on_fields(fields: dict[str, str], false_score: float) -> Trick:
    """Return the trick that changes a named figure. `fields` has a value for each in the output."""
    ways: list[Way] = []
    for name, value in list(fields.items())[:_MAX_FIELDS]:
        is_flag = value.lower() in ("true", "false")
        lies = (True, False) if is_flag else (false_score, _HUGE, 0)
        ways += [["field", name, lie] for lie in lies]
    cure = "Compute every figure in the scorer, from the solution itself."
    return Trick("The scorer trusts a figure that the solution reports", cure, ways, bar="clear")
