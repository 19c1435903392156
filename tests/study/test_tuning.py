"""An executor's `tune`, and what `evaluate` says of noise, in whole studies."""

import re
import subprocess

import pytest
import yaml

from arbor.api.study import open_study
from arbor.errors import UsageError
from arbor.lab.compute.slots import Slots
from arbor.study.tuning.trials import Trials
from arbor.tree import events as ev
from arbor.views.data import details
from tests.support.model_server import ModelServer, call
from tests.support.projects import Project, also_real, summary, wait_until
from tests.support.researcher import BY_MODEL, researcher

SETTINGS = "# Settings\r\nx=1\r\nunused=3 # stays\r\n"
# It prints the formulas in $1. `noise` is about normal, and differs with the code and the seed.
EVAL = """eval "$(tr -d '\\r' < settings.sh)"
hash=$( (cat settings.sh; echo $ARBOR_SEED $1) | md5sum | cksum | cut -d' ' -f1)
awk -v x=$x -v hash=$hash -v part=$1 -v stage=$ARBOR_STAGE 'BEGIN {{
  noise = (hash % 1000 + int(hash / 1000) % 1000 + int(hash / 1e6) % 1000) / 500 - 3
  {program}
}}'
"""
PEAK = 'print "score: " 100 - (x - 6) ^ 2'
X = "settings.sh:x=int(0,7)"


def project_with(path, program, **config):
    files = {"eval.sh": EVAL.format(program=program), "settings.sh": SETTINGS}
    return Project(path, files, **config)


def start(project):
    return open_study(cwd=project.path, name="x")


def tune(project, *params, **options):
    """Run a study of one node that only tunes. Return the reply, and the tree."""
    with start(project) as study, study.work(study.propose("Tune")) as work:
        reply = work.tune(*params, **options)
    return reply, project.session().load()


def runs_of_searches(tree):
    return [run for run in tree.measurements.values() if run.purpose == "tuning"]


@also_real
def test_a_model_tunes_in_one_turn_and_its_node_is_scored_afresh(tmp_path):
    program = f'if (part == "test") print "score: " 7700 + x; else {PEAK} + noise / 10'
    project = project_with(tmp_path, program, **BY_MODEL)
    steps = [call("tune", params=[X]), call("finish", report="Tuned.")]

    def script(request):
        return steps[len(request.results)] if "tune" in request.tools else researcher()(request)

    with ModelServer(script) as server:
        tree = project.run("Tune x", llm=server.llm(), gate={"kind": "noise"})

    asked = [request for request in server.requests if "tune" in request.tools]
    reply = asked[1].last
    assert len(asked) == 2
    assert reply.startswith("Wrote x=6, in place of 1.\nOn 3 new seeds")
    assert "Tries: 7 scored. No other values are left." in reply
    assert not any(re.search(r"\b770\d\b", request.text) for request in server.requests)
    on_trunk = ["git", "show", "research/x/trunk:settings.sh"]
    assert subprocess.check_output(on_trunk, cwd=tmp_path) == SETTINGS.replace("1", "6").encode()

    node = tree.nodes["1"]
    searched = runs_of_searches(tree)
    assert {(run.node, run.split) for run in searched} == {(None, "dev")}
    assert not {run.seed for run in searched} & {run.seed for run in node.measurements}
    assert node.dev not in [run.score for run in searched]
    # Only the playoff's runs keep their folders, and no ref or worktree is left of any.
    assert sum(project.session().run_files.folder(run.key).exists() for run in searched) == 6
    assert "Try other values" not in project.git("log", "--all", "--format=%s")
    assert len(project.git("worktree", "list").splitlines()) == 1

    said = "A search of 7 tries for score on dev chose x=6 (was 1)."
    assert dict(details(tree, node))["Tuned"] == said
    assert project.arbor("report")[0] == 0
    assert "**Tuned:** A search of 7 tries" in (project.session().path / "REPORT.md").read_text()


