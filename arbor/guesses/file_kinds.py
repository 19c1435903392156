"""Guesses what a file is for from its name. Each function returns patterns as in `.gitignore`."""

import re
from collections.abc import Iterable

_CODE_SUFFIXES = "py ipynb sh bash r jl js mjs ts rb pl lua c cc cpp cu h hpp rs go java"
_COMPILED_SUFFIXES = (
    "c cc cpp cxx cu h hpp cuh f f90 rs go zig java kt scala cs swift hs pyx ts tsx"
)
_HASH_COMMENTS = ".py .pyx .sh .bash .r .R .jl .rb .pl"
_SLASH_COMMENTS = ".c .cc .cpp .cxx .cu .rs .go .zig .java .kt .scala .cs .swift .js .mjs .ts .tsx"
_DATA_SUFFIXES = "csv tsv jsonl parquet np[yz] gz png jpg"
_MODEL_SUFFIXES = "ckpt pt pth pkl joblib safetensors keras onnx"


def code() -> list[str]:
    """Guess which files are source code, from their suffixes.

    No setting overrides it. It only informs other guesses, and the audit.
    """
    return [f"*.{suffix}" for suffix in _CODE_SUFFIXES.split()]


def compiled_code() -> list[str]:
    """Guess from their suffixes which files are source that must be built before it runs.

    No setting overrides it. It only informs other guesses.
    """
    return [*(f"*.{suffix}" for suffix in _COMPILED_SUFFIXES.split()), "!*.d.ts"]


def comment_marks() -> dict[str, str]:
    """Guess from a source file's suffix what starts a line of comment in it.

    No setting overrides it. The rehearsal leaves a protected file as it is.
    """
    marks = dict.fromkeys(_HASH_COMMENTS.split(), "#")
    marks |= dict.fromkeys(_SLASH_COMMENTS.split(), "//")
    return marks | {".hs": "--", ".lua": "--", ".f": "!", ".f90": "!"}


def builds() -> list[str]:
    """Guess from their names which ignored files a build left, with its notes of what is fresh.

    `task.data` overrides it.
    """
    return [
        "build/",
        "_build/",
        "dist/",
        "target/",
        ".gradle/",
        "CMakeFiles/",
        "CMakeCache.txt",
        ".ninja_*",
        ".sconsign*",
        "*.tsbuildinfo",
        "*.o",
        "*.a",
        "*.so",
        "*.so.*",
        "*.dylib",
        "*.rlib",
        "*.class",
        "*.wasm",
    ]


def build_folder_marks() -> list[str]:
    """Guess from their names which files show that a folder of any name is a build tool's.

    `task.data` overrides it.
    """
    return ["CMakeCache.txt", "build.ninja", ".rustc_info.json", "tsconfig.tsbuildinfo"]


def prose() -> list[str]:
    """Guess from their names which files are written for people, and so change no score.

    No setting overrides it. It only informs other guesses, the stage cache and the audit.
    """
    return ["*.md", "*.rst", "README*", "NOTES*", "CHANGELOG*", "LICEN[SC]E*"]


def housekeeping() -> list[str]:
    """Guess from their names which committed files hold nothing to improve.

    `task.editable` overrides it.
    """
    return [*prose(), ".*", "requirements*.txt", "*.lock", "pyproject.toml", "setup.py"]


def data() -> list[str]:
    """Guess from their names which committed files are data, and no settings to improve.

    `task.editable` overrides it.
    """
    return ["data/", *(f"*.{suffix}" for suffix in _DATA_SUFFIXES.split())]


def tool_caches() -> list[str]:
    """Guess from their names what interpreters and editors leave, which is no input and no work.

    `task.data` can name one as an input.
    """
    return [
        "__pycache__",
        "*.pyc",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".ipynb_checkpoints",
        ".hypothesis",
        ".tox",
        ".nox",
        ".coverage",
        ".DS_Store",
        ".idea",
        ".vscode",
        ".claude",
        "/nohup.out",
        "/.arbor-deps",
    ]


def tracker_stores(data: Iterable[str]) -> list[str]:
    """Guess from their names where the user's own runs have logged, held-out scores among it.

    No command can read these, unless one of `data`, which is `task.data`, names one.
    """
    stores = {
        "mlruns": ["mlruns/", "mlruns.db*"],
        "mlartifacts": ["mlartifacts/"],
        "mlflow.db": ["mlflow.db*"],
        # A folder that is named wandb may also hold code, or a group of Hydra's settings.
        "wandb": ["**/wandb/*run-2*/", "**/wandb/latest-run", "**/wandb/debug*.log"],
    }
    named = " ".join(data)
    return [pattern for name in stores if name not in named for pattern in stores[name]]


def by_products() -> list[str]:
    """Guess from their names what trackers, profilers and builds write wherever they run.

    `task.data` can name one as an input, and `task.artifacts` as a node's work.
    """
    return [
        "wandb/",
        "mlruns/",
        "mlartifacts/",
        "mlflow.db*",
        "lightning_logs/",
        "catboost_info/",
        "*.tfevents.*",
        ".hydra/",
        "multirun/",
        ".benchmarks/",
        "*.egg-info/",
        "*.tsbuildinfo",
        "/.arbor-builds/",
        "/.arbor-mlruns/",
        "*.log",
        "*.prof",
        "slurm-*.out",
        "nohup.out",
    ]


def written_again(written: Iterable[str]) -> list[str]:
    """Guess what the next run writes, from the patterns of what one wrote. Numbers may differ.

    `task.artifacts` can name such a file as a node's work.
    """
    return [re.sub(r"\d+", "*", pattern) for pattern in written]


def logs() -> list[str]:
    """Guess from their names which ignored files are logs, whose changes are no change of data.

    `task.data` overrides it.
    """
    return [*by_products(), "runs/", "log/", "logs/", "*.out", "*.err"]


def saved_models() -> list[str]:
    """Guess which files hold a trained model, from their suffixes.

    No setting overrides it. It only informs `results`, and a remark in a pull request.
    """
    return [
        *(f"*.{suffix}" for suffix in _MODEL_SUFFIXES.split()),
        # In a data folder, these are vocabularies and tensors.
        "!**/data*/**/*.pkl",
        "!**/data*/**/*.pt",
    ]


def results() -> list[str]:
    """Guess from their names which ignored files the user's own runs left, and so are no inputs.

    A script that loads such a file if it exists would never train again. `task.data` overrides it.
    """
    return [
        *logs(),
        "out/",
        "output/",
        "outputs/",
        "results/",
        "checkpoints/",
        "dvclive/",
        "build/",
        "dist/",
        "target/",
        "cache/",
        "*.o",
        *saved_models(),
        "models/",
        "model/",
        "model.*",
        "pred*.*",
        "submission*.*",
        "metrics.*",
        "results.*",
        "scores.*",
    ]
