"""`$ARBOR_CHECKPOINTS` on the real evaluator, in each sandbox and in none."""

import asyncio
from contextlib import closing, suppress

import pytest

from arbor.curves.stored import FILE, StoredPlots
from arbor.errors import LabError
from arbor.lab.evaluation.evaluator import JobTracker, Request
from arbor.lab.lab import Lab
from arbor.tree import RunFiles
from tests.support.labs import agents_worktree, output_of
from tests.support.projects import Project

# Each start adds a line to its checkpoint, and waits to be stopped unless it is to finish.
COUNT = """echo start >> "$ARBOR_CHECKPOINTS/starts"
echo "saved in $ARBOR_CHECKPOINTS"
[ -e signals/go ] || sleep 30
"""
SCORE = 'echo "score: $(wc -l < "$ARBOR_CHECKPOINTS/starts")"'


class Bench:
    """Runs one commit's evaluation, and interrupts it when it has saved."""

    def __init__(self, path, script=COUNT + SCORE, make=Project, **config):
        self.project = make(path, {"eval.sh": script}, {"signals/none": ""}, **config)
        self.project.configure(sandbox={"writable": ["signals"]})
        home = self.project.session().path
        home.mkdir(parents=True)
        base = self.project.git("rev-parse", "HEAD")
        config = self.project.settings().config
        self.lab = Lab(config, self.project.path, base, [], home, "saves", RunFiles(home / "evals"))
        self.code = asyncio.run(self.lab.commits.baseline(self.lab.seal.secrets))
        self.log = self.lab.run_files.folder("run") / "eval.log"

    def close(self):
        self.lab.close()

    def _start(self, handles, **fields):
        # DVC records only dev runs, so these cost less.
        request = Request(**{"key": "run", "code": self.code, "split": "test", "seed": 7} | fields)
        tracker = JobTracker(on_submitted=handles.append)
        return asyncio.ensure_future(self.lab.evaluator.run(request, tracker))

    async def _saved(self, running, handles, nth):
        while len(handles) < nth or not self.log.exists() or "saved" not in self.log.read_text():
            assert not running.done(), running.result()
            await asyncio.sleep(0.02)

    def interrupt(self, **fields):
        """Stop a run as Ctrl-C does."""

        async def stop():
            handles = []
            running = self._start(handles, **fields)
            await self._saved(running, handles, 1)
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running

        asyncio.run(stop())

    def finish(self, lost=0, **fields):
        """Return the result of a run whose first `lost` jobs are killed."""

        async def run():
            handles = []
            running = self._start(handles, **fields)
            for nth in range(1, lost + 1):
                await self._saved(running, handles, nth)
                self.lab.machines.for_evaluations.cancel(handles[-1])
            self.project.write({"signals/go": ""})
            return await running

        try:
            return asyncio.run(run())
        finally:
            (self.project.path / "signals/go").unlink(missing_ok=True)

    def left(self):
        return list(self.lab.work.path.rglob("starts"))


def goes_on_and_stays_private(bench):
    bench.interrupt()
    [saved] = bench.left()
    worktree = bench.lab.worktrees.get("1")
    asyncio.run(worktree.open("a test", bench.code.commit, bench.code.commit))
    seen = output_of(worktree, f"cat {saved} /dev/arbor/checkpoints/* $ARBOR_CHECKPOINTS/*")
    assert bench.finish().score == 2
    assert "gets the checkpoints of an earlier try" in bench.log.read_text()
    assert not bench.left()
    return "start" not in seen.splitlines()


def test_an_interrupted_run_goes_on_and_no_executor_reads_what_it_saved(sealed, tmp_path):
    with closing(Bench(tmp_path, make=sealed)) as bench:
        assert goes_on_and_stays_private(bench)


def test_it_goes_on_without_a_sandbox_too(tmp_path, no_hydra):
    with closing(Bench(tmp_path, sandbox={"mode": "off"})) as bench:
        goes_on_and_stays_private(bench)


