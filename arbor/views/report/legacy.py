"""A report on a tree that the `arbor-agent` package left behind."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from arbor.errors import UsageError
from arbor.tree import SESSIONS, Objective
from arbor.views.rendering import render

MAX_BYTES = 50_000_000
TREE_FILE = Path(".coordinator/idea_tree.json")


class OldMeta(BaseModel):
    baseline_score: float | None = None
    trunk_score: float | None = None
    test_baseline_score: float | None = None
    test_trunk_score: float | None = None
    metric_direction: Literal["maximize", "minimize"] | None = None
    eval_cmd: str | None = None
    eval_cmd_test: str | None = None


class OldNode(BaseModel):
    id: str
    hypothesis: str | None = None
    status: str = "pending"
    children_ids: list[str] = []
    insight: str | None = None
    result: str | None = None
    score: float | None = None
    test_score: float | None = None
    code_ref: str | None = None

    @property
    def kind(self) -> str:
        if self.children_ids and self.status == "pending":
            return "direction"
        return "failed" if self.status == "needs_retry" else self.status


class OldTree(BaseModel):
    meta: OldMeta = OldMeta()
    root_id: str = "ROOT"
    nodes: dict[str, OldNode]


def find_old_tree(cwd: Path, run: str) -> Path | None:
    """By the file's path, or its session's path or name. A study of our own comes first."""
    places = [cwd / run, cwd / SESSIONS / run]
    if any(
        (place / "events.jsonl").is_file() and not (place / TREE_FILE).is_file() for place in places
    ):
        return None
    paths = [place / below for place in places for below in ("", TREE_FILE, TREE_FILE.name)]
    return next((path for path in paths if path.is_file()), None)


def old_report(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            f"{path} is larger than {MAX_BYTES // 10**6} MB, which is too large for an idea tree."
        )
    try:
        tree = OldTree.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg']}"
        raise UsageError(
            f"{path} is not an arbor-agent tree ({cause}). Pass its {TREE_FILE}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} can't be read as JSON ({error}). Pass a study, or an old {TREE_FILE}."
        ) from None
    root = tree.nodes.pop(tree.root_id, OldNode(id=tree.root_id))
    nodes = sorted(
        tree.nodes.values(), key=lambda node: [(len(part), part) for part in node.id.split(".")]
    )
    return render(
        "legacy.md",
        meta=tree.meta,
        root=root,
        nodes=nodes,
        objective=Objective(tree.meta.metric_direction or "maximize"),
    )
