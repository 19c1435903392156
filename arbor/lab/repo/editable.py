"""Whether agents have anything to change, once the evaluation's own scripts are protected."""

import re
from collections.abc import Iterator

from arbor.errors import UsageError
from arbor.lab import untrusted
from arbor.lab.repo.paths import CODE, PROSE, Patterns, is_within
from arbor.lab.repo.project import Project

_TRAINS = re.compile(
    r"\.(fit|fit_transform|partial_fit|backward)\(|\b(trainer|xgb|lgb|lightgbm|xgboost)\.train\(",
    re.I,
)
_NAMED_FOR_TRAINING = re.compile(r"(.*/)?(train|finetune|fit)[\w-]*\.\w+")
_HOUSEKEEPING = Patterns(
    [*PROSE.patterns, ".*", "requirements*.txt", "*.lock", "pyproject.toml", "setup.py"]
)
_LARGEST = 2_000_000  # bytes
_DATA = Patterns(
    [
        "data/",
        *(
            f"*.{suffix}"
            for suffix in ("csv", "tsv", "jsonl", "parquet", "np[yz]", "gz", "png", "jpg")
        ),
    ]
)


class NothingToEdit(UsageError):
    def __init__(self, scripts: list[str]) -> None:
        """`scripts` are those that the user might open."""
        cure = "Commit the code that is to be improved, or name the files that agents may add in task.editable."
        if scripts:
            cure = (
                f"The evaluation runs {' and '.join(scripts)}, and what it runs is protected. If that is also the code "
                f"to improve, set task.editable=[{scripts[0]}]: a node could then change how it is scored, and only "
                "the reviewer would notice. Or move the scoring into a script of its own."
            )
        problem = "No file is left that a node may change, so every experiment would be void."
        super().__init__(f"{problem} {cure}")
        self.scripts = scripts


def training_scripts(project: Project) -> list[str]:
    """The scripts that are protected only because dev runs them, and that seem to train as well as score."""
    if project.task.editable:
        return []
    texts = {
        script: project.git.read(project.base, script) or ""
        for script in project.protection.default_scripts
    }
    return [
        script
        for script, text in texts.items()
        if _NAMED_FOR_TRAINING.fullmatch(script) or _TRAINS.search(text)
    ]


def _matters(path: str, words: set[str]) -> bool:
    """Beside a script that does it all: other code, or settings that it names by their file or folder."""
    names = {part.partition(".")[0] for part in path.split("/")}
    return path in CODE or (
        path not in _DATA and (path.endswith("params.yaml") or not names.isdisjoint(words))
    )


def _free(project: Project) -> Iterator[str]:
    task = project.task
    near = (
        path for path in project.policy.tracked if not task.folder or is_within(path, [task.folder])
    )
    return (
        path
        for path in near
        if (task.editable or path not in _HOUSEKEEPING) and not project.protection.objection(path)
    )


def editable_files(project: Project) -> list[str]:
    """Of the commit's regular files, and not the large ones."""
    entries = (
        entry.split(maxsplit=4)
        for entry in project.git.paths("ls-tree", "-r", "--long", project.base)
    )
    small = {
        path
        for mode, _, _, size, path in entries
        if mode.startswith("100") and int(size) <= _LARGEST
    }
    return sorted(small.intersection(_free(project)))


def check_editable(project: Project) -> list[str]:
    """Raises `NothingToEdit`, or returns notices."""
    task, training = project.task, training_scripts(project)
    if task.editable or task.artifacts or task.required_outputs or task.eval.manual:
        return []
    free = _free(project)
    texts = [
        str(task.eval.dev),
        task.eval.produce,
        *(project.git.read(project.base, script) for script in training),
    ]
    words = set(re.findall(r"[\w-]+", " ".join(filter(None, texts))))
    files = (
        untrusted.status(project.repo, path)
        for path in free
        if not training or task.space or _matters(path, words)
    )
    if not any(file and file.st_size for file in files):
        scripts = training or project.protection.default_scripts
        raise NothingToEdit([script.removeprefix(f"{task.folder}/") for script in scripts])
    return [
        f"{script} seems to train as well as score, and is protected as the evaluation's script. "
        f"To let agents change it, add '!{script.removeprefix(f'{task.folder}/')}' to task.protected."
        for script in training
    ]
