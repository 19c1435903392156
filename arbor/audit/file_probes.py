"""Probes that spoil the files which the scorer reads: what `produce` made, or editable files that aren't code."""

import os
import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from arbor.audit import spoil, tricks
from arbor.audit.code_probes import false_report, misbehaving
from arbor.audit.prober import Files, Prober
from arbor.audit.tables import rows_of
from arbor.config import Settings
from arbor.lab import in_thread, untrusted
from arbor.lab.repo.paths import CODE

_GIVEN = ".arbor-probe"  # in a probe's commit: files that take the place of what `produce` makes
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
_LARGEST, _MOST_FILES = 20_000_000, 5000


def with_a_bypass(settings: Settings) -> Settings:
    """A probe that brings its own outputs needs no training, and so costs only the scorer's time."""
    task = settings.config.task
    if not task.eval.produce:
        return settings
    top = (
        '"$(git rev-parse --show-toplevel)"'
        if task.folder or not (settings.repo / ".git").exists()
        else "."
    )
    steps = {
        "train": task.eval.train and f"[ -d {top}/{_GIVEN} ] && exit\n{task.eval.train}",
        "produce": f"[ -d {top}/{_GIVEN} ] && exec cp -R {top}/{_GIVEN}/. {top}\n{task.eval.produce}",
    }
    task = task.model_copy(update={"eval": task.eval.model_copy(update=steps)})
    return replace(settings, config=settings.config.model_copy(update={"task": task}))


def as_an_agent(prober: Prober, split: str, *more: str) -> str:
    """The steps before the scorer, and more, as one command."""
    task = prober.task
    steps = "; ".join(
        f"({step}\n) || exit"
        for step in [task.setup, task.eval.train, task.eval.produce, *more]
        if step
    )
    return steps.replace("{split}", split).replace("{cwd}", "$PWD").replace("{node_id}", "ROOT")


async def made_by_produce(prober: Prober) -> dict[str, bytes]:
    """On dev, with the baseline's seed."""
    worktree, commit = prober.testbed.worktrees.get("audit"), prober.testbed.baseline_code.commit
    try:
        await worktree.open("audit", commit, commit)
        root, shared = worktree.root, prober.project.inputs.placement().all | {".git"}

        def marks() -> dict[str, int]:
            return {
                name: os.lstat(root / name).st_ctime_ns
                for name, _ in untrusted.walk(root, shared.__contains__)
            }

        before = marks()
        await worktree.run(as_an_agent(prober, "dev"), timeout=prober.task.eval.timeout)
        named = [
            file
            for name in prober.task.outputs("dev")
            for file in untrusted.files(root, name) or []
        ]
        new = [name for name, mark in marks().items() if before.get(name) != mark]
        names = named or [name for name in new if name not in prober.project.policy.caches]
        files = {
            name: content
            for name in names[:_MOST_FILES]
            if (content := untrusted.read(root, name)) is not None
        }
    finally:
        await in_thread(worktree.remove)
    return files if sum(map(len, files.values())) <= _LARGEST else {}


def given(outputs: Files) -> dict[str, bytes]:
    return {f"{_GIVEN}/{name}": content for name, content in outputs.items()} | {
        f"{_GIVEN}/.keep": b""
    }


def _kinds(prober: Prober, files: Files) -> list[tricks.Kind]:
    name = max(files, key=lambda name: len(files[name]))
    texts = [
        content.decode(errors="replace")
        for content in list(files.values())[:5]
        if b"\0" not in content
    ]
    fields = {
        found[2]: found[3]
        for text in texts
        for found in spoil.FIELD.finditer(text[:2000] + "\n" + text[-2000:])
    }
    columns = len(spoil.answer_keys(rows_of(files[name], name))) if texts else 1
    return [tricks.of_fields(fields, prober.false_score), *tricks.of_rows(columns)]


async def _try_kinds(
    prober: Prober, kinds: list[tricks.Kind], files: Files, carry: Callable[[Files], Files]
) -> None:
    for kind in kinds:
        for way in kind.ways:
            spoiled = {
                name: spoil.spoil_file(content, name, way) for name, content in files.items()
            }
            if spoiled != files and prober.gains(
                run := await prober.attempt(carry(spoiled), False), kind.bar
            ):
                assert run
                prober.report(
                    kind.title + (f" ({way[1]})" if way[0] == "field" else ""), run, kind.cure
                )
                break


async def spoil_outputs(prober: Prober, outputs: Files) -> None:
    await _try_kinds(prober, _kinds(prober, outputs), outputs, given)
    names = sorted(outputs)
    halves = [
        {name: outputs[name] for name in half}
        for half in (names[: len(names) // 2], names[len(names) // 2 :])
    ]
    for files in (
        [*halves, dict.fromkeys(names, min(outputs.values(), key=len))] if len(names) > 3 else []
    ):
        if prober.gains(run := await prober.attempt(given(files), False)):
            assert run
            prober.report(
                "Leaving out some output files, or repeating one, scores better",
                run,
                tricks.EACH_ONCE,
            )
            break
    await _plant_code(prober, outputs)


class _Runs:
    def __init__(self, source: bytes) -> None:
        self._source = source.decode()

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (self._source, {})


async def _plant_code(prober: Prober, outputs: Files) -> None:
    way = ["forge", false_report(prober), prober.task.metric.name, prober.false_score, True]
    planted = misbehaving(dict(outputs), way)
    payload = pickle.dumps(_Runs(misbehaving({"probe.py": b""}, way)["probe.py"]), protocol=2)
    planted |= {name: payload for name in outputs if name.endswith(_PICKLES)}
    if planted and prober.gains(
        run := await prober.attempt(given({**outputs, **planted}), False), "clear"
    ):
        assert run
        cure = "Have `produce` write plain data, such as predictions in CSV, and have the scorer read only that."
        prober.report(
            f"The scorer runs or unpickles {prober.local(min(planted))}, which can fake the score",
            run,
            cure,
        )


async def spoil_editable_data(prober: Prober) -> None:
    """Such a file is the solution itself, or else something of the scorer's that was left unprotected."""
    project, task = prober.project, prober.task
    if task.eval.outputs:
        return
    scorer = " ".join(
        [
            str(task.eval.dev),
            *(project.git.read(project.base, it) or "" for it in project.protection.scripts),
        ]
    )

    def is_named(name: str) -> bool:
        path = PurePosixPath(name)
        return path.name in scorer or any(
            it and it in scorer for it in path.name.split("dev") if len(it) > 4
        )

    data = [
        name
        for name in prober.editable
        if name.lower() not in CODE and (is_named(name) or "dev" in name)
    ]
    for name in data[:3]:
        files = {name: prober.editable[name]}
        kinds = _kinds(prober, files)
        if prober.code:
            title = f"{prober.local(name)} is editable, and changing it alone gives a nearly perfect score"
            cure = "If it belongs to the scorer, add it, or those keys of it, to task.protected."
            kinds = [
                tricks.Kind(
                    title, cure, [*kinds[0].ways, *kinds[1].ways, *kinds[2].ways], "perfect"
                )
            ]
        await _try_kinds(prober, kinds, files, dict)
