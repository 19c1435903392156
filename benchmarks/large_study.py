"""What it costs to look at a study of 10,000 nodes, in the terminal and in a browser.

python -m benchmarks.large_study
"""

import resource
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figures import MACHINE, publish, table
from tests.support import browsers, journals
from tests.support.projects import Project

NODES = 10_000


def show_cpu(project: Project) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert project.start("show", stdout=subprocess.DEVNULL).wait() == 0
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def open_page(project: Project) -> tuple[float, float, float]:
    """Seconds to the first rows, and the megabytes of the page's script and of the server."""
    with browsers.opened("chromium") as page, project.start("web") as server:
        try:
            address, began = server.stdout.readline().strip(), time.monotonic()
            page.goto(address)
            page.wait_for_selector("#rows .row")
            seconds = time.monotonic() - began
            heap = page.context.new_cdp_session(page).send("Runtime.getHeapUsage")["totalSize"]
            return seconds, heap / 1e6, psutil.Process(server.pid).memory_info().rss / 1e6
        finally:
            server.kill()


def measure(nodes: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        journals.large(project.path, nodes).stop()
        show = min(show_cpu(project) for _ in range(3))
        page, heap, server = min(open_page(project) for _ in range(3))
    return {
        "show_cpu_seconds": show,
        "page_seconds": page,
        "page_heap_mb": heap,
        "server_mb": server,
    }


def main() -> None:
    small, large = measure(100), measure(NODES)
    names = {
        "show_cpu_seconds": ("`arbor show`, CPU", "{:.1f} s", "1 s"),
        "page_seconds": ("The page, to its first rows", "{:.1f} s", "2 s"),
        "page_heap_mb": ("The page's script memory", "{:.0f} MB", ""),
        "server_mb": ("The server's memory", "{:.0f} MB", ""),
    }
    rows = [
        [name, form.format(small[key]), form.format(large[key]), aim]
        for key, (name, form, aim) in names.items()
    ]
    text = f"On {MACHINE}:\n\n{table(['Figure', '100 nodes', f'{NODES:,} nodes', 'Aim'], rows)}"
    publish("large_study", {"at_100": small, f"at_{NODES}": large}, text)


if __name__ == "__main__":
    main()
