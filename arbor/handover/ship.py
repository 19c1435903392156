"""`arbor ship`: makes a branch of the changes that still matter, and measures it afresh."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from shlex import quote
from statistics import fmean

from arbor.errors import NoScore, UsageError
from arbor.gate.claim import Claim
from arbor.gate.statistics import varies
from arbor.handover import changes as plain, pull_request, shipment
from arbor.handover.ablation import Ablation, Share, trees_of
from arbor.handover.description import titled
from arbor.handover.merge import check_has_a_result, check_is_not_worse
from arbor.handover.rebase import Clash, Rebased, nothing_new, rebase
from arbor.handover.recorded import recorded_settings
from arbor.handover.shipment import Shipment
from arbor.handover.users_commits import check_identity, repeatable_series
from arbor.lab import Git, scaffold
from arbor.lab.repo import atomic
from arbor.lab.repo.written import InTheWay, Written
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import compare
from arbor.measure.testbed import Testbed, open_testbed
from arbor.text import duration
from arbor.tree import Ledger, Session, digest
from arbor.views.data.headline import study_claim
from arbor.views.data.wording import count, dollars

_RUNS_FOR_AN_INTERVAL = 5
_FEWEST_NOISY_RUNS = 3
_OVERHEAD_SECONDS = 0.5  # of each evaluation


class Shipping:
    """It checks that the study can be shipped when it is made, and does so in `run`."""

    def __init__(
        self,
        session: Session,
        overrides: list[str],
        ablates: bool,
        anyway: bool = False,
        rest: bool = False,
    ) -> None:
        """With `anyway`, it also ships a result that is worse than its base.

        With `rest`, it ships what is missing of changes that the branch has a part of.
        """
        self._session = session
        self._git = Git(session.repo)
        self._ablates = ablates
        self._anyway = anyway
        self.tree = tree = session.load()
        check_has_a_result(session, tree)
        if not anyway:
            check_is_not_worse(session, tree)
        check_identity(self._git)
        self.branch = shipment.branch_of(tree)
        self._ref = f"refs/heads/{self.branch}"
        self._check_branch()

        rebased = self._rebase(rest)
        # Inherited changes may have won in another metric, so they come along and aren't weighed.
        self._inherited = [it for it in rebased.changes if it.node.id in tree.inherited]
        self._changes = rebased.changes[len(self._inherited) :]
        if not self._changes:
            raise UsageError(nothing_new(tree, rebased))
        self.base = rebased.head
        self._baseline = self._inherited[-1].after if self._inherited else self.base
        self.settings = recorded_settings(session, tree, overrides, self.base)
        self._config = self.settings.config

    def _rebase(self, rest: bool) -> Rebased:
        base = self.tree.started.base
        try:
            return rebase(self._session, self.tree, rest)
        except Clash as clash:
            was_rewritten, _, _ = self._git.attempt("merge-base", "--is-ancestor", base, "HEAD")
            if was_rewritten:
                raise
            cure = f"To ship from where the study began: git switch --detach {base[:10]}"
            raise Clash(f"{clash}\n{cure}") from None

    @property
    def _shipped_earlier(self) -> str | None:
        earlier = shipment.stored(self._session)
        return earlier.commit if earlier else None

    def _check_branch(self) -> None:
        known = {self._ref: self._shipped_earlier}
        objections = Written(self._session.repo).refs_in_the_way({self._ref: None}, known)
        if not objections:
            return
        cure = f"Give it another name first: git branch -m {quote(self.branch)} NAME"
        if self._git.checked_out_at(self.branch):
            cure = "Switch to your own branch there first."
        raise InTheWay(f"{objections[self._ref]} {cure}")

    @property
    def _is_noisy(self) -> bool | None:
        """Whether the study saw the score vary, or None if it never repeated a run."""
        split = self._config.task.gate_split
        nodes = [self.tree.root, *self.tree.merged]
        if all(len(node.runs(split)) < 2 for node in nodes):
            return None
        return any(varies([run.score or 0 for run in node.runs(split)]) for node in nodes)

    @property
    def _ablates_any(self) -> bool:
        return self._ablates and len(self._changes) > 1

    @property
    def _runs_folder(self) -> Path:
        """Return the folder in which runs are found again, for the same base and task only."""
        terms = digest(repr((self.base, self._config.task.model_dump())).encode())
        return self._session.path / "ship-runs" / terms

    @property
    def was_measured(self) -> bool:
        """Whether the last shipment measured the same changes, in the same way, on this base."""
        earlier = shipment.stored(self._session)
        if not earlier or earlier.base != self.base or not self._runs_folder.exists():
            return False
        if self._ablates_any and any(share.fate == "unweighed" for share in earlier.shares):
            return False
        return [share.node for share in earlier.shares] == [it.node.id for it in self._changes]

    @property
    def cost(self) -> str:
        """Say what will be measured, and what that takes."""
        task = self._config.task
        runs = self.tree.root.runs(task.gate_split)
        seconds = fmean(run.seconds for run in runs) + _OVERHEAD_SECONDS
        price = fmean(run.metrics.get(task.eval.cost or "", 0) for run in runs)
        fewest, most = self._number_of_evaluations()
        amount = f"{fewest} to {most}" if most > fewest else str(most)
        limit = duration(most * seconds)
        if price:
            limit += f" and {dollars(most * price)}"

        changes = count(len(self._changes), "change")
        sentences = [f"Study {self.tree.run} merged {changes} that your branch hasn't had."]
        if self._inherited:
            earlier = count(len(self._inherited), "change")
            sentences.append(
                f"The branch first gets {earlier} of the studies that it went on from."
            )
        if self.base != self.tree.started.base:
            sentences.append(f"Your branch has moved, so they are rebased onto {self.base[:10]}.")
        if self.was_measured:
            sentences.append(
                "They have been measured already. Those runs are used again, and listed below, "
                "unless your data or packages have changed."
            )
        else:
            sentences.append(
                f"Measuring takes about {amount} evaluations, or up to {limit}, and no model. "
                "If it is stopped, the same command goes on from there."
            )
        return " ".join(sentences)

    def _number_of_evaluations(self) -> tuple[int, int]:
        """Return the fewest and the most, with the baseline's one run on dev."""
        task = self._config.task
        repeats = self._config.gate.max_repeats
        ablated = len(self._changes) if self._ablates_any else 0
        sides = 2  # the base, and the branch
        if task.eval.exclusive:
            sides += 2 * ablated
        elif ablated:
            sides += ablated + 1

        if self._is_noisy:
            fewest = 1 + sides * min(_FEWEST_NOISY_RUNS, repeats)
        else:
            fewest = 1 + sides + 2  # the last two sides run twice, to show that nothing varies
        if self._is_noisy is None and ablated:
            fewest += 1  # the repeat that shows whether the score varies
        if self._is_noisy or self._is_noisy is None or task.objectives:
            return fewest, 1 + (2 * ablated + 2) * repeats
        return fewest, fewest + ablated

    @property
    def unpushed(self) -> int:
        """Count the base's commits that no remote has, which a pull request would bring along."""
        if not self._git("branch", "-r"):
            return 0
        return int(self._git("rev-list", "--count", self.base, "--not", "--remotes"))

    async def run(self, say: Callable[[str], None]) -> Shipment:
        with closing(Ledger(self._session)):  # nobody resumes or ships it meanwhile
            try:
                async with open_testbed(self.settings, self._runs_folder) as testbed:
                    made = await self._make(testbed, say)
            except NoScore as error:
                note = self._note_on_move
                raise NoScore(f"{error}{note}", public=f"{error.public}{note}") from None
            if notice := atomic.run_to_the_end(partial(self._store, made)):
                say(notice)
        return made

    @property
    def _note_on_move(self) -> str:
        """Return a line to add to a failure, if the study never ran the changes on this base."""
        began = self.tree.started.base
        if self.base == began:
            return ""
        return (
            f"\nYour branch has moved since the study, from {began[:10]} to {self.base[:10]}, "
            "and the changes may not work with what is new. No branch was made. "
            f"To see what is new: git diff {began[:10]} {self.base[:10]}"
        )

    async def _make(self, testbed: Testbed, say: Callable[[str], None]) -> Shipment:
        data = testbed.data_digests()
        kept = self._changes
        shares = [Share(node=change.node.id, title=titled(change.node)) for change in kept]
        if self._ablates_any:
            salt = self.tree.started.id
            ablation = Ablation(testbed, self._baseline, kept, salt, self._is_noisy, say)
            shares = await ablation.run()
            kept = ablation.kept
        if not kept:
            raise UsageError(
                "No merged change still improves the score, so there is nothing to ship."
            )

        trees = trees_of(self._git, self._baseline, kept)
        say(f"Measuring {count(len(kept), 'change')} against the base")
        claim = await self._compare_with_base(testbed, trees[-1], say)
        if claim.standing == "worse" and not self._anyway:
            raise UsageError(
                f"{pull_request.headline(claim)} The changes are worse than their base, "
                "so no branch was made. To take them all the same, add --anyway."
            )

        messages = self._messages(shares, claim)
        steps = []
        for change in self._inherited:
            remark = plain.full_name(self.tree, change.node)
            steps.append((change.after, change.message(self.tree, remark)))
        steps += zip(trees, messages, strict=True)
        steps.append((await self._with_reports(testbed, trees[-1]), plain.REPORTS_MESSAGE))
        commit = repeatable_series(self._git, self.base, steps, self.tree.at, self._shipped_earlier)
        return Shipment(
            base=self.base,
            commit=commit,
            shares=shares,
            outcome=claim,
            data=data,
            inherited={change.node.id: titled(change.node) for change in self._inherited},
            baseline=self._last_inherited_commit(commit),
        )

    def _messages(self, shares: list[Share], claim: Claim) -> list[str]:
        """Return the message of each kept change, which also names those that it rewrote."""
        rewritten = []
        messages = []
        for change, share in zip(self._changes, shares, strict=True):
            if share.fate == "replaced":
                rewritten.append(change)
            if not share.is_kept:
                continue
            files = set(self._git.changed(change.before, change.after))
            sentences = [pull_request.share_in_words(self.tree, claim, share)]
            for earlier in list(rewritten):
                if files.intersection(self._git.changed(earlier.before, earlier.after)):
                    sentences.append(f"An earlier change is folded in: {titled(earlier.node)}.")
                    rewritten.remove(earlier)
            messages.append(change.message(self.tree, " ".join(sentences)))
        return messages

    def _last_inherited_commit(self, shipped: str) -> str | None:
        if not self._inherited:
            return None
        commits = self._git("rev-list", "--reverse", shipped, f"^{self.base}").split()
        return commits[len(self._inherited) - 1]

    async def _compare_with_base(
        self, testbed: Testbed, tree: str, say: Callable[[str], None]
    ) -> Claim:
        config = self._config
        split = "final" if config.task.eval.final else config.task.gate_split
        salt = f"{self.tree.started.id} result"
        measurer = testbed.measurer
        base = CommitSide(measurer, testbed.code_of(self._baseline), split, salt, "the base", say)
        branch = CommitSide(measurer, testbed.code_of(tree), split, salt, "the branch", say)
        risk = config.gate.false_merge_rate
        test = NoiseTest(config, testbed.runs, risk, base.name, _RUNS_FOR_AN_INTERVAL)
        claim = await compare(measurer, base, branch, test)
        return claim.with_gaps_of(study_claim(self.tree, self._session))

    async def _with_reports(self, testbed: Testbed, tree: str) -> str:
        """Give a user who commits their metrics or lock file those of the code that is shipped."""
        project = testbed.project
        committed = [path for path in project.reports if path in project.policy.tracked]
        has_own_reports = any(not path.startswith(scaffold.FOLDER) for path in committed)
        if not (has_own_reports and project.task.uses_dvc_stages):
            return tree
        code = testbed.code_of(tree)
        run = await testbed.measurer.measure(code, "dev", self._config.seed)
        if run.score is None:
            raise UsageError(f"The branch has no score on dev: {run.error}{self._note_on_move}")
        result = testbed.commits.with_result(code, run, "Measure what is shipped")
        return plain.with_reports(self._git, self.base, code.commit, result, tree)

    def _store(self, made: Shipment) -> str:
        """Return what to tell the user of the request's text, if anything."""
        folder = self._session.path
        known = {self._ref: self._shipped_earlier}
        Written(self._session.repo).set_refs({self._ref: made.commit}, known)
        atomic.write(folder / shipment.FILE, f"{made.model_dump_json(indent=2)}\n".encode())
        return pull_request.save_text(self._session, made)
