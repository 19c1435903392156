"""Writes the files that Arbor adds to trunk, so that DVC alone can evaluate any node."""

import io
import json
import marshal
import shlex
import zipfile
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from posixpath import relpath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from arbor import bundled
from arbor.config import Task
from arbor.errors import UsageError
from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_commands import RUNNER, with_notebooks_run
from arbor.lab.repo.paths import literal_patterns
from arbor.lab.repo.pipeline import Pipeline, UserStage, address_in
from arbor.secrets import Secrets
from arbor.tree import Split

FOLDER = ".arbor-eval"
SCRIPT = f"{FOLDER}/stage.py"
NOTEBOOK_RUNNER = f"{FOLDER}/{RUNNER.name}"
PACKAGE = f"{FOLDER}/arbor_stage"
COMPILED = f"{FOLDER}/compiled.zip"
SPEC = f"{FOLDER}/eval.json"
PARAMS = f"{FOLDER}/params.json"
METRICS = f"{FOLDER}/metrics.json"
EXAMPLES = f"{FOLDER}/examples.json"
GROUPS = f"{FOLDER}/groups.json"
FEEDBACK = f"{FOLDER}/feedback.json"
PARTIAL = f"{FOLDER}/partial.json"
UNIT = f"{FOLDER}/unit.json"
SOURCE = f"{FOLDER}/source.json"
READING = f"{FOLDER}/reading.json"
ARTIFACTS = f"{FOLDER}/artifacts.dvc"
KEPT = f"{FOLDER}/kept.dvc"
WRITTEN = f"{FOLDER}/written.json"
RESULTS = [METRICS, EXAMPLES, GROUPS, FEEDBACK, UNIT, SOURCE, READING]  # of the score step
LOCK = "dvc.lock"
DEV_STAGE = "arbor_dev"

# `*.dvc` too: a forged pointer could name any file in the cache.
PROTECTED = [f"/{FOLDER}/", ".dvc/", "dvc.yaml", "*.dvc", ".dvcignore", "/.arbor/"]

_GITIGNORE = """\
!*.json
/compiled.zip
/examples.json
/feedback.json
/groups.json
/partial.json
/reading.json
/source.json
/unit.json
"""
_DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
_DVC_GITIGNORE = "/config.local\n/tmp\n/cache\n"
_UNIGNORE_LOCK = f"!/{LOCK}\n"
_BYTECODE_HEADER = MAGIC_NUMBER + bytes(12)  # with no source beside it, the rest is unused
_YAML_WIDTH = 4096  # so that none of the user's lines is wrapped


def kept_name(path: str) -> str:
    """Return the name under which a measurement's folder keeps a file that the run generated."""
    if path.startswith(FOLDER):
        return path.removeprefix(f"{FOLDER}/")
    return f"files/{path}"


def kept_path(name: str) -> str:
    """Return the path in the repository of a file that a measurement's folder keeps."""
    if name.startswith("files/"):
        return name.removeprefix("files/")
    return f"{FOLDER}/{name}"


def step_command(step: str) -> str:
    """Return the command with which DVC runs a step.

    DVC expands `${...}` and quotes nothing, so the user's own command stays in eval.json.
    """
    return f"python3 -I -S {SCRIPT} {step}"


def commands(task: Task, split: Split, user_stage: UserStage | None) -> dict[str, str]:
    """Return the command of each step that the task has, in running order."""
    steps = {
        "prepare": task.prepare,
        "setup": task.setup,
        "train": task.eval.train,
        "produce": task.eval.produce,
        "score": _score_command(task, split, user_stage),
    }
    return {step: with_notebooks_run(command) for step, command in steps.items() if command}


def _score_command(task: Task, split: Split, user_stage: UserStage | None) -> str | None:
    if task.eval.manual:
        metric = shlex.quote(json.dumps(task.metric.name))
        return f"printf '{{%s: %s}}' {metric} $ARBOR_ENTERED"
    if user_stage:
        metrics_file = relpath(f"/{user_stage.metrics}", f"/{task.folder}")
        return f"cat {shlex.quote(metrics_file)}"
    command = task.eval.command(split)
    return str(command) if command else None


def stage_files(
    dvc_yaml: str | None,
    task: Task,
    split: Split,
    stage: str,
    user_stage: UserStage | None,
    redact: Secrets,
    name: str = DEV_STAGE,
) -> dict[str, str]:
    """Return `dvc.yaml` with Arbor's DVC stage `name`, and the description of what that runs.

    `stage` is the run's length, as in `budget.stages`.
    """
    steps = commands(task, split, user_stage)
    # The variables that hold a secret are exported instead.
    public_vars = {key: value for key, value in task.vars.items() if redact(value) == value}
    spec = {
        "split": split,
        "stage": stage,
        "folder": task.folder,
        "metric": task.metric.name,
        "regex": task.metric.regex,
        "where": task.metric.where,
        "direction": None if task.metric.lower_is_better_key else task.metric.direction,
        "required_outputs": task.required_outputs,
        "vars": public_vars,
        "commands": {step: redact(command) for step, command in steps.items()},
    }
    return {
        SPEC: json.dumps(spec, indent=2) + "\n",
        "dvc.yaml": _with_stage(dvc_yaml, name, _stage_definition(list(steps), user_stage)),
    }


