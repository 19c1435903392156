"""Tables, and the benchmarks that `arbor bench table` makes of them."""

import io
import random

import pandas as pd

from arbor.bench.table.build import Request, build

SPLITS = ("train", "dev", "test", "final")


def frame(count=300, seed=0):
    rng = random.Random(seed)
    x = [round(rng.gauss(0, 1), 4) for _ in range(count)]
    return pd.DataFrame(
        {
            "x": x,
            "zip": [f"{rng.randrange(999):05}" for _ in x],
            "note": [rng.choice(['say "hi", then', "Zürich", "two\nlines"]) for _ in x],
            "shop": [f"s{rng.randrange(40)}" for _ in x],
            "day": [f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}" for _ in x],
            "y": ["yes" if value + rng.gauss(0, 1) > 0.5 else "no" for value in x],
        }
    )


def harness(tmp_path, content, target="y", run="m {train} {input} {output}", **options):
    """Build the benchmark. Its rows count as independent, unless an option says otherwise."""
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    file = tmp_path / "table"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    if not {"group", "time"} & set(options):
        options.setdefault("independent", True)
    return build(tmp_path, Request(file, target, run, **options))


def texts(made):
    return {name: "".join(pieces) for name, pieces in made.data.items()}


def rows(made, name):
    text = "".join(made.data[f"{name}.csv"])
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def install(made, project):
    """Write the benchmark's files and data into a project."""
    (project / "arbor-bench/data").mkdir(parents=True, exist_ok=True)
    for name, text in made.files.items():
        (project / name).write_text(text)
    for name, text in texts(made).items():
        (project / "arbor-bench/data" / name).write_text(text)
