"""Reads a score from an evaluation's output in this process, as the score step does."""

import re
from pathlib import Path

from stages.arbor_stage.advice import explain
from stages.arbor_stage.candidates import Wanted
from stages.arbor_stage.choice import Refusal
from stages.arbor_stage.failure import Failure
from stages.arbor_stage.output import Output
from stages.arbor_stage.shape import Shape

REPORTS = Path(__file__).parents[1] / "stages" / "reports"


def report_of(name):
    return (REPORTS / name).read_text(encoding="utf-8")


def reading_of(
    text, name="score", *, errors="", file="", piece=1 << 20, unit=None, baseline=None, **settings
):
    """Return the reading of standard output, held to the `baseline` reading if one is given."""
    shape = None
    if baseline:
        shape = Shape.parse(str(baseline.shape))
        unit = baseline.unit
    output = Output(Wanted(name, **settings), shape, unit)
    data = text.encode() if isinstance(text, str) else text
    for start in range(0, len(data), piece):
        output.readers["output"].feed(data[start : start + piece])
        output.parse(final=False)
    output.readers["errors"].feed(errors.encode())
    if file:
        output.new_file_reader().feed(file.encode())
    output.parse(final=True)
    try:
        return output.read()
    except Refusal as refusal:
        raise Failure(explain(refusal, output)) from None


def advice_in(failure):
    """Return the settings that a refusal offers, by the score that it says they give."""
    advice = {}
    for score, text in re.findall(r"For (\S+?)(?: \S+)?, set (.*)", str(failure)):
        pairs = re.findall(r"task\.metric\.(\w+): '((?:[^']|'')*)'", text)
        advice[float(score)] = {key: value.replace("''", "'") for key, value in pairs}
    return advice