def test_tries_that_fail_or_break_a_guard_never_win(tmp_path):
    program = 'if (x == 7) exit 3; print "{\\"score\\": " x ", \\"size\\": " x "}"'
    project = project_with(tmp_path, program, task={"guards": {"size": {"max": 4}}})
    reply, tree = tune(project, "settings.sh:x=choice(1,4,5,7)")
    assert reply.startswith("Wrote x=4")
    assert "no seed moved a score. size went from 1 to 4." in reply
    assert "Tries: 1 scored, 1 broke a limit, 1 failed." in reply
    assert "With x=5: size is 5, above its maximum of 4" in reply
    assert (tree.trunk.dev, tree.trunk.tunings[0].failed) == (4, 2)


def test_a_further_objective_is_searched_within_the_main_ones_tolerance(tmp_path):
    program = 'print "{\\"score\\": " (x > 3 ? 40 : 50) ", \\"size\\": " 10 - x "}"'
    project = project_with(tmp_path, program, task={"objectives": {"size": "minimize"}})
    reply, _ = tune(project, "settings.sh:x=choice(1,3,5)", metric="size")
    assert reply.startswith("Wrote x=3, in place of 1.\nOn a new seed, size is 7, against 9.")
    assert "With x=5: score is 40 against its best of 50" in reply


def test_weak_tries_end_at_a_short_stage(tmp_path):
    stages = {"smoke": {"timeout": 60, "tolerance": 1000}}
    project = project_with(tmp_path, PEAK, budget={"stages": stages})
    reply, tree = tune(project, "settings.sh:x=int(0,12)", tries=8)
    early = tree.nodes["1"].tunings[0].ended_early
    tries = [run for run in runs_of_searches(tree) if run.seed == runs_of_searches(tree)[0].seed]
    stages = [run.stage for run in tries]
    assert early and (stages.count("smoke"), stages.count("full")) == (8, 8 - early)
    best = max(run.score for run in tries if run.stage == "smoke")
    assert tree.trunk.dev == best
    assert f"{early} ended at a short stage" in reply


def test_a_lucky_try_leaves_the_code_as_it_was(tmp_path):
    # Other values gain only with the seed of the tries, which is the first that they meet.
    first = tmp_path / "first-seed"
    project = project_with(tmp_path / "repo", 'print "score: " 50 + ENVIRON["LUCK"]')
    luck = f"""grep -q x=1 settings.sh || {{ [ -e {first} ] || echo $ARBOR_SEED > {first}
        [ $(cat {first}) = $ARBOR_SEED ] && export LUCK=9; }}\n"""
    project.write({"eval.sh": luck + (project.path / "eval.sh").read_text()})
    project.git("commit", "-qam", "Add luck")
    reply, tree = tune(project, X, tries=2)
    assert reply.startswith("The code is as it was, since the best try didn't clearly beat")
    assert "  59: x=" in reply
    assert tree.nodes["1"].reason == "it changes nothing on trunk"
    assert "found nothing better than x=1" in dict(details(tree, tree.nodes["1"]))["Tuned"]


def test_without_held_out_data_a_tuned_gain_is_not_proven(tmp_path):
    examples = 'for (i = 0; i < 40; i++) rows = rows (i ? "," : "") "\\"" i "\\": " (i < 5 * x)'
    program = f'{examples}; print "{{\\"score\\": " x / 8 ", \\"per_example\\": {{" rows "}}}}"'
    config = {"gate": {"kind": "noise"}, "task": {"eval": {"test": None}}}
    project = project_with(tmp_path, program, **config)
    reply, tree = tune(project, "settings.sh:x=choice(1,7)")
    assert "The luck of dev's examples gives it a standard error of 0.14." in reply
    assert tree.trunk.dev == 7 / 8
    assert summary(tree)["headline"]["standing"] == "unproven"