def test_a_curve_is_whole_after_an_interruption_and_a_lost_job(tmp_path, no_hydra):
    log = """touch "$ARBOR_CHECKPOINTS/starts"; step=$(wc -l < "$ARBOR_CHECKPOINTS/starts")
printf 'step,loss\\n%s,0.5\\n%s,9\\n' $step $((step + 1)) > log.csv; sleep 0.05
"""
    task = {"eval": {"keep": ["log.csv"]}}
    with closing(Bench(tmp_path, log + COUNT + SCORE, task=task)) as bench:
        bench.interrupt(split="dev", keeps_outputs=True)
        result = bench.finish(lost=1, split="dev", keeps_outputs=True)
        plots = StoredPlots.model_validate_json(bench.log.with_name(FILE).read_bytes())
    assert result.resumed
    assert [curve.points for curve in plots.curves] == [[(0, 0.5), (1, 0.5), (2, 0.5), (3, 9)]]


def test_each_command_of_an_executor_starts_with_an_empty_folder(sealed, tmp_path):
    command = 'ls "$ARBOR_CHECKPOINTS" && touch "$ARBOR_CHECKPOINTS/old" && echo written'
    with agents_worktree(sealed(tmp_path)) as worktree:
        assert [output_of(worktree, command) for _ in range(2)] == ["written", "written"]


@pytest.mark.heavy
def test_a_step_never_gets_what_the_scorer_saved(sealed, tmp_path):
    evaluation = {"produce": 'echo "produce found [$(ls "$ARBOR_CHECKPOINTS")]"'}
    with closing(Bench(tmp_path, make=sealed, task={"eval": evaluation})) as bench:
        assert bench.finish(lost=1).score == 2
        assert "produce found []" in bench.log.read_text()


@pytest.mark.heavy
def test_lost_jobs_are_submitted_again_for_as_long_as_they_save_work(tmp_path, no_hydra):
    script = f"sleep 0.7\n{COUNT}{SCORE}"
    with closing(Bench(tmp_path / "a", script, task={"eval": {"timeout": 60}})) as bench:
        result = bench.finish(lost=4)
        assert result.score == 5
        assert result.seconds > 5 * 0.7
    bench = Bench(tmp_path / "b", "echo saved; sleep 60")
    with closing(bench), pytest.raises(LabError, match="lost 3 times"):
        bench.finish(lost=3)


@pytest.mark.heavy
def test_an_interruption_buys_no_time(tmp_path, no_hydra):
    script = f"sleep 4\n{COUNT}{SCORE}"
    with closing(Bench(tmp_path, script, task={"eval": {"timeout": 7.5}})) as bench:
        bench.interrupt()
        result = bench.finish()
        assert (result.failure, result.score) == ("timeout", None)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "script",
    [
        COUNT + 'echo "score: $(wc -l < "$ARBOR_CHECKPOINTS/starts") s"',
        f'[ -e "$ARBOR_CHECKPOINTS/starts" ] && exit 1\n{COUNT}{SCORE}',
    ],
    ids=["a time", "a torn checkpoint"],
)
def test_a_result_that_may_be_owed_to_the_interruption_is_taken_afresh(tmp_path, no_hydra, script):
    with closing(Bench(tmp_path, script)) as bench:
        bench.interrupt()
        assert bench.finish().score == 1


@pytest.mark.heavy
@pytest.mark.parametrize(("retries", "score"), [(0, None), (1, 2)])
def test_a_crashed_run_goes_on_only_if_the_user_asks_for_retries(tmp_path, retries, score):
    crash_at_first = """echo start >> "$ARBOR_CHECKPOINTS/starts"
[ "$ARBOR_SPLIT$ARBOR_NODE" = test1 ] && [ $(wc -l < "$ARBOR_CHECKPOINTS/starts") = 1 ] && exit 1
"""
    task = {"eval": {"retries": retries}}
    project = Project(
        tmp_path,
        {"eval.sh": crash_at_first + "[ -e src/a ] && echo score: 2 || echo score: 1"},
        task=task,
    )
    tree = project.run("touch src/a")
    [run] = [run for run in tree.nodes["1"].measurements if run.split == "test"]
    assert run.score == score
