"""Finds and describes single nodes, of this study or an earlier one, when an agent asks."""

from collections.abc import Mapping
from dataclasses import replace

from arbor.agents.llm import Tool
from arbor.agents.roles import Archive, StudyHistory
from arbor.agents.templates import render
from arbor.errors import UsageError
from arbor.text import clip, plain
from arbor.tree import AgentView, NodeView

_MAX_EXAMPLES = 8  # of each kind: won, lost and still failed
_MAX_DIFF_CHARS = 12_000
_MAX_LOG_CHARS = 6000


def search_nodes(
    view: AgentView, query: str, insights: bool, earlier: Mapping[str, StudyHistory]
) -> str:
    """List the nodes whose texts hold the most of the query's words, and at least half of them.

    Those of earlier studies come first.
    """
    nodes = []
    for study_name, study in earlier.items():
        for node in _nodes_below_root(study.view):
            nodes.append(replace(node, id=f"{study_name}:{node.id}"))
    nodes += _nodes_below_root(view)

    words = query.lower().split()
    counts = {node.id: _count_matches(node, words, insights) for node in nodes}
    needed = max([*counts.values(), len(words) / 2])
    return render("nodes", nodes=[node for node in nodes if counts[node.id] >= needed])


def _nodes_below_root(view: AgentView) -> list[NodeView]:
    return [node for node in view.values() if node.parent]


def _count_matches(node: NodeView, words: list[str], insights: bool) -> int:
    text = f"{node.hypothesis} {node.report} {node.lesson}"
    if insights:
        text += f" {node.insight}"
    text = text.lower()
    return sum(word in text for word in words)


def locate_node(
    current: StudyHistory, earlier: Mapping[str, StudyHistory], name: str
) -> tuple[StudyHistory, str]:
    """Return a node's study, and its id there. A node of an earlier study is named STUDY:ID."""
    study_name, _, node_id = name.rpartition(":")
    study = earlier.get(study_name) if study_name else current
    if not study or node_id not in study.view:
        raise UsageError(f"there is no node {name!r}")
    return study, node_id


def describe_node(study: StudyHistory, node_id: str, insights: bool) -> str:
    """Describe a node in full, with its children."""
    node = study.view[node_id]
    return render(
        "node",
        node=node,
        children=[study.view[child] for child in node.children],
        insights=insights,
        examples=study.examples(node_id, most=_MAX_EXAMPLES),
    )


def node_tools(view: AgentView, archive: Archive, insights: bool) -> list[Tool[str]]:
    """Return the tools with which a model looks up nodes."""

    @Tool
    async def show_node(node: str) -> str:
        """A node in full: hypothesis, scores, the examples that it won and lost, report, insight
        and children.
        """
        study, node_id = locate_node(archive, archive.earlier, node)
        return describe_node(study, node_id, insights)

    @Tool
    async def find_nodes(text: str) -> str:
        """The nodes whose texts hold the most of these words. Use it to see whether an idea was
        tried.
        """
        return search_nodes(view, text, insights, archive.earlier)

    @Tool
    async def node_diff(node: str) -> str:
        """The code change of a node that ran."""
        study, node_id = locate_node(archive, archive.earlier, node)
        return clip(study.diff(node_id), _MAX_DIFF_CHARS)

    @Tool
    async def dev_log(node: str) -> str:
        """The output of a node's dev evaluation. ROOT's is the baseline's."""
        study, node_id = locate_node(archive, archive.earlier, node)
        return clip(plain(study.dev_log(node_id)), _MAX_LOG_CHARS)

    return [show_node, find_nodes, node_diff, dev_log]
