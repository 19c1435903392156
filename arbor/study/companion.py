"""Lets the user ask a model about a study, from any process."""

import uuid
from collections.abc import Awaitable, Callable

from arbor.agents.companion import Companion
from arbor.agents.llm import Unmetered
from arbor.agents.roles import AgentContext
from arbor.lab import Lab, remove_tree
from arbor.study.access import StudyArchive
from arbor.study.lifecycle.resuming import stored_settings
from arbor.study.study import Study
from arbor.tree import AgentView, Session


def companion(
    session: Session, study: Study | None = None
) -> Callable[[str], Awaitable[str]] | None:
    """None without a model. Only in the study's own process does its spend count against the study's budget."""
    config = study.config if study else stored_settings(session.load()).config
    if not (config.llm.model or config.llm.coordinator_model):
        return None
    repo, name = session.repo, f"companion-{uuid.uuid4().hex[:8]}"
    agent = Companion(config, repo)

    async def ask(question: str) -> str:
        started = (tree := study.tree if study else session.load()).started
        lab = (
            study.lab
            if study
            else Lab(config, session, started.id, started.base, started.private_files)
        )
        meter = study.budget.meter("companion") if study else Unmetered()
        context = AgentContext(
            AgentView(tree), meter, lab.work, lab.protection.patterns, act=lambda _: None
        )
        try:
            return await agent.ask(question, context, StudyArchive(lab, tree, name))
        finally:
            remove_tree(lab.work / "nodes" / name)

    return ask
