"""A report on a tree that the `arbor-agent` package left behind."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from arbor.errors import UsageError
from arbor.tree import SESSIONS, Objective
from arbor.views.rendering import render

MAX_MEGABYTES = 50
TREE_FILE = Path(".coordinator/idea_tree.json")


class OldMeta(BaseModel):
    """The scores and commands of an `arbor-agent` study."""

    baseline_score: float | None = None
    trunk_score: float | None = None
    test_baseline_score: float | None = None
    test_trunk_score: float | None = None
    metric_direction: Literal["maximize", "minimize"] | None = None
    eval_cmd: str | None = None
    eval_cmd_test: str | None = None


class OldNode(BaseModel):
    """One idea of an `arbor-agent` study."""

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
        """Its status, in Arbor's words."""
        if self.children_ids and self.status == "pending":
            return "direction"
        return "failed" if self.status == "needs_retry" else self.status


class OldTree(BaseModel):
    """The content of an `arbor-agent` tree file."""

    meta: OldMeta = OldMeta()
    root_id: str = "ROOT"
    nodes: dict[str, OldNode]


def find_old_tree(cwd: Path, run: str) -> Path | None:
    """Return the tree file that `run` names: by its path, or by its session's path or name.

    Return None if there is none, or if `run` names a study of Arbor's own, which comes first.
    """
    places = [cwd / run, cwd / SESSIONS / run]
    if any(_is_arbor_study(place) for place in places):
        return None
    for place in places:
        for path in (place, place / TREE_FILE, place / TREE_FILE.name):
            if path.is_file():
                return path
    return None


def _is_arbor_study(folder: Path) -> bool:
    # `arbor-agent` writes an events.jsonl too.
    return (folder / "events.jsonl").is_file() and not (folder / TREE_FILE).is_file()


def old_report(path: Path) -> str:
    """Return a report in Markdown on an `arbor-agent` tree file."""
    tree = _read_tree(path)
    root = tree.nodes.pop(tree.root_id, OldNode(id=tree.root_id))
    return render(
        "legacy.md",
        meta=tree.meta,
        root=root,
        nodes=sorted(tree.nodes.values(), key=_numeric_order),
        objective=Objective(tree.meta.metric_direction or "maximize"),
    )


def _read_tree(path: Path) -> OldTree:
    if path.stat().st_size > MAX_MEGABYTES * 1_000_000:
        raise UsageError(
            f"{path} is larger than {MAX_MEGABYTES} MB, which is too large for an idea tree."
        )
    try:
        return OldTree.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(str(part) for part in problem["loc"]) or "top level"
        raise UsageError(
            f"{path} is not an arbor-agent tree ({location}: {problem['msg']}). "
            f"Pass its {TREE_FILE}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} can't be read as JSON ({error}). Pass a study, or an old {TREE_FILE}."
        ) from None


def _numeric_order(node: OldNode) -> list[tuple[int, str]]:
    """Return a key that puts 2 before 10, and also works for an id that is no number."""
    return [(len(part), part) for part in node.id.split(".")]
