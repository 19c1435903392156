"""Finds and describes single nodes, of this study or an earlier one, when an agent asks."""

from collections.abc import Mapping
from dataclasses import replace

from arbor.agents.llm import Tool
from arbor.agents.roles import Archive, Past
from arbor.agents.templates import render
from arbor.errors import UsageError
from arbor.text import clip, plain
from arbor.tree import AgentView


def matching(view: AgentView, text: str, insights: bool, earlier: Mapping[str, Past]) -> str:
    """The nodes whose texts hold the most of these words, with those of earlier studies first."""
    old = [
        replace(it, id=f"{name}:{it.id}")
        for name, past in earlier.items()
        for it in past.view.values()
        if it.parent
    ]
    nodes, words = [*old, *(node for node in view.values() if node.parent)], text.lower().split()
    texts = [
        f"{node.hypothesis} {node.report} {node.lesson} {node.insight * insights}".lower()
        for node in nodes
    ]
    hits = [sum(word in text for word in words) for text in texts]
    enough = max([*hits, len(words) / 2])
    return render(
        "nodes", nodes=[node for node, count in zip(nodes, hits, strict=True) if count >= enough]
    )


def find(present: Past, earlier: Mapping[str, Past], name: str) -> tuple[Past, str]:
    """A node's study, and its id there. One of an earlier study is named STUDY:ID."""
    study, _, id = name.rpartition(":")
    if not (past := earlier.get(study) if study else present) or id not in past.view:
        raise UsageError(f"there is no node {name!r}")
    return past, id


def in_full(past: Past, id: str, insights: bool) -> str:
    children = [past.view[child] for child in past.view[id].children]
    return render(
        "node",
        node=past.view[id],
        children=children,
        insights=insights,
        examples=past.examples(id, most=8),
    )


def node_tools(view: AgentView, archive: Archive, insights: bool) -> list[Tool[str]]:
    @Tool
    async def show_node(node: str) -> str:
        """A node in full: hypothesis, scores, the examples that it won and lost, report, insight and children."""
        return in_full(*find(archive, archive.earlier, node), insights)

    @Tool
    async def find_nodes(text: str) -> str:
        """The nodes whose texts hold the most of these words. Use it to see whether an idea was tried."""
        return matching(view, text, insights, archive.earlier)

    @Tool
    async def node_diff(node: str) -> str:
        """The code change of a node that ran."""
        past, id = find(archive, archive.earlier, node)
        return clip(past.diff(id), 12_000)

    @Tool
    async def dev_log(node: str) -> str:
        """The output of a node's dev evaluation. ROOT's is the baseline's."""
        past, id = find(archive, archive.earlier, node)
        return clip(plain(past.dev_log(id)), 6000)

    return [show_node, find_nodes, node_diff, dev_log]
