"""Lets the user ask a model about a study, from any process."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace

from arbor.agents.companion import Companion
from arbor.agents.llm import Unmetered
from arbor.agents.roles import AgentContext
from arbor.config import Config
from arbor.lab import remove_tree
from arbor.study.archive import StudyArchive
from arbor.study.assembly import open_lab
from arbor.study.lifecycle.resuming import stored_settings
from arbor.study.study import Study
from arbor.tree import AgentView, Session

Ask = Callable[[str], Awaitable[str]]


def companion(session: Session, study: Study | None = None) -> Ask | None:
    """Return a function that answers questions, or None if no model is set.

    What it spends counts against the study's budget only in the study's own process.
    """
    config = study.config if study else stored_settings(session.load()).config
    if not (config.llm.model or config.llm.coordinator_model):
        return None
    agent = Companion(config, session.repo)
    reader = f"companion-{uuid.uuid4().hex[:8]}"

    async def ask(question: str) -> str:
        if study:
            return await _ask_inside(agent, question, study, reader)
        return await _ask_from_outside(agent, question, config, session, reader)

    return ask


async def _ask_inside(agent: Companion, question: str, study: Study, reader: str) -> str:
    context = replace(study.access.context("companion"), act=lambda _: None)
    try:
        return await agent.ask(question, context, study.access.archive(reader))
    finally:
        remove_tree(study.access.worktrees.folder(reader))


async def _ask_from_outside(
    agent: Companion, question: str, config: Config, session: Session, reader: str
) -> str:
    tree = session.load()
    lab = open_lab(config, session, tree)  # never closed: the study may be using its files
    context = AgentContext(
        AgentView(tree), Unmetered(), lab.work.path, lab.project.protected, act=lambda _: None
    )
    archive = StudyArchive(session, tree, lab.worktrees, lab.machines.slots, reader)
    try:
        return await agent.ask(question, context, archive)
    finally:
        remove_tree(lab.worktrees.folder(reader))
