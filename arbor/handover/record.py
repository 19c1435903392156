"""A study's record as it travels: what is taken out before it goes, and what is made harmless when it arrives."""

import json
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.handover import shipment
from arbor.text import each_text
from arbor.tree import (
    EXAMPLES,
    Measurement,
    MissingEvidence,
    Session,
    Tree,
    digest,
    events as ev,
    journal,
)

JOURNAL = "events.jsonl"
_NODE, _KEY, _COMMIT = r"ROOT|\d{1,9}(\.\d{1,9}){0,99}", r"[A-Za-z0-9][\w.-]{0,199}", "[0-9a-f]{40}"
ALLOWED = re.compile(
    rf"{JOURNAL}|{shipment.FILE}|{shipment.TEXT}|nodes/({_NODE})/diff\.patch|evals/{_KEY}/{EXAMPLES}",
    re.ASCII,
)
_SHAPES = {
    "node": _NODE,
    "key": _KEY,
    "commit": _COMMIT,
    "base": _COMMIT,
    "tree": _COMMIT,
    "id": "[0-9a-f]{32}",
}
_LOG = re.compile(r"Last lines:.*", re.DOTALL)
_NEVER_SENT = (ev.Acted, ev.Submitted, ev.Ticked)  # the first quotes transcripts


def outgoing(session: Session, redact: Callable[[str], str]) -> dict[str, bytes]:
    """No logs, no transcripts, and of held-out runs only the numbers that the result needs."""
    reader, files = session.reader(), dict[str, bytes]()
    events, tree = list(reader.read()), reader.tree
    needed = {run.key for node in (tree.root, tree.trunk, tree.tip) for run in node.measurements}
    aliases: dict[str, str] = {}
    lines = []
    for event in (event for event in events if not isinstance(event, _NEVER_SENT)):
        data = event.model_dump(mode="json")
        if isinstance(event, ev.Measured):
            run = tree.measurements.get(event.measurement.key, event.measurement)
            examples = _nameless_examples(session, run, aliases) if run.key in needed else None
            files |= {f"evals/{run.key}/{EXAMPLES}": examples} if examples else {}
            data["measurement"] |= _public_part(event.measurement, tree, examples)
        elif isinstance(event, ev.Started | ev.Resumed):
            data |= {
                "invocation": None,
                "config": data["config"] | {"llm": _model_names(tree.stored_config["llm"])},
            }
        elif isinstance(event, ev.Noted):
            data["text"] = data["text"].partition("\n")[
                0
            ]  # the rest may be what a script of the user's printed
        own = {name: data.pop(name) for name in ("id", "base", "code", "commit") if name in data}
        lines.append(
            json.dumps(
                own
                | each_text(
                    data, lambda text: redact(_LOG.sub("(Its log stays with the study.)", text))
                )
            )
        )
    texts = {JOURNAL: "".join(f"{line}\n" for line in lines)}
    for name in [
        shipment.FILE,
        shipment.TEXT,
        *(f"nodes/{node.id}/diff.patch" for node in tree.walk()),
    ]:
        if (session.path / name).is_file():
            texts[name] = redact(
                (session.path / name).read_text(encoding="utf-8", errors="replace")
            )
    return files | {name: text.encode() for name, text in texts.items()}


def _nameless_examples(session: Session, run: Measurement, aliases: dict[str, str]) -> bytes | None:
    """Intervals need the scores in pairs. With its id, or in its place, a score could give an answer away."""
    try:
        examples = session.run_files.examples(run) or {}
    except MissingEvidence:
        return None
    new = [id for id in examples if f"{run.split} {id}" not in aliases]
    for id in random.SystemRandom().sample(new, len(new)):
        aliases[f"{run.split} {id}"] = str(len(aliases))
    renamed = {aliases[f"{run.split} {id}"]: score for id, score in examples.items()}
    return json.dumps(renamed, sort_keys=True).encode() if renamed else None


def _public_part(run: Measurement, tree: Tree, examples: bytes | None) -> dict[str, Any]:
    task = tree.config.task
    wanted = {tree.metric, *task.guards, *task.objectives}
    part: dict[str, Any] = {"files": {EXAMPLES: digest(examples)} if examples else {}}
    return (
        part
        if run.split == "dev"
        else part | {"metrics": {it: run.metrics[it] for it in run.metrics if it in wanted}}
    )


def _model_names(llm: dict[str, Any]) -> dict[str, Any]:
    return Config().llm.model_dump(exclude={"api_key"}) | {
        key: value for key, value in llm.items() if "model" in key
    }


def incoming(text: bytes, run: str, remote: str) -> bytes:
    """The journal, with nothing in it that could choose a path, a branch, a server or a way out of the sandbox."""
    try:
        return b"".join(
            json.dumps(event).encode() + b"\n" for event in _disarmed(text, run, remote)
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(
            f"The record of study {run} is damaged, or comes from a newer Arbor."
        ) from None


def _disarmed(text: bytes, run: str, remote: str) -> Iterator[dict[str, Any]]:
    defaults = Config().without_secrets()
    for line in text.splitlines():
        event = journal.parse(line)
        data = event.model_dump(mode="json")
        for part in (data, data.get("code") or {}, data.get("measurement") or {}):
            if any(
                part.get(name) is not None and not re.fullmatch(it, part[name], re.ASCII)
                for name, it in _SHAPES.items()
            ):
                raise ValueError("not a name that Arbor gives")
        if isinstance(event, ev.Started | ev.Resumed):
            config = Config.model_validate(event.config).without_secrets()
            config |= {
                name: defaults[name] for name in ("git", "compute", "executor", "scout", "skills")
            }
            config["llm"], config["task"]["example"] = _model_names(config["llm"]), None
            config["sandbox"] |= {name: defaults["sandbox"][name] for name in ("mode", "backend")}
            config["sandbox"]["deny_packages"] = [
                it for it in config["sandbox"]["deny_packages"] if "." not in it
            ]
            data |= {"config": config, "invocation": None}
        branches = f"{defaults['git']['branch_prefix']}/{run}"
        if isinstance(event, ev.Started):
            data |= {"run": run, "trunk": f"{branches}/trunk", "pulled_from": remote, "earlier": []}
        elif isinstance(event, ev.Recorded):
            data |= {"branch": f"{branches}/n{event.node}", "experiment": f"{run}-n{event.node}"}
        elif isinstance(event, ev.Baselined):
            data["recipe"] = []  # shell lines that the report would offer
        yield data
