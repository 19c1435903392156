"""Runs an executor's long command on a worker, and brings back what it changed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from posixpath import basename

from arbor.lab import untrusted
from arbor.lab.checkouts.shell import Place
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.watchdog import Exhausted
from arbor.lab.evaluation.evaluator import JobTracker
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.files import Listing, Outbox, Store, changes
from arbor.lab.ray.messages import Command, Commanded, Evaluated
from arbor.lab.repo.policy import NEVER_DATA
from arbor.lab.repo.project import Project
from arbor.tree import digest

CHECKOUT = "checkout"
TMP = "tmp"
TOOLBOX = "toolbox"  # it travels one way, since other executors are at work in it
LOG = "log"


def list_folder(kind: str, root: Path, project: Project, outbox: Outbox) -> Listing:
    """Return what travels of one of a worktree's folders."""
    inputs = project.inputs.placement().all

    def stays(name: str) -> bool:
        if kind == TMP and name.startswith(".arbor-"):
            return True
        if kind == CHECKOUT and name in inputs:
            return True
        # An environment holds its machine's paths, so `task.setup` builds it on each.
        marks = [f"{name}/pyvenv.cfg", f"{name}/conda-meta"]
        return basename(name) in NEVER_DATA or any(untrusted.status(root, mark) for mark in marks)

    return outbox.add_folder(root, stays)


@dataclass(frozen=True)
class RayCommands:
    project: Project
    dispatcher: Dispatcher

    async def run(
        self,
        place: Place,
        start: str,
        text: str,
        variables: dict[str, str],
        log: Path,
        stdin: str,
        timeout: float,
        on_queued: Callable[[float], None],
    ) -> int | None:
        roots = {CHECKOUT: place.root, TMP: place.home / "tmp"}
        if place.toolbox:
            roots[TOOLBOX] = place.toolbox
        outbox = self.dispatcher.new_outbox()
        folders = {}
        for kind, root in roots.items():
            folders[kind] = await in_thread(list_folder, kind, root, self.project, outbox)

        command = Command(place.name, text, stdin, timeout, variables, str(place.seen_at), folders)
        work = ascii((text, stdin, sorted(folders[CHECKOUT].items())))
        name = f"{place.name}-command-{digest(work.encode())[:16]}"
        tracker = JobTracker(on_queued=on_queued)
        wanted = partial(_changed_files, command)
        async with self.dispatcher.run(
            name, start, command, outbox, log, tracker, wanted
        ) as returned:
            report = returned.report
            assert isinstance(report, Commanded)
            await in_thread(_bring_back, command, report, returned.store, roots)
            log.write_bytes(returned.store.path(report.log[LOG].content).read_bytes())
        if report.why_stopped:
            raise Exhausted(report.why_stopped)
        return report.exit_code


def _changed_files(command: Command, report: Evaluated | Commanded) -> list[Listing]:
    assert isinstance(report, Commanded)
    changed = [changes(command.folders[kind], after)[1] for kind, after in report.folders.items()]
    return [*changed, report.log]


def _bring_back(command: Command, report: Commanded, store: Store, roots: dict[str, Path]) -> None:
    for kind, after in report.folders.items():
        store.lay_out(roots[kind], *changes(command.folders[kind], after))
