"""Refuses an evaluation that runs an installed copy of the code, and not the commit."""

from arbor.errors import UsageError
from arbor.lab import in_thread
from arbor.lab.repo.installed import InstalledCopy, installed_copies
from arbor.lab.repo.project import Project
from arbor.measure.measurer import Measurer
from arbor.text import one_line
from arbor.tree import Code, Measurement

# It fails in any language. In Python, no `except` around the import can hide that.
_BROKEN_SOURCE = b'__import__("os")._exit(97)\n'
_MOST_NOISE = 0.5  # of a score that varies with one seed, as a time does


async def check_runs_the_commit(
    project: Project, search_path: str, measurer: Measurer, code: Code, baseline: Measurement
) -> None:
    """Raise `UsageError` if code is installed, and breaking it in the commit changes nothing.

    `baseline` is a dev run of `code`. Where no copy is installed, nothing is run.
    """
    if project.task.eval.manual:
        return
    copies = await in_thread(installed_copies, project, search_path)
    if not copies:
        return

    broken = _with_broken_sources(project, code, copies)
    run = await measurer.measure(broken, "dev", baseline.seed, purpose="probe")
    if run.score is None or baseline.score is None:
        return
    if run.score != baseline.score:
        again = await measurer.measure(code, "dev", baseline.seed, purpose="probe")
        is_repeatable = again.score == baseline.score
        if is_repeatable or abs(run.score - baseline.score) > _MOST_NOISE * abs(baseline.score):
            return

    places = one_line(", ".join(str(copy.place) for copy in copies), 400)
    raise UsageError(
        f"The evaluation would run an installed copy ({places}), and not the commit: it scores the "
        f"same with {copies[0].sources[0]} broken. Install the project from this checkout with "
        "`pip install -e .`, or build it in task.setup and run what that builds. "
        "If the evaluation doesn't use that code, name it in task.protected."
    )


def _with_broken_sources(project: Project, code: Code, copies: list[InstalledCopy]) -> Code:
    blob = project.git("hash-object", "-w", "--stdin", stdin=_BROKEN_SOURCE)
    blobs = {path: blob for copy in copies for path in copy.sources}
    return project.git.commit_on(code.commit, blobs, "With its code broken")
