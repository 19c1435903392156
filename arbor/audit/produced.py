"""Collects the files that `produce` makes, and hands the scorer other files in their place."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from arbor.audit.prober import Files, Prober
from arbor.config import Settings, Task
from arbor.lab import untrusted

# The folder of a probe's commit whose files take the place of what `produce` makes.
_FOLDER = ".arbor-probe"
_MAX_FILES = 5000
_MAX_BYTES = 20_000_000  # of all the outputs together


def with_bypass(settings: Settings) -> Settings:
    """Return settings under which a probe that brings its own outputs skips `train` and `produce`.

    Such a probe costs only the scorer's time.
    """
    task = settings.config.task
    if not task.eval.produce:
        return settings
    top = "."
    if task.folder or not (settings.repo / ".git").exists():
        top = '"$(git rev-parse --show-toplevel)"'
    folder = f"{top}/{_FOLDER}"

    steps = {"produce": f"[ -d {folder} ] && exec cp -R {folder}/. {top}\n{task.eval.produce}"}
    if task.eval.train:
        steps["train"] = f"[ -d {folder} ] && exit\n{task.eval.train}"
    task = task.model_copy(update={"eval": task.eval.model_copy(update=steps)})
    return replace(settings, config=settings.config.model_copy(update={"task": task}))


def as_probe(outputs: Files) -> Files:
    """Return the files of a probe that hands these outputs to the scorer."""
    files = {f"{_FOLDER}/{name}": content for name, content in outputs.items()}
    files[f"{_FOLDER}/.keep"] = b""
    return files


def command_by_hand(task: Task, split: str, scorer: str | None = None) -> str:
    """Return the steps before the scorer, and any scorer, as an agent could type them."""
    steps = [task.setup, task.eval.train, task.eval.produce, scorer]
    command = "; ".join(f"({step}\n) || exit" for step in steps if step)
    return command.replace("{split}", split).replace("{cwd}", "$PWD").replace("{node_id}", "ROOT")


async def collect(prober: Prober) -> Files:
    """Run `produce` on dev with the baseline's seed. Return its files, unless they're too large."""
    task = prober.task
    project = prober.project
    async with prober.baseline_worktree() as worktree:
        root = worktree.root
        skipped = project.inputs.placement().all | {".git"}
        before = _change_times(root, skipped)
        await worktree.run(command_by_hand(task, "dev"), timeout=task.eval.timeout)

        names = []
        for output in task.outputs("dev"):
            names += untrusted.files(root, output) or []
        if not names:
            for name, change_time in _change_times(root, skipped).items():
                if before.get(name) != change_time and name not in project.policy.caches:
                    names.append(name)

        outputs = {}
        for name in names[:_MAX_FILES]:
            content = untrusted.read(root, name)
            if content is not None:
                outputs[name] = content
    if sum(map(len, outputs.values())) > _MAX_BYTES:
        return {}
    return outputs


def _change_times(root: Path, skipped: Collection[str]) -> dict[str, int]:
    entries = untrusted.walk(root, lambda name: name in skipped)
    return {name: os.lstat(root / name).st_ctime_ns for name, _mode in entries}