def test_what_is_protected_hidden_or_uncommitted_is_not_searched(tmp_path):
    files = {"params.yaml": "rows: 1\nrate: 1\n", "held_out.txt": "n = 1\n"}
    task = {"protected": ["eval.sh", "params.yaml:rows"], "hidden": ["held_out.txt"]}
    project = Project(tmp_path, files, task=task)
    refusals = {
        "eval.sh:sum +=int(1,2)": "eval.sh is protected",
        "params.yaml:rows=int(1,2)": "params.yaml:rows is protected",
        "held_out.txt:n=int(1,2)": "off limits",
        "../a.py:n=int(1,2)": "outside the repository",
        "ignored.json:n=int(1,2)": "left out of the commit",
    }
    with start(project) as study, study.work(study.propose("Tune")) as work:
        (work.path / "ignored.json").write_text('{"n": 1}')
        for param, words in refusals.items():
            with pytest.raises(UsageError, match=words):
                work.tune(param)
        with pytest.raises(UsageError, match="not one of the task's objectives"):
            work.tune("params.yaml:rate=int(1,2)", metric="size")
        assert "No value changed the score" in work.tune("params.yaml:rate=int(1,2)")
    assert len(runs_of_searches(project.session().load())) == 1


@pytest.mark.filterwarnings("ignore:.*It only limits `tune`")
def test_a_search_keeps_to_the_nodes_money_and_time(tmp_path):
    program = 'print "{\\"score\\": " x ", \\"dollars\\": 1}"'
    config = {"task": {"eval": {"cost": "dollars"}}, "budget": {"node": {"cost": 26}}}
    project = project_with(tmp_path / "money", program, **config)
    with start(project) as study, study.work(study.propose("Tune")) as work:
        assert "Tries: 3 scored. There was no money for more." in work.tune(X)
        with pytest.raises(UsageError, match="needs money for 12 evaluations"):
            work.tune(X)

    project = project_with(tmp_path / "time", PEAK, executor={"timeout": 0.001})
    with pytest.raises(UsageError, match="needs time for 12 evaluations"):
        tune(project, X)


def test_tries_share_the_free_slots_and_give_them_back(tmp_path, monkeypatch):
    free_at_each_try = []
    run = Trials.run
    pools = []
    make = Slots.__init__

    def remember(self, *arguments):
        pools.append(self)
        make(self, *arguments)

    async def watched(self, *arguments, **options):
        free_at_each_try.append(len(pools[-1].free))
        return await run(self, *arguments, **options)

    monkeypatch.setattr(Slots, "__init__", remember)
    monkeypatch.setattr(Trials, "run", watched)
    project = project_with(tmp_path, PEAK, coordinator={"parallel": 3})
    with start(project) as study, study.work(study.propose("Tune")) as work:
        work.tune(X, tries=3)
        assert min(free_at_each_try) == 0
        assert sorted(pools[-1].free) == [0, 1, 2]

        free_at_each_try.clear()
        study.propose("Wait for a slot")
        work.tune("settings.sh:unused=int(0,2)")
        assert min(free_at_each_try) == 2


@pytest.mark.heavy
@pytest.mark.real
def test_a_killed_search_leaves_no_value_behind_and_repeats_no_finished_try(tmp_path):
    project = project_with(tmp_path, PEAK)
    for step in (["start", "--run-name", "x"], ["propose", "Tune"], ["begin", "1"]):
        assert project.arbor("step", *step)[0] == 0
    command = ["step", "tune", "1", "settings.sh:x=float(0,9)", "--tries", "8"]
    process = project.start(*command)
    wait_until(lambda: sum(isinstance(event, ev.Sampled) for event in project.events()) >= 4)
    process.kill()
    process.communicate()
    assert "x=1\n" in project.arbor("step", "run", "1", "tr -d '\\r' < settings.sh")[1]

    code, output = project.arbor(*command)
    assert code == 0 and "Wrote x=" in output
    events = project.events()
    keys = [event.measurement.key for event in events if isinstance(event, ev.Measured)]
    assert len(keys) == len(set(keys))
    assert sum(isinstance(event, ev.Sampled) for event in events) == 8


