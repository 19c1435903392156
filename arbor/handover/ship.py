"""`arbor ship`: makes a branch of the changes that still matter, and measures it afresh."""

from collections.abc import Callable
from contextlib import closing
from statistics import fmean

from arbor.errors import UsageError
from arbor.gate.claim import Claim
from arbor.gate.statistics import varies
from arbor.handover import changes as plain, pull_request, shipment
from arbor.handover.ablation import Ablation, Share, trees_of
from arbor.handover.changes import Change
from arbor.handover.merge import check_has_a_result
from arbor.handover.recorded import recorded_settings
from arbor.handover.shipment import Shipment
from arbor.lab import Git, scaffold
from arbor.lab.repo.replay import replay
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import compare
from arbor.measure.testbed import Testbed, open_testbed
from arbor.text import duration, one_line
from arbor.tree import Ledger, Session, digest
from arbor.views.data.wording import count, dollars

_RUNS_FOR_AN_INTERVAL = 5
_FEWEST_NOISY_RUNS = 3
_OVERHEAD_SECONDS = 0.5  # of each evaluation


class Shipping:
    """It checks that the study can be shipped when it is made, and does so in `run`."""

    def __init__(self, session: Session, overrides: list[str], ablates: bool) -> None:
        self._session = session
        self._git = Git(session.repo)
        self._ablates = ablates
        self.tree = tree = session.load()
        check_has_a_result(tree)
        self.branch = shipment.branch_of(tree)
        self._author = plain.as_the_user(self._git, tree.at)
        self._check_branch()

        self._studys_base = tree.started.base
        self.base = self._choose_base()
        self._changes = self._rebased(plain.merged_changes(self._git, tree))
        self.settings = recorded_settings(session, tree, overrides, self.base)
        self._config = self.settings.config

    def _check_branch(self) -> None:
        if place := self._git.checked_out_at(self.branch):
            raise UsageError(
                f"{self.branch} is checked out in {place}. Switch to your own branch there first."
            )
        earlier = shipment.stored(self._session)
        commit = self._git.resolve(f"refs/heads/{self.branch}")
        if commit and not (earlier and earlier.commit == commit):
            raise UsageError(
                f"{self.branch} has commits that Arbor didn't make. Rename it first: git branch -m"
            )

    def _choose_base(self) -> str:
        """Return the user's HEAD if it follows from where the study began, and else that."""
        head = self._git.resolve("HEAD") or self._studys_base
        exit_code, _, _ = self._git.attempt("merge-base", "--is-ancestor", self._studys_base, head)
        return self._studys_base if exit_code else head

    def _rebased(self, changes: list[Change]) -> list[Change]:
        """Return the changes on top of `base`, without those that it has already."""
        whole = replay(self._git, self._studys_base, changes[-1].after, self.base)
        if not self._git.changed(self.base, whole.tree):
            raise UsageError(f"The changes of study {self.tree.run} are in this branch already.")
        if whole.clashes:
            raise UsageError(
                "Your branch and the study have both changed the same lines of "
                f"{one_line(', '.join(whole.clashes))}. To ship from where the study began: "
                f"git switch --detach {self._studys_base[:10]}. Or use `arbor merge`."
            )
        rebased = []
        before = self.base
        for change in changes:
            after = replay(self._git, self._studys_base, change.after, self.base).tree
            if self._git.changed(before, after):
                rebased.append(Change(change.node, before, after))
            before = after
        return rebased

    @property
    def _is_noisy(self) -> bool:
        split = self._config.task.gate_split
        nodes = [self.tree.root, *self.tree.merged]
        return any(varies([run.score or 0 for run in node.runs(split)]) for node in nodes)

    @property
    def _ablates_any(self) -> bool:
        return self._ablates and len(self._changes) > 1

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

        sentences = [f"Study {self.tree.run} merged {count(len(self._changes), 'change')}."]
        if self.base != self._studys_base:
            sentences.append(f"Your branch has moved, so they are rebased onto {self.base[:10]}.")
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
        if self._is_noisy or task.objectives:
            return fewest, 1 + (2 * ablated + 2) * repeats
        return fewest, fewest + ablated

    @property
    def unpushed(self) -> int:
        """Count the base's commits that no remote has, which a pull request would bring along."""
        if not self._git("branch", "-r"):
            return 0
        return int(self._git("rev-list", "--count", self.base, "--not", "--remotes"))

    async def run(self, say: Callable[[str], None]) -> Shipment:
        # Runs are found again only for the same base and task.
        terms = digest(repr((self.base, self._config.task.model_dump())).encode())
        runs_folder = self._session.path / "ship-runs" / terms
        with closing(Ledger(self._session)):  # nobody resumes or ships it meanwhile
            async with open_testbed(self.settings, runs_folder) as testbed:
                made = await self._make(testbed, say)
            self._store(made)
        return made

    async def _make(self, testbed: Testbed, say: Callable[[str], None]) -> Shipment:
        data = testbed.data_digests()
        kept = self._changes
        shares = [Share(node=change.node.id, title=change.node.title) for change in kept]
        if self._ablates_any:
            ablation = Ablation(testbed, kept, self.tree.started.id, self._is_noisy, say)
            shares = await ablation.run()
            kept = ablation.kept
        if not kept:
            raise UsageError(
                "No merged change still improves the score, so there is nothing to ship."
            )

        trees = trees_of(self._git, self.base, kept)
        say(f"Measuring {count(len(kept), 'change')} against the base")
        claim = await self._compare_with_base(testbed, trees[-1], say)

        words = {share.node: pull_request.share_in_words(share) for share in shares}
        messages = [change.message(words[change.node.id]) for change in kept]
        steps = list(zip(trees, messages, strict=True))
        steps.append((await self._with_reports(testbed, trees[-1]), plain.REPORTS_MESSAGE))
        commit = plain.commit_series(self._author, self.base, steps)
        return Shipment(base=self.base, commit=commit, shares=shares, outcome=claim, data=data)

    async def _compare_with_base(
        self, testbed: Testbed, tree: str, say: Callable[[str], None]
    ) -> Claim:
        config = self._config
        split = "final" if config.task.eval.final else config.task.gate_split
        salt = f"{self.tree.started.id} result"
        measurer = testbed.measurer
        base = CommitSide(measurer, testbed.code_of(self.base), split, salt, "the base", say)
        branch = CommitSide(measurer, testbed.code_of(tree), split, salt, "the branch", say)
        risk = config.gate.false_merge_rate
        test = NoiseTest(config, testbed.runs, risk, base.name, _RUNS_FOR_AN_INTERVAL)
        return await compare(measurer, base, branch, test)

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
            raise UsageError(f"The branch has no score on dev: {run.error}")
        result = testbed.commits.with_result(code, run, "Measure what is shipped")
        return plain.with_reports(self._git, self.base, code.commit, result, tree)

    def _store(self, made: Shipment) -> None:
        folder = self._session.path
        ref = f"refs/heads/{self.branch}"
        (folder / shipment.TEXT).write_text(pull_request.text(self.tree, made), encoding="utf-8")
        self._git.set_refs({ref: None})  # so that no stop leaves the branch unlike the record
        (folder / shipment.FILE).write_text(made.model_dump_json(indent=2) + "\n", encoding="utf-8")
        self._git.set_refs({ref: made.commit})
