"""Redacts a study's record before it is pushed, and makes a pulled one harmless."""

import json
import random
import re
from collections.abc import Callable
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.handover import shipment
from arbor.text import each_text
from arbor.tree import (
    EXAMPLES,
    Measurement,
    MissingEvidence,
    RunFiles,
    Session,
    Tree,
    digest,
    events as ev,
    journal,
)

JOURNAL = "events.jsonl"

_NODE = r"ROOT|\d{1,9}(\.\d{1,9}){0,99}"
_RUN_KEY = r"[A-Za-z0-9][\w.-]{0,199}"
_HASH = "[0-9a-f]{40}"
# The paths that are unpacked from a pulled record.
ALLOWED = re.compile(
    rf"{JOURNAL}|{shipment.FILE}|{shipment.TEXT}"
    rf"|nodes/({_NODE})/diff\.patch|evals/{_RUN_KEY}/{EXAMPLES}",
    re.ASCII,
)
# What the fields that end up in paths or in git's arguments must look like.
_FIELD_PATTERNS = {
    "node": _NODE,
    "key": _RUN_KEY,
    "commit": _HASH,
    "base": _HASH,
    "tree": _HASH,
    "id": "[0-9a-f]{32}",
}
# The sections of a pulled config that are replaced by their defaults.
_RESET_SECTIONS = ("git", "compute", "executor", "scout", "skills")

_NEVER_SENT = (ev.Acted, ev.Submitted, ev.Ticked)  # the first quotes transcripts
_NEVER_REDACTED = ("id", "base", "code", "commit")  # hashes, which must arrive whole
_QUOTED_LOG = re.compile(r"Last lines:.*", re.DOTALL)

Redact = Callable[[str], str]


def outgoing(session: Session, redact: Redact) -> dict[str, bytes]:
    """Return the files to push, by path.

    They hold no logs, no transcripts, and of held-out runs only the numbers that the result needs.
    """
    reader = session.reader()
    events = [event for event in reader.read() if not isinstance(event, _NEVER_SENT)]
    tree = reader.tree
    examples = _anonymous_examples(session.run_files, tree)
    files = {f"evals/{key}/{EXAMPLES}": content for key, content in examples.items()}

    lines = [_redacted_line(_public_event(event, tree, examples), redact) for event in events]
    files[JOURNAL] = "".join(lines).encode()

    patches = [f"nodes/{node.id}/diff.patch" for node in tree.walk()]
    for name in [shipment.FILE, shipment.TEXT, *patches]:
        path = session.path / name
        if path.is_file():
            files[name] = redact(path.read_text(encoding="utf-8", errors="replace")).encode()
    return files


def _anonymous_examples(run_files: RunFiles, tree: Tree) -> dict[str, bytes]:
    """Return the per-example scores that the result needs, by run, under new and shuffled ids.

    Intervals need the scores in pairs. With its id, or in its place, a score could give an answer
    away.
    """
    nodes = (tree.root, tree.trunk, tree.tip)
    runs = {run.key: run for node in nodes for run in node.measurements}
    aliases: dict[tuple[str, str], str] = {}  # by split and id
    files = {}
    for key, run in runs.items():
        try:
            examples = run_files.examples(run)
        except MissingEvidence:
            continue
        if not examples:
            continue
        new_ids = [id for id in examples if (run.split, id) not in aliases]
        random.SystemRandom().shuffle(new_ids)
        for id in new_ids:
            aliases[run.split, id] = str(len(aliases))
        renamed = {aliases[run.split, id]: score for id, score in examples.items()}
        files[key] = json.dumps(renamed, sort_keys=True).encode()
    return files


def _public_event(event: ev.Event, tree: Tree, examples: dict[str, bytes]) -> dict[str, Any]:
    data = event.model_dump(mode="json")
    if isinstance(event, ev.Measured):
        run = event.measurement
        data["measurement"] |= _public_run_fields(run, tree, examples.get(run.key))
    elif isinstance(event, ev.Started | ev.Resumed):
        data["invocation"] = None
        data["config"]["llm"] = _only_model_names(tree.stored_config["llm"])
    elif isinstance(event, ev.Noted):
        # Further lines may be what a script of the user's printed.
        data["text"] = data["text"].partition("\n")[0]
    return data


def _public_run_fields(run: Measurement, tree: Tree, examples: bytes | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"files": {}}
    if examples:
        fields["files"][EXAMPLES] = digest(examples)
    if run.split != "dev":
        task = tree.config.task
        needed = {tree.metric, *task.guards, *task.objectives}
        fields["metrics"] = {name: value for name, value in run.metrics.items() if name in needed}
        fields["line"] = ""  # it may hold more than the score
    return fields


def _only_model_names(llm: dict[str, Any]) -> dict[str, Any]:
    """Return the default `llm` section, with the models that this one names."""
    models = {key: value for key, value in llm.items() if "model" in key}
    return Config().llm.model_dump(exclude={"api_key"}) | models


def _redacted_line(data: dict[str, Any], redact: Redact) -> str:
    def clean(text: str) -> str:
        return redact(_QUOTED_LOG.sub("(Its log stays with the study.)", text))

    hashes = {name: data[name] for name in _NEVER_REDACTED if name in data}
    rest = {name: value for name, value in data.items() if name not in hashes}
    return json.dumps(hashes | each_text(rest, clean)) + "\n"


def incoming(text: bytes, run: str, remote: str) -> bytes:
    """Return a pulled journal, made harmless.

    Nothing in it can choose a path, a branch, a server or a way out of the sandbox.
    """
    defaults = Config().without_secrets()
    lines = []
    try:
        for line in text.splitlines():
            event = _harmless_event(journal.parse(line), run, remote, defaults)
            lines.append(json.dumps(event).encode() + b"\n")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(
            f"The record of study {run} is damaged, or comes from a newer Arbor."
        ) from None
    return b"".join(lines)


def _harmless_event(
    event: ev.Event, run: str, remote: str, defaults: dict[str, Any]
) -> dict[str, Any]:
    data = event.model_dump(mode="json")
    _check_names(data)
    _check_names(data.get("code") or {})
    _check_names(data.get("measurement") or {})

    if isinstance(event, ev.Started | ev.Resumed):
        data["config"] = _harmless_config(event.config, defaults)
        data["invocation"] = None
    branches = f"{defaults['git']['branch_prefix']}/{run}"
    if isinstance(event, ev.Started):
        data |= {"run": run, "trunk": f"{branches}/trunk", "pulled_from": remote, "earlier": []}
    elif isinstance(event, ev.Recorded):
        data |= {"branch": f"{branches}/n{event.node}", "experiment": f"{run}-n{event.node}"}
    elif isinstance(event, ev.Baselined):
        data["recipe"] = []  # shell lines that the report would offer
    return data


def _check_names(fields: dict[str, Any]) -> None:
    for name, pattern in _FIELD_PATTERNS.items():
        value = fields.get(name)
        if value is not None and not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError("not a name that Arbor gives")


def _harmless_config(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    config = Config.model_validate(stored).without_secrets()
    for section in _RESET_SECTIONS:
        config[section] = defaults[section]
    config["llm"] = _only_model_names(config["llm"])
    config["task"]["example"] = None
    sandbox = config["sandbox"]
    sandbox["mode"] = defaults["sandbox"]["mode"]
    sandbox["backend"] = defaults["sandbox"]["backend"]
    sandbox["deny_packages"] = [name for name in sandbox["deny_packages"] if "." not in name]
    return config
