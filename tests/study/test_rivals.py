"""Rival lines, combinations, stamina, and what agents are given to search with."""

import asyncio
import json
import re
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

import arbor
from arbor.agents.roles import Idea, Plan
from arbor.errors import UsageError
from arbor.handover.merge import merge_trunk
from arbor.study.coordinator import Coordinator
from arbor.study.strategy import Strategy
from arbor.tree import Ledger, Node, Objective, Session
from arbor.views.data.gain_text import beside_record
from benchmarks.landscapes import config_of
from benchmarks.simulated_lab import BASELINE, start_study
from tests.support.model_server import ModelServer, Reply, call
from tests.support.projects import EVAL, Project, also_real, needs_sandbox, outcomes
from tests.support.researcher import BY_MODEL, ideas, researcher


def run(study, command, **how):
    node = study.propose(command, **how)
    with study.work(node) as work:
        assert work.run(command).exit_code == 0
    return work.result


def test_a_rival_line_is_judged_along_itself_and_takes_trunks_place_as_it_is(tmp_path):
    project = Project(tmp_path)
    with arbor.open_study(cwd=tmp_path, name="x") as study:
        run(study, "echo 5 > src/a.txt")
        first = run(study, "test ! -e src/a.txt && echo -2 > src/b.txt", start_from="baseline")
        second = run(study, "echo 6 > src/c.txt", start_from="2")
        assert [(it.outcome, it.dev) for it in (first, second)] == [
            ("discarded", 48),
            ("discarded", 54),
        ]
        assert "from 48 to 54" in second.reason and study.view["3"].gain == 6
        # The gate is the same for a rival line.
        assert run(study, "echo 9 > src/fit.dev", start_from="3").outcome == "discarded"
        assert run(study, "echo 3 > src/d.txt", start_from="3").outcome == "kept"
        assert run(study, "echo 1 > src/e.txt").dev == 58
        with pytest.raises(UsageError, match="start_from names a node that has run"):
            study.propose("Too soon", start_from=study.propose("Not yet run"))
    files = project.git("ls-tree", "--name-only", "research/x/trunk", "src/").split()
    assert files == [f"src/{name}.txt" for name in ("b", "base", "c", "d", "e")]
    assert project.git("branch", "--merged", "research/x/trunk", "--list", "research/x/n1")
    merge_trunk(project.session(), with_scaffold=False)
    subjects = project.git("log", "--no-merges", "--format=%s", "HEAD^..HEAD").splitlines()
    assert [re.search(r"src/(\w)\.txt$", subject)[1] for subject in subjects] == list("edcb")


def test_a_node_combines_the_edits_of_others(tmp_path):
    Project(tmp_path, {"src/base.txt": "0\n0\n"}, coordinator={"merge_threshold": 5})
    with arbor.open_study(cwd=tmp_path) as study:
        assert [run(study, f"sed -i '{line}s/0/2/' src/base.txt").outcome for line in (1, 2)] == [
            "discarded"
        ] * 2
        both = run(study, "true", combine=["1", "2"])
        assert (both.outcome, both.dev, study.view["1"].carried_by) == ("kept", 54, "3")


def test_a_stall_opens_a_fresh_line_and_the_study_uses_its_budget(tmp_path):
    project = Project(tmp_path, **BY_MODEL, coordinator={"max_cycles": 14, "insights": False})
    script = researcher()

    def strategist(request):
        if "plan" not in request.tools:
            return script(request)
        if "This turn" in request.last:
            return call("plan", **ideas("echo 2 >> src/rival.txt"))
        return call(
            "plan",
            **ideas(
                "echo 5 > src/a.txt" if "first plan" in request.last else "echo -1 > src/b.txt"
            ),
        )

    with ModelServer(strategist) as server:
        tree = project.run(llm=server.llm())
    assert (tree.stopped.reason, tree.cycles) == ("max_cycles", 14)
    assert [(node.start_from, node.dev) for node in tree.rivals[:3]] == [
        ("ROOT", 52),
        ("6", 54),
        ("7", 56),
    ]
    assert tree.trunk.id == "8"
    assert "src/a.txt" not in project.git("ls-tree", "-r", "research/x/trunk")


def test_a_limit_on_misses_that_the_user_wrote_still_holds_and_ties_close_no_direction(tmp_path):
    Project(tmp_path, convergence={"stop_after": 5})
    with arbor.open_study(cwd=tmp_path) as study:
        direction = study.propose("A direction")
        for step in range(5):
            assert not study.stop_reason
            run(study, f"echo {step} > src/tie.md", parent=direction)
        assert study.stop_reason == "converged"


SCORE = """import json, os, random
known = open("known").read().split()
right = {word: int(word in known) for word in ("ant", "bee", "cat", "dog")}
said = {word: f"{word} was not known" for word in right if not right[word]}
noise = random.Random(os.environ["ARBOR_SEED"]).random() / 100
print(json.dumps({"score": sum(right.values()) + noise, "per_example": right, "feedback": said}))
"""


@needs_sandbox
@pytest.mark.real
def test_an_evaluation_has_no_toolbox(tmp_path):
    project = Project(tmp_path, {"eval.sh": f"test ! -e /dev/arbor/toolbox || exit 1\n{EVAL}"})
    tree = project.run("touch /dev/arbor/toolbox/tune.sh && echo 5 > src/a.txt")
    assert outcomes(tree) == {"1": ("merged", 55)}


