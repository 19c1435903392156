"""Redacts a study's record before it is pushed, and makes a pulled one harmless."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.handover import shipment
from arbor.text import each_text
from arbor.tree import (
    EXAMPLES,
    MissingEvidence,
    RunFiles,
    Session,
    Tree,
    digest,
    events as ev,
    journal,
)
from arbor.tree.run_files import GROUPS
from arbor.views.outgoing import Outgoing

JOURNAL = "events.jsonl"

_NODE = r"ROOT|\d{1,9}(\.\d{1,9}){0,99}"
_RUN_KEY = r"[A-Za-z0-9][\w.-]{0,199}"
_HASH = "[0-9a-f]{40}"
# The paths that are unpacked from a pulled record.
ALLOWED = re.compile(
    rf"{JOURNAL}|{shipment.FILE}|{shipment.TEXT}"
    rf"|nodes/({_NODE})/diff\.patch|evals/{_RUN_KEY}/({EXAMPLES}|{GROUPS})",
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
_FilesByRun = dict[str, dict[str, bytes]]  # by the run's key, and then by name


def outgoing(session: Session, redact: Redact) -> dict[str, bytes]:
    """Return the files to push, by path. They hold no logs and no transcripts, not even dev's."""
    study = Outgoing.of(session)
    reader = study.reader()
    events = [event for event in reader.read() if not isinstance(event, _NEVER_SENT)]
    tree = reader.tree
    run_files = _anonymous_run_files(study.run_files, tree)
    files: dict[str, bytes] = {}
    for key, contents in run_files.items():
        files |= {f"evals/{key}/{name}": content for name, content in contents.items()}

    lines = [_redacted_line(_public_event(event, tree, run_files), redact) for event in events]
    files[JOURNAL] = "".join(lines).encode()

    patches = [f"nodes/{node.id}/diff.patch" for node in tree.walk()]
    for name in [shipment.FILE, shipment.TEXT, *patches]:
        path = study.path / name
        if path.is_file():
            text = path.read_text(encoding="utf-8", errors="replace")
            files[name] = redact(study.held_out.blank(text)).encode()
    return files


def _anonymous_run_files(run_files: RunFiles, tree: Tree) -> _FilesByRun:
    """Return the per-example scores and groups that the result needs, under new and shuffled names.

    Intervals need the scores in pairs. With its id, or in its place, a score could give an answer
    away.
    """
    nodes = (tree.root, tree.trunk, tree.tip)
    runs = {run.key: run for node in nodes for run in node.measurements}
    aliases: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by split and file
    files = {}
    for key, run in runs.items():
        try:
            examples = run_files.examples(run)
            groups = run_files.groups(run)
        except MissingEvidence:
            continue
        if not examples:
            continue
        ids = _with_aliases_for([*examples, *groups], aliases[run.split, EXAMPLES])
        names = _with_aliases_for(groups.values(), aliases[run.split, GROUPS])
        contents = {
            EXAMPLES: {ids[id]: score for id, score in examples.items()},
            GROUPS: {ids[id]: f"group {names[group]}" for id, group in groups.items()},
        }
        files[key] = {
            name: json.dumps(content, sort_keys=True).encode()
            for name, content in contents.items()
            if content
        }
    return files


def _with_aliases_for(names: Iterable[str], aliases: dict[str, str]) -> dict[str, str]:
    """Give each name that is new to `aliases` a number, in random order, and return them all."""
    new_names = list(set(names) - aliases.keys())
    random.SystemRandom().shuffle(new_names)
    for name in new_names:
        aliases[name] = str(len(aliases))
    return aliases


def _public_event(event: ev.Event, tree: Tree, run_files: _FilesByRun) -> dict[str, Any]:
    data = event.model_dump(mode="json")
    if isinstance(event, ev.Measured):
        contents = run_files.get(event.measurement.key, {})
        data["measurement"]["files"] = {name: digest(contents[name]) for name in contents}
    elif isinstance(event, ev.Started | ev.Resumed):
        data["invocation"] = None
        data["config"]["llm"] = _only_model_names(tree.stored_config["llm"])
        data["config"]["coordinator"].pop("lessons_from", None)  # the user's other repositories
    return data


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
