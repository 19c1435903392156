"""Measures the time and memory that `arbor bench table` takes to read, split and write a table.

Run it as `python -m benchmarks.table_size`. Each table is made up, and gets a process of its own.
Memory is how far that process's peak rose above what it held after a table of 200 rows.
"""

import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from arbor.bench.table.build import Request, build

MEGABYTES = (10, 100)
WORDS = [f"word{number}" for number in range(5000)]


def mixed(row: int, rng: random.Random) -> str:
    numbers = ",".join(f"{rng.gauss(0, 1):.4f}" for _ in range(6))
    return f"{row},{rng.choice(WORDS[:9])},{rng.randrange(90)},{numbers},{rng.random():.4f}"


def narrow(row: int, rng: random.Random) -> str:
    return f"{rng.random():.6f},{rng.random():.6f},{rng.randrange(2)}"


def digits(row: int, rng: random.Random) -> str:
    return ",".join(rng.choices("01", k=200))


def text(row: int, rng: random.Random) -> str:
    return f"{' '.join(rng.choices(WORDS, k=40))},{rng.randrange(2)}"


def timed(row: int, rng: random.Random) -> str:
    when = datetime(2020, 1, 1) + timedelta(minutes=row)
    return f"{when},{rng.random():.4f},{rng.random():.4f},{rng.random():.4f}"


# For each kind of table: how a row is made, and the options. The first column is named c0.
KINDS = {
    "mixed": (mixed, {"independent": True}),
    "timed": (timed, {"time": "c0"}),
    "text": (text, {}),
    "digits": (digits, {}),
    "narrow": (narrow, {}),
}


def write_table(file: Path, kind: str, size: int = 0, rows: int = 200) -> None:
    """Write a table with at least this many bytes and rows."""
    make_row = KINDS[kind][0]
    rng = random.Random(0)
    titles = [f"c{number}" for number in range(make_row(0, rng).count(","))]
    with file.open("w") as out:
        written = out.write(",".join([*titles, "y"]) + "\n")
        row = 0
        while written < size or row < rows:
            written += out.write(make_row(row, rng) + "\n")
            row += 1


def split(file: Path, kind: str) -> None:
    request = Request(file, "y", "model {input} {output}", **KINDS[kind][1])
    for name, pieces in build(file.parent, request).data.items():
        with file.with_name(name).open("w") as out:
            out.writelines(pieces)


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def measure(kind: str, file: Path) -> None:
    small = file.with_name("small.csv")
    write_table(small, kind)
    split(small, kind)
    before = peak_bytes()
    started = time.process_time()
    split(file, kind)
    seconds = time.process_time() - started
    size = file.stat().st_size
    multiple = (peak_bytes() - before) / size
    print(f"{kind}, {size / 1e6:.0f} MB: {seconds:.1f} s of CPU, {multiple:.1f} times the file")


def main(kinds: list[str]) -> None:
    for kind in kinds:
        for megabytes in MEGABYTES:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "table.csv")
                write_table(file, kind, size=megabytes * 10**6)
                command = [sys.executable, "-m", "benchmarks.table_size", "--one", kind, str(file)]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2], Path(sys.argv[3]))
    else:
        main(sys.argv[1:] or list(KINDS))