def test_agents_get_examples_noise_a_look_a_toolbox_and_an_earlier_studys_losers(tmp_path):
    dev = "python -S score.py"
    project = Project(tmp_path, {"score.py": SCORE, "known": "ant bee\n"}, **BY_MODEL)
    project.configure(task={"eval": {"dev": dev, "test": None}}, coordinator={"insights": False})
    first = "echo cat > known; cd $ARBOR_TOOLBOX; echo 'tune.sh tunes' > NOTES.md; touch tune.sh"
    plans = iter([ideas(first), ideas("touch other")])
    script = researcher()

    def model(request):
        if "plan" in request.tools and not request.results:
            looks = [
                ("look", {"command": "cat known; ls $ARBOR_TOOLBOX; rm known"}),
                ("show_node", {"node": "x:1"}),
            ]
            return Reply(calls=looks)
        if "plan" in request.tools:
            return call("plan", **next(plans, {"stop": "Enough"}))
        return call("evaluate", repeats=3) if len(request.results) == 1 else script(request)

    with ModelServer(model) as server:
        tree = project.run(llm=server.llm(), coordinator={"max_cycles": 2})
        told = "\n".join(request.text for request in server.requests)
        project.run(name="y")
    assert outcomes(tree)["1"][0] == "done" and tree.cycles == 2
    for words in (
        "1 of 4 examples got better:\n  cat (0 -> 1)",
        "ant (1 -> 0): ant was not known",
        "and could do better:\n  dog (0): dog was not known",
        "With 3 other seeds",
        "with a standard error of",
        "[1] leads on 1",
        "ant bee\nNOTES.md\ntune.sh",
        "tune.sh tunes",
    ):
        assert words in told
    assert "tune.sh" not in project.git("ls-tree", "-r", "research/x/n2")
    assert "Tried, and not merged: [x:1]" in server.requests[-1].text
    assert "Hypothesis: Run `echo cat" in server.requests[-1].text
    assert "most of the budget" not in told


@pytest.mark.parametrize(
    ("hypothesis", "title"),
    [
        ("Cache the parse\nMechanism: keep it.", "Cache the parse"),
        ("Mechanism: keep each parse. Claim: faster.", "keep each parse"),
        ("**Title:** Cache it\nMore", "Cache it"),
        ("word " * 30, "word " * 13 + "word…"),
    ],
)
def test_a_nodes_title_is_its_first_line(hypothesis, title):
    assert Node("1", "ROOT", hypothesis).title == title


def test_titles_that_start_alike_or_with_a_long_word_can_still_be_told_apart():
    hypothesis = "Use train.learning_rate=0.001, train.weight_decay=0.0001, train.warmup_steps=200"
    assert Node("1", "ROOT", hypothesis, choices={"train.warmup_steps": 200}).title == hypothesis
    assert Node("1", "ROOT", f"Use {'long.' * 20}key").title.startswith("Use long.long.")


@pytest.mark.parametrize(
    ("task", "better", "invalid"),
    [
        (
            "circles",
            [[(x + 0.5) / 6, (y + 0.5) / 5, 0.0833] for y in range(5) for x in range(6)][:26],
            [[0.5, 0.5, 0.1]] * 26,
        ),
        ("autocorrelation", [(1 + step) ** -0.5 for step in range(200)], [1, -1]),
        ("heilbronn", None, [[0.5, 0.5 + 1e-15]] * 11),
    ],
    ids=["circles", "autocorrelation", "heilbronn"],
)
@also_real
def test_a_task_with_a_record_scores_exactly_and_reports_beside_it(tmp_path, task, better, invalid):
    def writing(answer):
        return f"""echo 'open("answer.json", "w").write("{json.dumps(answer)}")' > solve.py"""

    with arbor.open_study(f"task={task}", cwd=tmp_path) as study:
        assert run(study, writing(invalid)).outcome == "crashed"
        assert (
            run(study, writing(better) if better else "sed -i s/0.33/0.333/g solve.py").outcome
            == "kept"
        )
    report = study.report.read_text()
    assert (
        re.search(r"\| AlphaEvolve \| [\d.]+ \| [\d.]+ \| behind by", report)
        and "exact. Proven." in report
    )
    assert "could not be measured" not in report
    assert "![The result](result.svg)" in report and study.report.with_name(
        "result.svg"
    ).read_text().startswith("<svg")


def test_a_score_that_rounds_to_a_published_one_is_level_with_it():
    beside = [
        beside_record(Objective("maximize", "area"), 0.0365299, it)
        for it in (0.03652989, 0.0365, 0.04)
    ]
    assert beside == ["level, to the digits published", "behind by 3e-05", "ahead by 0.0035"]


def starts_of(scores, experiments):
    """Return where each experiment of a simulated study started. Each gets the next score."""
    remaining = iter(scores)
    world = SimpleNamespace(scores={BASELINE: 0})

    async def ideate(context, archive, outlook):
        return Plan([Idea("ROOT", "A step", start_from=outlook.turn.start_from)])

    async def implement(context, workspace, assignment):
        workspace.worktree.files = assignment.node
        world.scores[assignment.node] = next(remaining, -1)
        return ""

    async def run_study(ledger):
        config = config_of("Default", experiments)
        study = await start_study(config, ledger, world.scores.get)
        roles = SimpleNamespace(ideate=ideate, implement=implement)
        await Coordinator(study, Strategy(study, roles), roles).run()
        return [node.start_from for node in study.tree.finished]

    with TemporaryDirectory() as folder, closing(Ledger(Session(Path(folder)))) as ledger:
        return asyncio.run(run_study(ledger))


def test_creeping_gains_open_a_rival_line_and_real_ones_do_not():
    assert starts_of([50, 50.1, 50.2, 50.3, 50.4], 20)[:6] == [None] * 5 + ["ROOT"]
    assert starts_of(range(5, 105, 5), 20) == [None] * 20


def test_a_line_that_never_gains_is_not_soon_followed_by_another():
    starts = starts_of([10, *[-1] * 8, 20], 40)
    assert starts[5] == "ROOT"
    assert starts.count("ROOT") == 1
    assert len(starts) == 40
