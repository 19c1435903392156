"""Random calls, legal and not, never make a journal that differs from the live state."""

import asyncio
import random
from collections import Counter

import pytest

from arbor.agents.roles import Idea
from arbor.errors import UsageError
from arbor.study.lifecycle import opening
from arbor.tree import events as ev, inbox
from arbor.tree.records import Code, Verdict
from tests.support.projects import Project

CODE = Code(commit="0" * 40, tree="0" * 40)


def calls(study, chance):
    """Each call with its weight, on a node that is usually a running one."""
    tree = study.tree
    node = chance.choice(
        [*tree.nodes.values(), *[*tree.running.values(), *map(tree.node, tree.queue)] * 4]
    )
    id = chance.choice([node.id] * 9 + ["77"])

    async def edit():
        async with study.workspace(node, begin=True) as workspace:
            (workspace.worktree.root / f"src/{chance.choice('ab')}.txt").write_text(
                f"{chance.randint(-9, 99)}\n"
            )

    def forge():
        """An event that the node's phase forbids."""
        forbidden = [
            (ev.Began(node=id, base="0" * 40), ()),
            (ev.Merged(node=id), ("promote",)),
            (ev.Implemented(node=id, code=CODE, report=""), ("implement", "resolve")),
            (ev.Judged(node=id, verdict=Verdict(merge=True, reason="")), ("decide",)),
            (ev.Proposed(node=node.id, parent="ROOT", hypothesis="Twice"), ()),
        ]
        with pytest.raises(UsageError):
            study.ledger.add(
                chance.choice([event for event, phases in forbidden if node.phase not in phases])
            )

    def send():
        verb = chance.choice(
            ["pause", "resume", "resume", "resume", "retry", "drop", "approve", "skip"]
        )
        inbox.send(study.session, inbox.Command(verb=verb, node=id))
        study.steering.listen()

    return {
        lambda: study.propose(
            Idea(chance.choice(["ROOT", "ROOT", id]), chance.choice(["An idea"] * 5 + [" "]))
        ): 4,
        edit: 6,
        lambda: study.advance(
            node, chance.choice(["Done.", "Done.", None]), gate=chance.random() < 0.7
        ): 8,
        lambda: study.give_up(node, "given up"): 0.5,
        lambda: study.prune(id, "A lesson"): 0.5,
        lambda: study.reflect(id, {id: "An insight"}): 1,
        forge: 3,
        send: 2,
        lambda: study.close(chance.choice(["aborted", "interrupted", "exhausted"])): 0.4,
    }


async def attempt(study, chance):
    choices = calls(study, chance)
    try:
        if asyncio.iscoroutine(work := chance.choices(list(choices), list(choices.values()))[0]()):
            await work
    except UsageError:
        return "refused"
    return "taken"


@pytest.mark.parametrize("seed", range(3))
def test_the_journal_always_replays_to_the_live_state(tmp_path, seed):
    project = Project(
        tmp_path, coordinator={"max_cycles": 99, "parallel": 2}, convergence={"enabled": False}
    )
    chance, answers, session = random.Random(seed), Counter(), project.session()

    async def drive():
        opened = opening.start(project.settings(), "program", "x")
        while answers.total() < 120:
            async with opened as study:
                while answers.total() < 120 and not (study.tree.stopped and chance.random() < 0.5):
                    answers.update(
                        await asyncio.gather(
                            *(attempt(study, chance) for _ in range(chance.randint(1, 3)))
                        )
                    )
                    assert vars(session.load()) == vars(study.tree)
            opened = opening.reopen(session, project.settings(), "program")

    asyncio.run(drive())
    tree = session.load()
    assert min(answers["refused"], answers["taken"]) > 15 and tree.merged
    assert project.git("rev-parse", "research/x/trunk") == tree.trunk.commit
