"""The files that Arbor adds to trunk, so that DVC alone can evaluate any node."""

import io
import json
import shlex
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
from arbor.lab.repo.paths import literal_patterns
from arbor.lab.repo.pipeline import OwnStage, Pipeline, address_in
from arbor.lab.repo.stub import (
    STUB_EXCLUDES as STUB_EXCLUDES,
    add_stub as add_stub,
    remove_stub as remove_stub,
)
from arbor.secrets import Secrets
from arbor.tree import Split

FOLDER = ".arbor-eval"
SCRIPT = f"{FOLDER}/stage.py"
SPEC = f"{FOLDER}/eval.json"
PARAMS = f"{FOLDER}/params.json"
METRICS = f"{FOLDER}/metrics.json"
EXAMPLES = f"{FOLDER}/examples.json"
FEEDBACK = f"{FOLDER}/feedback.json"
PARTIAL = f"{FOLDER}/partial.json"
UNIT = f"{FOLDER}/unit.json"
SOURCE = f"{FOLDER}/source.json"
ARTIFACTS = f"{FOLDER}/artifacts.dvc"
KEPT = f"{FOLDER}/kept.dvc"
WRITTEN = f"{FOLDER}/written.json"
LOCK = "dvc.lock"
DEV_STAGE = "arbor_dev"

# `*.dvc` too: a forged pointer could name any file in the cache.
PROTECTED = [f"/{FOLDER}/", ".dvc/", "dvc.yaml", "*.dvc", ".dvcignore", "/.arbor/"]


def kept_name(path: str) -> str:
    """Where a measurement's folder keeps a file that the evaluation generated."""
    return path.removeprefix(f"{FOLDER}/") if path.startswith(FOLDER) else f"files/{path}"


def kept_path(name: str) -> str:
    """The other way round."""
    return name.removeprefix("files/") if name.startswith("files/") else f"{FOLDER}/{name}"


def step_command(step: str) -> str:
    """Constant, because DVC expands `${...}` and quotes nothing: the user's command stays in eval.json."""
    return f"python3 -I -S {SCRIPT} {step}"


def commands(task: Task, split: Split, own: OwnStage | None) -> dict[str, str]:
    score = (
        f"cat {shlex.quote(relpath(f'/{own.metrics}', f'/{task.folder}'))}"
        if own
        else task.eval.command(split)
    )
    if task.eval.manual:
        score = f"printf '{{%s: %s}}' {shlex.quote(json.dumps(task.metric.name))} $ARBOR_ENTERED"
    steps = {"prepare": task.prepare, "setup": task.setup, "train": task.eval.train}
    last = {"produce": task.eval.produce, "score": score}
    return {step: str(command) for step, command in (steps | last).items() if command}


def stage_files(
    dvc_yaml: str | None,
    task: Task,
    split: Split,
    stage: str,
    own: OwnStage | None,
    redact: Secrets,
    name: str = DEV_STAGE,
) -> dict[str, str]:
    """`dvc.yaml` with Arbor's stage, and the description of what that stage runs."""
    steps = commands(task, split, own)
    spec = {
        "split": split,
        "stage": stage,
        "folder": task.folder,
        "metric": task.metric.name,
        "regex": task.metric.regex,
        "required_outputs": task.required_outputs,
        "vars": {
            name: value for name, value in task.vars.items() if redact(value) == value
        },  # the rest are exported
        "commands": {step: redact(command) for step, command in steps.items()},
    }
    # A stage can't depend on one of another DVC project, so it calls that one.
    inner = (
        [
            f"cd {shlex.quote(own.project)} && dvc repro -f {shlex.quote(address_in(own.project, own.name))}"
        ]
        if own and own.project
        else []
    )
    definition = {
        "cmd": [*inner, *map(step_command, steps)],
        **({"deps": [own.metrics]} if own and not inner else {}),
        "params": [{PARAMS: None}],
        "metrics": [{METRICS: {"cache": False}}],  # or DVC would copy scores into the shared cache
        "always_changed": True,  # or it would replay an old score, and miss code that isn't a dependency
    }
    return {
        SPEC: json.dumps(spec, indent=2) + "\n",
        "dvc.yaml": _with_stage(dvc_yaml, name, definition),
    }


def params_file(node: str, seed: int, params: dict[str, Any]) -> str:
    return (
        json.dumps({"node": f"n{node}", "seed": seed, **params}) + "\n"
    )  # DVC would read "1.10" as 1.1


def files(git: Git, base: str, task: Task, own: OwnStage | None, redact: Secrets) -> dict[str, str]:
    added = stage_files(git.read(base, "dvc.yaml"), task, "dev", "full", own, redact)
    added[SCRIPT] = (bundled.STAGES / "stage.py").read_text(encoding="utf-8")
    added[f"{FOLDER}/.gitignore"] = (
        "!*.json\n/examples.json\n/feedback.json\n/partial.json\n/source.json\n/unit.json\n"
    )
    if not git.attempt("check-ignore", "--no-index", "--quiet", LOCK)[
        0
    ]:  # DVC refuses to write an ignored one
        added[".gitignore"] = f"{git.read(base, '.gitignore') or ''}!/{LOCK}\n"
    if git.read(base, ".dvc/config") is None:
        added[".dvc/config"] = "[core]\n    analytics = false\n    check_update = false\n"
        added[".dvc/.gitignore"] = "/config.local\n/tmp\n/cache\n"
    return added


def removed_from(path: str, text: str) -> str:
    """`dvc.yaml` or `.gitignore`, without what Arbor added."""
    return (
        _with_stage(text, DEV_STAGE, None)
        if path == "dvc.yaml"
        else text.replace(f"!/{LOCK}\n", "")
    )


def stages_in(text: str) -> object:
    return (YAML(typ="safe").load(text) or {}).get("stages") or {}


def _with_stage(text: str | None, name: str, definition: dict[str, Any] | None) -> str:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    try:
        document = yaml.load(text or "") or {}
    except YAMLError as error:
        raise UsageError(f"dvc.yaml is not valid YAML: {error}") from None
    if text and load_yaml_guess_indent(text)[2]:
        yaml.indent(mapping=2, sequence=4, offset=2)
    stages = document["stages"] = document.get("stages") or {}
    stages.pop(DEV_STAGE, None)
    if definition:
        stages[name] = definition
    yaml.dump(document, stream := io.StringIO())
    return stream.getvalue()


def pointer_patterns(pipeline: Pipeline) -> list[str]:
    return literal_patterns(
        relpath(f"/{pointer}", f"/{pipeline.project}") for pointer in pipeline.pointers
    )


def ignoring_data(git: Git, base: str, pipeline: Pipeline) -> dict[str, bytes]:
    """The `.dvcignore` that commands see. Their DVC has no cache, and would copy or fetch the shared data."""
    path = str(Path(pipeline.project, ".dvcignore"))
    names = pointer_patterns(pipeline)
    added = "\n".join(["", "# Arbor shares this data read-only", *names, ""])
    return (
        {path: (git.content(base, path) or b"") + added.encode(errors="surrogateescape")}
        if names
        else {}
    )
