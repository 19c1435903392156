"""What it costs to look at a study of 10,000 nodes, in the terminal and in a browser.

python -m benchmarks.large_study
"""

import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from arbor.views.data import stored_summary
from benchmarks.figures import MACHINE, publish, table
from tests.support import browsers, journals
from tests.support.projects import Project

SMALL = 100
LARGE = 10_000
REPEATS = 3
MEGABYTE = 1e6

# Each figure's key, title and format.
FIGURES = [
    ("show_cpu_seconds", "`arbor show`, CPU", "{:.1f} s"),
    ("replay_cpu_seconds", "`arbor show` with no stored summary, CPU", "{:.1f} s"),
    ("page_seconds", "The page, to its first rows", "{:.1f} s"),
    ("page_heap_mb", "The page's script memory", "{:.0f} MB"),
    ("server_mb", "The server's memory", "{:.0f} MB"),
]


class PageLoad(NamedTuple):
    """What it took to open the page once."""

    seconds: float
    script_mb: float
    server_mb: float


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_show(project: Project) -> float:
    """Return the CPU seconds of one `arbor show`."""
    before = children_cpu_seconds()
    exit_code = project.start("show", stdout=subprocess.DEVNULL).wait()
    assert exit_code == 0
    return children_cpu_seconds() - before


def open_page(project: Project) -> PageLoad:
    """Serve the page, and open it in Chromium as far as its first rows."""
    with browsers.opened("chromium") as page, project.start("web") as server:
        try:
            url = server.stdout.readline().strip()
            started = time.monotonic()
            page.goto(url)
            page.wait_for_selector("#rows .row")
            seconds = time.monotonic() - started

            devtools = page.context.new_cdp_session(page)
            script_bytes = devtools.send("Runtime.getHeapUsage")["totalSize"]
            server_bytes = psutil.Process(server.pid).memory_info().rss
            return PageLoad(seconds, script_bytes / MEGABYTE, server_bytes / MEGABYTE)
        finally:
            server.kill()


def measure(nodes: int) -> dict[str, float]:
    """Return the figures for a stopped study of this size. Each time is the best of the repeats."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        session = journals.large(project.path, nodes).stop().session
        without_summary = []
        with_summary = []
        for _ in range(REPEATS):
            (session.path / stored_summary.FILE_NAME).unlink(missing_ok=True)
            without_summary.append(time_show(project))
            with_summary.append(time_show(project))
        fastest_load = min(open_page(project) for _ in range(REPEATS))
    return {
        "show_cpu_seconds": min(with_summary),
        "replay_cpu_seconds": min(without_summary),
        "page_seconds": fastest_load.seconds,
        "page_heap_mb": fastest_load.script_mb,
        "server_mb": fastest_load.server_mb,
    }


def main() -> None:
    small = measure(SMALL)
    large = measure(LARGE)
    header = ["Figure", f"{SMALL} nodes", f"{LARGE:,} nodes"]
    rows = []
    for key, title, template in FIGURES:
        rows.append([title, template.format(small[key]), template.format(large[key])])
    text = f"On {MACHINE}:\n\n{table(header, rows)}"
    publish("large_study", {f"at_{SMALL}": small, f"at_{LARGE}": large}, text)


if __name__ == "__main__":
    main()