def _stage_definition(steps: list[str], user_stage: UserStage | None) -> dict[str, Any]:
    definition: dict[str, Any] = {"cmd": [step_command(step) for step in steps]}
    if user_stage and user_stage.project:
        # A stage can't depend on one of another DVC project, so it calls that one.
        folder = shlex.quote(user_stage.project)
        address = shlex.quote(address_in(user_stage.project, user_stage.name))
        definition["cmd"].insert(0, f"cd {folder} && dvc repro -f {address}")
    elif user_stage:
        definition["deps"] = [user_stage.metrics]
    definition["params"] = [{PARAMS: None}]
    # Or DVC would copy scores into the shared cache.
    definition["metrics"] = [{METRICS: {"cache": False}}]
    # Or DVC would replay an old score, and miss code that isn't a dependency.
    definition["always_changed"] = True
    return definition


def params_file(node: str, seed: int, params: dict[str, Any]) -> str:
    """Return the text of PARAMS for one run."""
    # Without the n, DVC would read node 1.10 as the number 1.1.
    return json.dumps({"node": f"n{node}", "seed": seed, **params}) + "\n"


def files(
    git: Git, base: str, task: Task, user_stage: UserStage | None, redact: Secrets
) -> dict[str, str]:
    """Return the text of each file that Arbor adds to the base commit, or changes in it."""
    added = stage_files(git.read(base, "dvc.yaml"), task, "dev", "full", user_stage, redact)
    added |= _sources()
    added[f"{FOLDER}/.gitignore"] = _GITIGNORE
    # DVC refuses to write a lock file that git ignores.
    if _is_ignored(git, LOCK):
        added[".gitignore"] = (git.read(base, ".gitignore") or "") + _UNIGNORE_LOCK
    if git.read(base, ".dvc/config") is None:
        added[".dvc/config"] = _DVC_CONFIG
        added[".dvc/.gitignore"] = _DVC_GITIGNORE
    return added


def _sources() -> dict[str, str]:
    """Return the text of the stage's script and of its package, by their paths in a repository."""
    sources = {SCRIPT: (bundled.STAGES / "stage.py").read_text(encoding="utf-8")}
    sources[NOTEBOOK_RUNNER] = RUNNER.read_text(encoding="utf-8")
    for path in sorted((bundled.STAGES / "arbor_stage").glob("*.py")):
        sources[f"{PACKAGE}/{path.name}"] = path.read_text(encoding="utf-8")
    return sources


@cache
def compiled_stage() -> dict[str, bytes]:
    """Return the files that a step of a study runs: the scripts, and the package as bytecode."""
    sources = _sources()
    scripts = {path: sources.pop(path).encode() for path in (SCRIPT, NOTEBOOK_RUNNER)}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as package:
        for path, text in sources.items():
            code = compile(text, path, "exec", dont_inherit=True, optimize=0)
            name = f"{relpath(path, FOLDER)}c"
            package.writestr(name, _BYTECODE_HEADER + marshal.dumps(code))
    return scripts | {COMPILED: archive.getvalue()}


def _is_ignored(git: Git, path: str) -> bool:
    exit_code = git.attempt("check-ignore", "--no-index", "--quiet", path)[0]
    return exit_code == 0


def without_additions(path: str, text: str) -> str:
    """Return the text of `dvc.yaml` or `.gitignore` without what Arbor added."""
    if path == "dvc.yaml":
        return _with_stage(text, DEV_STAGE, None)
    return text.replace(_UNIGNORE_LOCK, "")


def stages_in(text: str) -> object:
    """Return the stages of a `dvc.yaml`, as plain data."""
    document = YAML(typ="safe").load(text) or {}
    return document.get("stages") or {}


def _with_stage(text: str | None, name: str, definition: dict[str, Any] | None) -> str:
    """Replace Arbor's stage in a `dvc.yaml`, or remove it. The user's layout is kept."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = _YAML_WIDTH
    try:
        document = yaml.load(text or "") or {}
    except YAMLError as error:
        raise UsageError(f"dvc.yaml is not valid YAML: {error}") from None
    if text and _indents_lists(text):
        yaml.indent(mapping=2, sequence=4, offset=2)

    stages = document.get("stages") or {}
    stages.pop(DEV_STAGE, None)
    if definition:
        stages[name] = definition
    document["stages"] = stages

    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


def _indents_lists(text: str) -> bool:
    _, _, dash_offset = load_yaml_guess_indent(text)
    return bool(dash_offset)


def pointer_patterns(pipeline: Pipeline) -> list[str]:
    """Return patterns for the `.dvc` files of the user's data, from the DVC project's folder."""
    paths = [relpath(f"/{pointer}", f"/{pipeline.project}") for pointer in pipeline.pointers]
    return literal_patterns(paths)


def dvcignore_for_commands(git: Git, base: str, pipeline: Pipeline) -> dict[str, bytes]:
    """Return the `.dvcignore` that commands see, by its path, if it differs from the user's.

    Their DVC has no cache, and would copy or fetch the shared data.
    """
    patterns = pointer_patterns(pipeline)
    if not patterns:
        return {}
    path = str(Path(pipeline.project, ".dvcignore"))
    original = git.content(base, path) or b""
    added = "\n".join(["", "# Arbor shares this data read-only", *patterns, ""])
    return {path: original + added.encode(errors="surrogateescape")}