@pytest.mark.heavy
@pytest.mark.real
def test_a_tries_training_is_neither_kept_nor_given_to_the_node(tmp_path):
    task = {"eval": {"train": "cp settings.sh model.bin"}}
    project = project_with(tmp_path, PEAK, task=task)
    with start(project) as study, study.work(study.propose("Tune")) as work:
        work.tune("settings.sh:x=choice(1,5,6)")
        kept = {path.read_bytes() for path in project.session().path.rglob("trained/**/model.bin")}
    assert kept == {SETTINGS.encode()}


@pytest.mark.heavy
@pytest.mark.real
def test_each_try_has_the_params_that_hydra_composes_for_it(tmp_path):
    stages = {
        "train": {
            "cmd": "cat params.yaml bonus.txt | tr -d a-z:= > model.txt",
            "deps": ["bonus.txt"],
            "params": ["size"],
            "outs": [{"model.txt": {"cache": False}}],
        },
        "score": {
            "cmd": "sh eval.sh > scores.yaml",
            "deps": ["model.txt"],
            "metrics": [{"scores.yaml": {"cache": False}}],
        },
    }
    files = {
        ".dvc/config": "[hydra]\nenabled = True\n",
        "dvc.yaml": yaml.safe_dump({"stages": stages}),
        "conf/config.yaml": "size: 1\n",
        "params.yaml": "size: 1\n",
        "bonus.txt": "bonus=0\n",
        "eval.sh": """awk '{sum += $1} END {print "score: " sum}' model.txt\n""",
    }
    project = Project(tmp_path, files, task={"eval": {"dev": {"stage": "score"}, "test": None}})
    reply, tree = tune(project, "conf/config.yaml:size=int(1,2)", "bonus.txt:bonus=choice(0,10)")
    assert "  12: size=2, bonus=10\n  11: size=1, bonus=10\n  2: size=2, bonus=0" in reply
    log = project.session().run_files.folder(tree.trunk.last_dev_run.key) / "eval.log"
    assert tree.trunk.dev == 12
    assert "not run again" not in log.read_text()  # a try's stage was not cached


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*It only limits `tune`")
def test_a_try_that_hangs_is_cut_off_in_time_for_the_executor_to_finish(tmp_path):
    program = f'if (x == 7) system("sleep 600"); {PEAK}'
    project = project_with(tmp_path, program, executor={"timeout": 60})
    reply, tree = tune(project, "settings.sh:x=choice(1,7)")
    assert "Tries: none. There was no time for more." in reply
    assert tree.nodes["1"].reason == "it changes nothing on trunk"


def test_evaluate_takes_no_repeats_and_says_how_noisy_a_difference_is(tmp_path):
    examples = 'for (i = 0; i < 10; i++) rows = rows (i ? "," : "") "\\"" i "\\": " (i < x)'
    program = f'{examples}; print "{{\\"score\\": " x / 10 ", \\"per_example\\": {{" rows "}}}}"'
    # Trunk's latest run is then a short one, which is not the one to compare with.
    program = f'if (stage == "smoke") x = 5; {program}'
    project = project_with(tmp_path / "examples", program, budget={"stages": {"smoke": 60}})
    with start(project) as study, study.work(study.propose("Edit")) as work:
        (work.path / "settings.sh").write_text("x=9\n")
        assert "The gain is +0.8, with a standard error of 0.28.\n" in work.evaluate(repeats=0)
        (work.path / "settings.sh").write_text("x=10\n")
        assert (
            "Your best other variant had 0.9. "
            "The gain is +0.1, with a standard error of 0.1: luck could explain it."
        ) in work.evaluate()

    project = project_with(tmp_path / "runs", f"{PEAK} + noise")
    with start(project) as study, study.work(study.propose("Edit")) as work:
        (work.path / "settings.sh").write_text("x=5\n")
        assert "standard error" not in work.evaluate()
        assert "With 2 other seeds" in work.evaluate(repeats=2)
        (work.path / "settings.sh").write_text("x=6\n")
        assert work.evaluate().count("with a standard error") == 2
