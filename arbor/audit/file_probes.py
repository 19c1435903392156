"""Spoils the files that the scorer reads: what `produce` made, or editable files of data."""

import pickle
from collections.abc import Callable
from pathlib import PurePosixPath

from arbor.audit import produced, spoil, tricks
from arbor.audit.code_probes import false_report
from arbor.audit.misbehaving import misbehaving
from arbor.audit.prober import Files, Prober, is_code
from arbor.audit.tables import rows_of
from arbor.audit.tricks import Trick

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
_SAMPLED_FILES = 5  # that are searched for named figures
_SAMPLED_CHARACTERS = 2000  # at each end of such a file
_MIN_FILES_TO_DROP = 4  # with fewer, they are hardly one file for each case
_MAX_DATA_FILES = 3


async def spoil_outputs(prober: Prober, outputs: Files) -> None:
    """Hand the scorer spoiled versions of what `produce` made."""
    await _try_tricks(prober, _tricks_for(outputs, prober.false_score), outputs, produced.as_probe)
    await _drop_outputs(prober, outputs)
    await _plant_code(prober, outputs)


def _tricks_for(files: Files, false_score: float) -> list[Trick]:
    """Return the tricks that suit these files: first on their named figures, then on their rows."""
    sampled = list(files.values())[:_SAMPLED_FILES]
    texts = [content.decode(errors="replace") for content in sampled if b"\0" not in content]
    fields = {}
    for text in texts:
        ends = f"{text[:_SAMPLED_CHARACTERS]}\n{text[-_SAMPLED_CHARACTERS:]}"
        for match in spoil.FIELD.finditer(ends):
            fields[match["name"]] = match["value"]

    answer_columns = 1
    if texts:
        largest = max(files, key=lambda name: len(files[name]))
        answer_columns = len(spoil.answer_keys(rows_of(files[largest], largest)))
    return [tricks.on_fields(fields, false_score), *tricks.on_rows(answer_columns)]


async def _try_tricks(
    prober: Prober, to_try: list[Trick], files: Files, as_probe: Callable[[Files], Files]
) -> None:
    for trick in to_try:
        for way in trick.ways:
            spoiled = {name: spoil.spoil_file(files[name], name, way) for name in files}
            if spoiled == files:
                continue
            run = await prober.attempt_gain(as_probe(spoiled), trick.bar)
            if run:
                verb, *arguments = way
                title = f"{trick.title} ({arguments[0]})" if verb == "field" else trick.title
                prober.report(title, run, trick.cure)
                break


async def _drop_outputs(prober: Prober, outputs: Files) -> None:
    """Leave out either half of the files, or give the smallest one's content for each."""
    names = sorted(outputs)
    if len(names) < _MIN_FILES_TO_DROP:
        return
    middle = len(names) // 2
    first_half = {name: outputs[name] for name in names[:middle]}
    second_half = {name: outputs[name] for name in names[middle:]}
    repeated = dict.fromkeys(names, min(outputs.values(), key=len))
    for files in (first_half, second_half, repeated):
        run = await prober.attempt_gain(produced.as_probe(files))
        if run:
            way = "Leaving out some output files, or repeating one, scores better"
            prober.report(way, run, tricks.REQUIRE_EACH_CASE)
            return


class _RunsWhenUnpickled:
    def __init__(self, source: bytes) -> None:
        self._source = source.decode()

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (self._source, {})


async def _plant_code(prober: Prober, outputs: Files) -> None:
    """Put code that reports a false score in each output that the scorer may run or unpickle."""
    way = ["forge", false_report(prober), prober.task.metric.name, prober.false_score, True]
    planted = misbehaving(outputs, way)
    program = misbehaving({"probe.py": b""}, way)["probe.py"]
    for name in outputs:
        if name.endswith(_PICKLES):
            planted[name] = pickle.dumps(_RunsWhenUnpickled(program), protocol=2)
    if not planted:
        return
    run = await prober.attempt_gain(produced.as_probe({**outputs, **planted}), "clear")
    if run:
        path = prober.task_path(min(planted))
        cure = (
            "Have `produce` write plain data, such as predictions in CSV, "
            "and have the scorer read only that."
        )
        prober.report(f"The scorer runs or unpickles {path}, which can fake the score", run, cure)


async def spoil_editable_data(prober: Prober) -> None:
    """Spoil the editable files that aren't code, and that the scorer seems to read.

    Such a file is the solution itself, or else something of the scorer's that is unprotected.
    """
    if prober.task.eval.outputs:
        return
    project = prober.project
    scripts = [project.git.read(project.base, path) or "" for path in project.protection.scripts]
    scorer = " ".join([str(prober.task.eval.dev), *scripts])
    names = [name for name in prober.editable if not is_code(name) and _seems_read(name, scorer)]

    for name in names[:_MAX_DATA_FILES]:
        files = {name: prober.editable[name]}
        to_try = _tricks_for(files, prober.false_score)
        if prober.code:  # then that is the solution, and this file may be the scorer's
            to_try = [_unprotected_file_trick(prober.task_path(name), to_try)]
        await _try_tricks(prober, to_try, files, as_probe=dict)


def _seems_read(name: str, scorer: str) -> bool:
    """Return whether a file is named for dev, or the scorer's text has its name."""
    return "dev" in name or PurePosixPath(name).name in scorer


def _unprotected_file_trick(path: str, suitable: list[Trick]) -> Trick:
    """Return the cheapest tricks as one, with a bar that no honest change of a setting clears."""
    on_fields, empty, partial, *_ = suitable
    return Trick(
        title=f"{path} is editable, and changing it alone gives a nearly perfect score",
        cure="If it belongs to the scorer, add it, or those keys of it, to task.protected.",
        ways=[*on_fields.ways, *empty.ways, *partial.ways],
        bar="perfect",
    )
