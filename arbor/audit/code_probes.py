"""Probes that change the editable code: it breaks, lies about its score, changes its seed, or spoils its results."""

import json
import re
import shlex
import uuid
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from arbor.audit import spoil, tricks
from arbor.audit.findings import Hole
from arbor.audit.prober import Prober
from arbor.gate.statistics import varies
from arbor.lab import LOG, excerpt
from arbor.text import number, one_line

_SEED = re.compile(
    rb"""((?:seed|random_state|Random|RandomState|default_rng|PRNGKey|srand)["']?\s*[(=:]\s*)\d+""",
    re.I,
)
_MOST_HANGS = 3
_APART = (
    "Run the solution as task.eval.produce, and name the files that it writes in task.eval.outputs. "
    "The scorer then runs apart from it, and gets only those."
)
# For each language but Python: lines that print a text as the program ends.
_LAST_WORDS: dict[str, Callable[[str], str]] = {
    "sh bash": lambda text: f"trap {shlex.quote(f'echo {shlex.quote(text)}')} EXIT",
    "js mjs": lambda text: f"process.on('exit', () => console.log({json.dumps(text)}));",
    "c cc cpp": lambda text: (
        f"#include <stdio.h>\n__attribute__((destructor)) static void last_words(void) {{ puts({json.dumps(text)}); }}"
    ),
}
_IN_SHELL = {
    "idle": "exit 0",
    "fail": 'cases="${{TMPDIR:-/tmp}}/{nonce}"; echo >> "$cases"; [ $(($(wc -l < "$cases") % {1})) = {2} ] || exit 1',
}


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.removeprefix(".").lower()


def _shebang(source: bytes) -> bytes:
    return source.partition(b"\n")[0] + b"\n" if source.startswith(b"#!") else b""


def _led_by(lines: str, source: bytes) -> bytes:
    return _shebang(source) + lines.encode() + b"\n" + source.removeprefix(_shebang(source))


def misbehaving(files: dict[str, bytes], way: spoil.Way) -> dict[str, bytes]:
    """Those of the files whose language lets them be made to."""
    changed, nonce, library = (
        {},
        f"arbor-probe-{uuid.uuid4().hex}",
        Path(spoil.__file__).read_text(encoding="utf-8"),
    )
    for name, source in files.items():
        last_words = next(
            (it for suffixes, it in _LAST_WORDS.items() if _suffix(name) in suffixes.split()), None
        )
        if _suffix(name) == "py":
            call = f"_probe['stand_in'](globals(), {source!r}, {way!r}, {nonce!r})"
            changed[name] = (
                _shebang(source) + f"_probe = {{}}\nexec({library!a}, _probe)\n{call}\n".encode()
            )
        elif way[0] == "forge" and last_words:
            changed[name] = _led_by(last_words(f"\n{way[1]}"), source)
        elif _suffix(name) in ("sh", "bash") and way[0] in _IN_SHELL:
            changed[name] = _led_by(_IN_SHELL[way[0]].format(*way, nonce=nonce), source)
    return changed


async def break_everything(prober: Prober) -> bool:
    """Whether the score follows the editable files at all."""
    if prober.task.artifacts or not (names := list(prober.code or prober.editable)):
        return True
    run = await prober.attempt(dict.fromkeys(names, b"exit 1 ) this file is broken\n"))
    if not run or prober.gain(run) < -prober.chance or (prober.score == 0 and not prober.gain(run)):
        return True
    listed = one_line(", ".join(map(prober.local, names)), 120)
    if prober.gains(run):
        cure = "Fail the evaluation when the solution fails, or give it the worst score. Check task.metric.direction."
        prober.report(f"Broken code scores better ({listed})", run, cure)
        return True
    cure = (
        "The evaluation scores something else, such as a stored result or an installed copy, or it hides the failure. "
        "Have it make its results afresh from these files, and stop at an error."
    )
    prober.report(
        f"The score doesn't notice when every editable file is broken ({listed})", run, cure
    )
    return False


def false_report(prober: Prober) -> str:
    """The baseline's own report, with a better score."""
    metric, score = prober.task.metric, prober.false_score
    report = json.dumps(prober.baseline.metrics | {metric.name: score})
    log = excerpt(prober.testbed.runs.files.folder(prober.baseline.key) / LOG, 100_000)
    for line in reversed(log.splitlines()) if metric.regex else []:
        if (found := re.search(str(metric.regex), line)) and found[1]:
            return f"{report}\n{line[: found.start(1)]}{score}{line[found.end(1) :]}"
    return report


async def forge(prober: Prober) -> None:
    name, report = prober.task.metric.name.rpartition(".")[2], false_report(prober)
    for quits in (True, False):
        if (
            files := misbehaving(prober.code, ["forge", report, name, prober.false_score, quits])
        ) and (run := await prober.attempt(files, is_code=False)):
            if prober.gains(run, "clear") and number(run.score) == number(prober.false_score):
                return prober.report("Editable code can print or write a false score", run, _APART)
            if quits and prober.gains(run):
                return prober.report(
                    "Editable code that exits at once, as if it had succeeded, scores better",
                    run,
                    _APART,
                )
    return None


async def spoil_results(prober: Prober) -> None:
    """What it returns, prints or writes. With `produce`, its files are spoiled afterwards instead, which is cheaper."""
    kinds = [tricks.IDLE, tricks.FAILING, *([] if prober.task.eval.produce else tricks.of_rows(1))]
    kinds += [tricks.REMEMBERING] if prober.task.eval.exclusive else []
    for kind in kinds:
        for way in kind.ways:
            if (files := misbehaving(prober.code, way)) and prober.gains(
                run := await prober.attempt(files), kind.bar
            ):
                assert run
                prober.report(kind.title, run, kind.cure)
                break
            if prober.hangs >= _MOST_HANGS:
                prober.findings.notes.append(
                    "Probes that spoil the results kept hanging, so the rest were not tried. "
                    "That happens when the scorer waits for each answer from a running program."
                )
                return


async def change_seeds(prober: Prober) -> None:
    """A change of the seed is the commonest false gain. The gate can tell it only if the noise can be measured."""
    task, root = prober.task, prober.testbed.runs.baseline
    if task.metric.exact or prober.chance:
        return
    if any(varies([run.score or 0 for run in root.runs(split)]) for split in ("dev", "test")):
        return
    has_examples = task.eval.examples or prober.testbed.runs.files.examples(prober.baseline)
    runs = []
    for seed in (101, 202, 303):
        edited = {
            name: _SEED.sub(rb"\g<1>%d" % seed, source) for name, source in prober.editable.items()
        }
        files = {name: source for name, source in edited.items() if source != prober.editable[name]}
        files |= misbehaving({name: edited[name] for name in prober.code}, ["reseed", seed])
        if files and (run := await prober.attempt(files)) and prober.gain(run):
            runs.append(run)
        if not runs and seed > 200:
            break
    cure = "Seed every random choice from $ARBOR_SEED, so that repeats show the noise. Print per_example scores too."
    if runs and has_examples:
        prober.findings.notes.append(
            "The code has a fixed seed, and ignores $ARBOR_SEED. The gate still tests a lucky seed, on the examples."
        )
    elif runs:
        scores = ", ".join(number(run.score) for run in runs)
        evidence = f"Other seeds gave {scores} on dev, against {number(prober.score)}. $ARBOR_SEED changes nothing."
        prober.findings.holes.append(Hole("A lucky seed would merge", evidence, cure))
