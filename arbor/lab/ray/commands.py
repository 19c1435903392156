"""Runs an executor's long command on a worker, and brings back what it changed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename

from arbor.lab import untrusted
from arbor.lab.checkouts.shell import Place
from arbor.lab.compute.processes import in_thread
from arbor.lab.compute.watchdog import Exhausted
from arbor.lab.evaluation.evaluator import JobTracker
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.errand import Errand, Running
from arbor.lab.ray.files import Listing, Outbox, Store, changes
from arbor.lab.ray.messages import Command, Commanded
from arbor.lab.repo.policy import NEVER_DATA
from arbor.lab.repo.project import Project
from arbor.tree import digest

CHECKOUT = "checkout"
TMP = "tmp"
TOOLBOX = "toolbox"  # it travels one way, since other executors are at work in it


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
        errand = _Run(name, start, outbox, log, JobTracker(on_queued=on_queued), command, roots)
        report, _ = await self.dispatcher.run(errand)
        if report.why_stopped:
            raise Exhausted(report.why_stopped)
        return report.exit_code


@dataclass
class _Run(Errand[Commanded]):
    command: Command
    roots: dict[str, Path]  # of its folders

    def work(self) -> Command:
        return self.command

    async def collect(self, running: Running, report: Commanded, store: Store) -> None:
        before = self.command.folders
        changed = {kind: changes(before[kind], after) for kind, after in report.folders.items()}
        await running.fetch(store, {"log": report.log}, *(new for _, new in changed.values()))
        for kind, (removed, new) in changed.items():
            await in_thread(store.lay_out, self.roots[kind], removed, new)
        self.log.write_bytes(store.path(report.log.content).read_bytes())
