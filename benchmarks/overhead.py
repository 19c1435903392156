"""Measures what Arbor itself costs: prompt bytes, CPU, memory, disk and idle slots. Linux only.

    python -m benchmarks.overhead [PART ...] [--against ARBOR [--label LABEL]]

Without a part, all are run. The figures of the parts that are not run stay as they are. Both sides
of a ratio belong to the same part, so they always come from one run.

    experiment  prompt bytes and CPU in a study of 50, against a plain DVC loop
    growth      a study of 500 against one of 50
    help        `arbor --help`, against the bare interpreter and `dvc --help`
    slots       how busy four slots are
    disk        four worktrees beside 1 GB of data
    repository  an experiment in large repositories, against a tiny one
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks import costs
from benchmarks.figures import MACHINE, publish, published, table
from tests.support.projects import BIN

SHORT_STUDY = 50  # experiments
LONG_STUDY = 500
WARM_UP_STUDY = 3
HELP_ROUNDS = 15
SLOTS = 4
SLEEPING_EXPERIMENTS = 40
DATA_MEGABYTES = 1000
LOSING_EXPERIMENTS = 20
LARGE_REPOSITORIES = {
    "20,000 tracked files": {"files": 20_000},
    "300 MB in git": {"megabytes": 300},
    "300 MB in LFS": {"megabytes": 300, "lfs": True},
}

Figures = dict[str, Any]
Rows = list[list[str]]  # each has the figure's name and its value


@dataclass(frozen=True)
class Part:
    """A piece of the benchmark that can be run alone."""

    keys: list[str]  # those that it owns in the results file
    measure: Callable[[], Figures]
    rows: Callable[[Figures], Rows]


@cache
def warm_up() -> None:
    """Fill the bytecode and file caches, once."""
    costs.study(WARM_UP_STUDY)


@cache
def short_study() -> dict[str, float]:
    """Return the costs of the short study, which two parts of one run share."""
    warm_up()
    return costs.study(SHORT_STUDY)


def measure_experiment() -> Figures:
    arbor = short_study()
    loop_seconds = costs.plain_dvc_loop(SHORT_STUDY)
    return {"experiment": {**arbor, "plain_loop_cpu_seconds": loop_seconds}}


def experiment_rows(figures: Figures) -> Rows:
    experiment = figures["experiment"]
    arbor = experiment["cpu_seconds"]
    loop = experiment["plain_loop_cpu_seconds"]
    against_loop = f"{arbor / loop:.2f} times ({arbor:.2f} s, {loop:.2f} s)"
    return [
        ["Prompt size for each experiment, in a study of 50", f"{experiment['prompt_kb']:.0f} kB"],
        ["The part of that which a provider can't cache", f"{experiment['fresh_kb']:.0f} kB"],
        ["CPU time for each experiment, against a plain DVC loop", against_loop],
    ]


def measure_growth() -> Figures:
    return {"at_50": short_study(), "at_500": costs.study(LONG_STUDY)}


def growth_rows(figures: Figures) -> Rows:
    short = figures["at_50"]
    long = figures["at_500"]
    prompt_ratio = long["prompt_kb"] / short["prompt_kb"]
    cpu_ratio = long["cpu_seconds"] / short["cpu_seconds"]
    return [
        ["Prompt size, in a study of 500 against one of 50", f"{prompt_ratio:.2f} times"],
        ["CPU time, in a study of 500 against one of 50", f"{cpu_ratio:.2f} times"],
        ["Peak memory of all processes, in the study of 500", f"{long['memory_mb']:.0f} MB"],
        [f"`arbor show` at {long['nodes']} nodes", f"{long['show_seconds']:.2f} s"],
    ]


def measure_help(other_arbor: str | None, label: str) -> Figures:
    """Time `arbor --help`, in turns with the commands that it is compared with."""
    commands = {
        "arbor": [str(BIN / "arbor"), "--help"],
        "python": [sys.executable, "-c", "pass"],
        "dvc": [str(BIN / "dvc"), "--help"],
    }
    figures = {}
    if other_arbor:
        commands["other_arbor"] = [other_arbor, "--help"]
        figures["other_arbor"] = label
    figures["cpu_seconds"] = costs.cpu_in_turns(commands, HELP_ROUNDS)
    return {"help": figures}


def help_rows(figures: Figures) -> Rows:
    seconds = figures["help"]["cpu_seconds"]

    def against(command: str) -> str:
        ratio = seconds["arbor"] / seconds[command]
        return f"{ratio:.2f} times ({seconds['arbor']:.3f} s, {seconds[command]:.3f} s)"

    rows = [
        ["`arbor --help`, CPU", f"{seconds['arbor']:.3f} s"],
        ["The same, against the bare interpreter", against("python")],
        ["The same, against `dvc --help`", against("dvc")],
    ]
    label = figures["help"].get("other_arbor")
    if label:
        rows.append([f"The same, against {label}", against("other_arbor")])
    return rows


def measure_slots() -> Figures:
    warm_up()
    return {"slots": {"busy": costs.busy_share_of_slots(SLOTS, SLEEPING_EXPERIMENTS)}}


def slots_rows(figures: Figures) -> Rows:
    return [["Share of the time that slots are busy", f"{figures['slots']['busy']:.0%}"]]


def measure_disk() -> Figures:
    ignored = costs.disk_beside_data(DATA_MEGABYTES, tracked_by_dvc=False)
    tracked = costs.disk_beside_data(DATA_MEGABYTES, tracked_by_dvc=True)
    return {"disk_mb": {"ignored": ignored, "dvc": tracked}}


def disk_rows(figures: Figures) -> Rows:
    disk = figures["disk_mb"]
    return [
        [
            "Disk for four worktrees, with 1 GB of data that git ignores",
            f"{disk['ignored']:.1f} MB",
        ],
        ["The same, with data that DVC tracks", f"{disk['dvc']:.1f} MB"],
    ]


def measure_repository() -> Figures:
    warm_up()
    by_repository = {"tiny": costs.losing_experiment(LOSING_EXPERIMENTS)}
    for name, assets in LARGE_REPOSITORIES.items():
        by_repository[name] = costs.losing_experiment(LOSING_EXPERIMENTS, **assets)
    return {"losing_experiment": by_repository}


def repository_rows(figures: Figures) -> Rows:
    tiny = figures["losing_experiment"]["tiny"]
    rows = []
    for name in LARGE_REPOSITORIES:
        large = figures["losing_experiment"][name]
        cpu = f"{large['cpu_seconds'] / tiny['cpu_seconds']:.1f} times the CPU"
        written = f"{large['written_mb']:.0f} MB written against {tiny['written_mb']:.0f}"
        title = f"An experiment in a repository with {name}, against a tiny one"
        rows.append([title, f"{cpu}; {written}"])
    return rows


def make_parts(other_arbor: str | None, label: str) -> dict[str, Part]:
    """Return the parts by name, in the order of the table."""
    return {
        "experiment": Part(["experiment"], measure_experiment, experiment_rows),
        "growth": Part(["at_50", "at_500"], measure_growth, growth_rows),
        "help": Part(["help"], partial(measure_help, other_arbor, label), help_rows),
        "slots": Part(["slots"], measure_slots, slots_rows),
        "disk": Part(["disk_mb"], measure_disk, disk_rows),
        "repository": Part(["losing_experiment"], measure_repository, repository_rows),
    }


def publish_parts(parts: dict[str, Part], figures: Figures) -> None:
    """Store the figures and write the table, for each part that has ever been measured."""
    stored = {}
    rows = []
    for name, part in parts.items():
        if all(key in figures for key in part.keys):
            stored |= {key: figures[key] for key in part.keys}
            rows += part.rows(figures)
        else:
            print(f"The table lacks the part `{name}`, which has not been run.", file=sys.stderr)
    publish("overhead", stored, f"On {MACHINE}:\n\n{table(['Figure', 'Measured'], rows)}")


def program_path(name: str) -> str:
    """Return a program's absolute path, since it will be run in another folder."""
    path = shutil.which(name)
    if not path:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return str(Path(path).absolute())


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument(
        "--against",
        type=program_path,
        metavar="ARBOR",
        help="another installation's `arbor`, whose --help is timed in turns with this one's",
    )
    parser.add_argument(
        "--label", default="another installation", help="what the table calls that installation"
    )
    return parser


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    parts = make_parts(arguments.against, arguments.label)
    chosen = arguments.parts or list(parts)
    for name in chosen:
        if name not in parts:
            parser.error(f"there is no part `{name}`. Choose from: {', '.join(parts)}")
    if arguments.against and "help" not in chosen:
        parser.error("--against belongs to the part `help`. Name that part too.")
    if "repository" in chosen and not shutil.which("git-lfs"):
        parser.error("the part `repository` needs git-lfs. Install it, or name the other parts.")

    figures = published("overhead")
    machine = figures.get("machine", MACHINE)
    if machine != MACHINE and set(chosen) != set(parts):
        parser.error(f"the other figures are from {machine}, and this is {MACHINE}. Run all parts.")

    costs.prepare_process()
    for name, part in parts.items():
        if name in chosen:
            figures |= part.measure()
    publish_parts(parts, figures)


if __name__ == "__main__":
    main()
