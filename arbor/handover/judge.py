"""`arbor judge`: compares any two commits, with the evaluation and the settings of the first."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Literal

from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.gate.claim import Claim
from arbor.handover import pull_request
from arbor.handover.base_settings import settings_at
from arbor.lab import Git, preflight
from arbor.lab.repo.project import Project
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import CandidateFailed, compare
from arbor.measure.testbed import Testbed, open_testbed
from arbor.text import one_line
from arbor.tree import Record
from arbor.views.rendering import render

# A check runs again with every push, and each run is another chance to be lucky.
_SHARE_OF_THE_RATE = 0.2
_VERDICTS = {
    "better": "Head is better, beyond noise",
    "not_better": "Head is not proven to be better",
}


class Judgement(Record):
    verdict: Literal["better", "not_better"]
    base: str
    head: str
    reason: str
    outcome: Claim | None  # None if head has no score
    ignored: list[str]  # files that head changes, and that were taken from the base
    caveats: list[str]

    def in_words(self) -> str:
        lines = [f"{_VERDICTS[self.verdict]}."]
        if self.outcome:
            lines.append(
                f"{pull_request.headline(self.outcome)} {pull_request.proof(self.outcome)}"
            )
        return "\n".join([*lines, self.reason, *self.caveats])

    def as_markdown(self) -> str:
        claim = self.outcome
        return render(
            "judgement.md",
            it=self,
            verdict=_VERDICTS[self.verdict],
            outcome=claim,
            headline=pull_request.headline(claim) if claim else "",
            proof=pull_request.proof(claim) if claim else "",
        )


async def judge(
    typed: Invocation, base_name: str, head_name: str, say: Callable[[str], None]
) -> Judgement:
    preflight.check_usable(typed.cwd)
    git = Git(typed.cwd)
    base = _resolve(git, base_name)
    head = _resolve(git, head_name)
    async with open_testbed(settings_at(base, typed)) as testbed:
        allowed_tree, ignored = _without_forbidden_changes(testbed.project, head)
        claim, reason = await _compare(testbed, allowed_tree, say)
        return Judgement(
            verdict="better" if claim and claim.is_proven else "not_better",
            base=base,
            head=head,
            reason=testbed.seal.secrets(reason),
            outcome=claim,
            ignored=ignored,
            caveats=_caveats(testbed, claim, ignored),
        )


def _resolve(git: Git, name: str) -> str:
    commit = None if name.startswith("-") else git.resolve(f"{name}^{{commit}}")
    if not commit:
        raise UsageError(
            f"{name} is no commit of this repository. In a shallow clone, fetch it first."
        )
    return commit


def _without_forbidden_changes(project: Project, head: str) -> tuple[str, list[str]]:
    """Undo head's changes to the files that a node could not change. Return that tree, and them."""
    git = project.git
    protection = project.protection
    values_before = protection.key_values(partial(git.content, project.base))
    values_after = protection.key_values(partial(git.content, head))
    with_changed_keys = set()
    for file, key in protection.keys:
        if values_before[f"{file}:{key}"] != values_after[f"{file}:{key}"]:
            with_changed_keys.add(file)

    blobs: dict[str, str | None] = {}
    modes = {}
    for path, record in git.changes(project.base, head).items():
        if path in with_changed_keys or protection.objection(path):
            old_mode, _, old_blob, *_ = record.removeprefix(":").split()
            blobs[path] = old_blob if path in project.policy.tracked else None
            modes[path] = old_mode
    return git.commit_on(head, blobs, "", modes).tree, list(blobs)


async def _compare(
    testbed: Testbed, head_tree: str, say: Callable[[str], None]
) -> tuple[Claim | None, str]:
    """Return the claim, if head has a score, and the reason for the verdict."""
    config = testbed.config
    base_code = testbed.code_of(testbed.project.base)
    head_code = testbed.code_of(head_tree)
    if base_code.tree == head_code.tree:
        return None, "Head changes nothing that it may change."

    salt = uuid.uuid4().hex
    split = config.task.gate_split
    base = CommitSide(testbed.measurer, base_code, split, salt, "the base", say)
    head = CommitSide(testbed.measurer, head_code, split, salt, "head", say)
    risk = _SHARE_OF_THE_RATE * config.gate.false_merge_rate
    try:
        claim = await compare(
            testbed.measurer, base, head, NoiseTest(config, testbed.runs, risk, base.name)
        )
    except CandidateFailed as error:
        on_dev = await testbed.measurer.measure(head_code, "dev", config.seed, purpose="probe")
        detail = f"On dev, {on_dev.error}" if on_dev.error else "Its log is held out."
        return None, f"{error.public.capitalize()} {detail}"
    return claim, claim.reason


def _caveats(testbed: Testbed, claim: Claim | None, ignored: list[str]) -> list[str]:
    task = testbed.config.task
    caveats = []
    if ignored:
        names = one_line(", ".join(ignored), 600)
        caveats.append(
            f"Head changes files that it may not, and was judged with the base's: {names}."
        )
    if not testbed.seal.sandbox.sealed:
        caveats.append("There was no sandbox, so head's code could read the held-out data.")
    if not task.eval.test and not task.metric.exact:
        caveats.append("Nothing is held out, so code that only suits the dev data would pass.")
    if claim and claim.gain > 0 and not claim.interval and not task.metric.exact:
        caveats.append(
            "To prove gains, use $ARBOR_SEED, print `per_example`, "
            "or set task.metric.exact if it is no sample."
        )
    return caveats
