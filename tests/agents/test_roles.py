"""The strategist, the executors and the companion, on a real tree, against a scripted model."""

import asyncio
import json
import os
import subprocess
from dataclasses import replace

import pytest

from arbor.agents.companion import Companion
from arbor.agents.llm.client import Unmetered
from arbor.agents.llm.file_tools import outline
from arbor.agents.llm.loop import Unusable
from arbor.agents.roles import (
    AgentContext,
    Assignment,
    CutShort,
    ExecutorFailed,
    Idea,
    Outlook,
    Output,
    Plan,
    Reflection,
)
from arbor.agents.team import Executors, check, make_strategist
from arbor.config.schema.config import Config
from arbor.errors import ArborError, OverBudget, UsageError
from arbor.tree import events as ev, fold
from arbor.tree.agent_view import AgentView
from arbor.tree.records import ROOT, Code, Source, Verdict
from arbor.tree.tree import Tree
from tests.support.model_server import ModelServer, Reply, call, error, in_turn

CODE = Code(commit="c", tree="t")
TASK = {
    "goal": "Raise accuracy",
    "eval": {"dev": "sh eval.sh dev", "test": "sh SECRET_gate.sh", "final": "sh SECRET_final.sh"},
    "hidden": ["SECRET.csv"],
    "labels": ["SECRET_labels.csv"],
}
ONE_IDEA = call("plan", ideas=[{"parent": ROOT, "hypothesis": "Cache it"}])
FINISH = call("finish", report="It works.")


class Bench:
    """A real tree, and a plain folder that stands for the worktree, trunk and the archive."""

    def __init__(self, folder, server=None, task=TASK, **settings):
        self.config = Config(task=task, llm=server.llm() if server else {}, **settings)
        self.void = []
        self.edits = "+edit"
        self.diff_lines = ""  # of any node that ran
        self.repo = folder / "repo"
        self.repo.mkdir()
        (self.repo / "model.py").write_text("RATE = 1\n")
        (self.repo / "SECRET.csv").write_text("RATE = held out")
        started = {
            "id": "x",
            "run": "x",
            "repo": "",
            "base": "",
            "trunk": "",
            "sealed": True,
            "lessons": ["Old lesson"],
        }
        self.tree = Tree(ev.Started(**started, code=CODE, config=self.config.without_secrets()))
        fold.apply(self.tree, ev.Baselined(commit="c", dev=50, direction="maximize"))
        protected = ["eval.sh", "SECRET_gate.sh", "SECRET.csv"]
        self.context = AgentContext(
            AgentView(self.tree), Unmetered(), folder / "context", protected, lambda text: None
        )

    def add(self, parent, hypothesis, **more):
        id = self.tree.next_id(self.tree.nodes[parent])
        fold.apply(self.tree, ev.Proposed(node=id, parent=parent, hypothesis=hypothesis, **more))
        return id

    def score(self, id, dev, merge=False, report="A report"):
        places = {"base": "c", "commit": "c", "branch": "b", "experiment": "e"}
        refused = ev.Closed(
            node=id, status="done", reason="SECRET 77.7", public_reason="refused at the gate"
        )
        for event in [
            ev.Began(node=id, base="c"),
            ev.Implemented(node=id, code=CODE, report=report),
            ev.Recorded(node=id, code=CODE, dev=dev, **places),
            ev.Judged(node=id, verdict=Verdict(merge=merge, reason="SECRET 77.7")),
            ev.Merged(node=id) if merge else refused,
        ]:
            fold.apply(self.tree, event)

    def grow(self):
        """Direction 1 has a merged 1.1, a pruned 1.2 and a queued 1.3."""
        self.add(ROOT, "Features matter", is_direction=True)
        self.score(self.add("1", "Add the hour"), 60, merge=True)
        self.score(self.add("1", "Add the day"), 61)
        self.add("1", "Add the weather")
        insights = {"1.1": "INSIGHT hour", "1": "INSIGHT features", ROOT: "INSIGHT overall"}
        fold.apply(self.tree, ev.Reflected(node="1.1", insights=insights))
        fold.apply(self.tree, ev.Pruned(node="1.2", lesson="Days leak"))
        return self

    def ideate(self, left=10, advice=""):
        strategist = make_strategist(self.config, self.repo)
        return asyncio.run(
            strategist.ideate(self.context, Archive(self), Outlook(left, "3 hours", advice))
        )

    def reflect(self, node):
        return asyncio.run(
            make_strategist(self.config, self.repo).reflect(self.context, Archive(self), node)
        )

    def implement(self, node="1.3", attempt=1, **more):
        context = replace(self.context, folder=self.context.folder / node)
        executor = Executors(self.config, self.repo)
        return asyncio.run(executor.implement(context, self, Assignment(node, attempt, **more)))

    def paths(self):
        return sorted(path.name for path in self.repo.iterdir() if "SECRET" not in path.name)

    def resolve(self, path):
        if "SECRET" in path:
            raise UsageError("that is off limits")
        return self.repo / path

    resolve_for_writing = resolve

    async def run(self, command, *, timeout=None, stdin="", env=None, login=False):
        self.timeout = timeout
        options = {
            "cwd": self.repo,
            "env": os.environ | (env or {}),
            "capture_output": True,
            "text": True,
        }
        done = subprocess.run(["sh", "-c", command], input=stdin, **options)
        return Output(done.returncode, done.stdout + done.stderr)

    async def diff(self):
        return self.edits

    async def problems(self):
        return self.void

    async def evaluate(self, repeats):
        return "score: 62"


class Archive:
    def __init__(self, bench):
        self.bench = bench
        self.view = bench.context.view
        self.earlier = {}

    async def trunk(self, node=None):
        return self.bench

    def examples(self, node, most):
        return ""

    def leaders(self):
        return {}

    def diff(self, node, most=None):
        return f"diff of {node}{self.bench.diff_lines}"

    def dev_log(self, node):
        return f"log of {node}"

    def check(self, plan):
        for id in [*plan.prune, *plan.run_first, *(idea.parent for idea in plan.ideas)]:
            if id not in self.bench.tree.nodes:
                raise UsageError(f"There is no node {id}.")


def insights(*nodes, text="It helps", **more):
    return call("reflect", insights=[{"node": node, "insight": text} for node in nodes], **more)


def by_role(request):
    if "reflect" in request.tools:
        return insights("1.1", "1", ROOT)
    return ONE_IDEA if "plan" in request.tools else FINISH


def test_ideation_sees_the_study_and_its_plan_comes_back_whole(tmp_path):
    ideas = [
        {"parent": ROOT, "hypothesis": "Models matter", "children": ["Boost", "Bag"]},
        {"parent": "1.1", "hypothesis": "Go on", "build_on": "1.1"},
    ]
    reply = call(
        "plan", ideas=ideas, prune=[{"node": "1.3", "lesson": "No data"}], run_first=["1.3"]
    )
    with ModelServer(in_turn(reply)) as server:
        bench = Bench(tmp_path, server).grow()
        fold.apply(bench.tree, ev.Steered(text="Keep {{ it }} small"))
        fold.apply(bench.tree, ev.Scouted(node="1", sources=[Source(title="A paper", url="u")]))
        plan = bench.ideate(advice="Change direction")
    direction = Idea(ROOT, "Models matter", [Idea("", "Boost"), Idea("", "Bag")])
    assert plan == Plan(
        [direction, Idea("1.1", "Go on", build_on="1.1")], {"1.3": "No data"}, ["1.3"]
    )
    for fact in [
        "Raise accuracy",
        "higher is better",
        "baseline 50, trunk 60",
        "dev 61 (gain +1)",
        "3 hours",
        "model.py",
        "Executor's report: A report",
        "INSIGHT features",
        "INSIGHT overall",
        "Days leak",
        "Add the weather",
        "Old lesson",
        "Keep {{ it }} small",
        "Change direction",
        "A paper",
        "idea_drafting",
    ]:
        assert fact in server.requests[0].text


def test_the_strategist_can_look_everything_up_but_what_is_held_out(tmp_path):
    looks = {
        "RATE = 1": ("read", {"path": "model.py"}),
        "model.py": ("read", {"path": "."}),
        "model.py:1: RATE = 1": ("search", {"text": "rate"}),
        "Error: that is off limits": ("read", {"path": "SECRET.csv"}),
        "diff of 1.1": ("node_diff", {"node": "1.1"}),
        "log of 1.2": ("dev_log", {"node": "1.2"}),
        "- [1.2] pruned, dev 61 (gain +1): Add the day Lesson: Days leak": (
            "find_nodes",
            {"text": "DAY add"},
        ),
        "Error: there is no node '9'": ("show_node", {"node": "9"}),
    }
    more = [
        ("show_node", {"node": "1"}),
        ("show_node", {"node": "1.2"}),
        ("load_skill", {"name": "idea_drafting"}),
    ]
    with ModelServer(in_turn(Reply(calls=[*looks.values(), *more]), ONE_IDEA)) as server:
        Bench(tmp_path, server).grow().ideate()
    *exact, direction, node, skill = server.requests[1].results
    assert exact == list(looks)
    assert "Add the weather" in direction
    assert "A report" in node
    assert "Drafting ideas" in skill
    assert "SECRET" not in server.requests[1].text


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (
            call("plan", ideas=[{"parent": ROOT, "hypothesis": "d", "children": ["a", "b", "c"]}]),
            "at most 2 fit",
        ),
        (call("plan", ideas=[{"parent": "7", "hypothesis": "a"}]), "There is no node 7"),
        (call("plan", ideas=[{"parent": ROOT, "hypothesis": " "}]), "ideas.0.hypothesis"),
        (call("plan", ideas=[{"parent": ROOT, "hypothesis": "a"}], stop="done"), "not both"),
        (call("plan"), "nothing is running or queued"),
    ],
)
def test_a_plan_that_the_study_would_refuse_goes_back_to_the_model(tmp_path, bad, words):
    with ModelServer(in_turn(bad, ONE_IDEA)) as server:
        assert Bench(tmp_path, server).ideate(left=2) == Plan([Idea(ROOT, "Cache it")])
    assert words in server.requests[1].last


def test_a_model_that_only_talks_makes_no_plan_and_an_empty_reflection(tmp_path):
    with ModelServer(in_turn("Great question!")) as server:
        bench = Bench(tmp_path, server).grow()
        with pytest.raises(Unusable, match="made no plan"):
            bench.ideate()
        assert bench.reflect("1.1") == Reflection()
    episodes = sorted(path.name for path in tmp_path.glob("context/episodes/*"))
    assert episodes == ["0001-ideate.jsonl", "0002-reflect.jsonl"]


def test_a_reflection_is_one_call_that_sees_the_result_its_siblings_and_its_ancestors(tmp_path):
    reply = insights("1.2", "1", ROOT, prune=[{"node": "1", "lesson": "Done"}], run_first=["1.3"])
    with ModelServer(in_turn(reply)) as server:
        reflection = Bench(tmp_path, server).grow().reflect("1.2")
    assert reflection == Reflection(
        dict.fromkeys(["1.2", "1", ROOT], "It helps"), {"1": "Done"}, ["1.3"]
    )
    [request] = server.requests
    for fact in [
        "refused at the gate",
        "diff of 1.2",
        "dev 60 (gain +10): Add the hour",
        "INSIGHT features",
        "INSIGHT overall",
    ]:
        assert fact in request.text


def test_a_lone_result_is_summed_up_once_and_shown_once(tmp_path):
    with ModelServer(in_turn(insights("1.1"), ONE_IDEA, FINISH)) as server:
        bench = Bench(tmp_path, server)
        bench.add(ROOT, "Features matter", is_direction=True)
        bench.score(bench.add("1", "Add the hour"), 60, merge=True)
        reflection = bench.reflect("1.1")
        fold.apply(bench.tree, ev.Reflected(node="1.1", insights=reflection.insights))
        bench.ideate()
        bench.implement(bench.add("1", "Add the day"))
    reflecting, ideating, implementing = server.requests
    assert reflecting.last.endswith("insights for: 1.1")
    assert reflection.insights == dict.fromkeys(["1.1", "1", ROOT], "It helps")
    assert ideating.text.count("It helps") == implementing.text.count("It helps") == 1


def test_a_reflection_sees_the_new_code_of_a_rewrite_and_little_of_the_old(tmp_path):
    old = "".join(f"-old line {number} of a long docstring\n" for number in range(400))
    with ModelServer(by_role) as server:
        bench = Bench(tmp_path, server).grow()
        bench.diff_lines = f"\n{old}+the new code\n{old}"
        bench.reflect("1.1")
    [request] = server.requests
    assert "[398 more removed lines]\n+the new code" in request.last
    assert request.last.count("old line") == 4


def test_an_early_stop_is_questioned_once_and_is_no_error(tmp_path):
    stop = call("plan", stop="Nothing is left")
    with ModelServer(in_turn(stop, stop)) as server:
        bench = Bench(tmp_path, server).grow()
        strategist = make_strategist(bench.config, bench.repo)
        outlook = Outlook(10, "3 hours", is_early=True)
        plan = asyncio.run(strategist.ideate(bench.context, Archive(bench), outlook))
    assert plan.stop == "Nothing is left"
    assert server.requests[1].last.startswith("Noted, but most of the budget is left.")


def test_an_executor_is_offered_the_users_skills_and_none_about_planning(tmp_path):
    with ModelServer(by_role) as server:
        bench = Bench(tmp_path, server).grow()
        bench.implement("1.2")
        (bench.repo / ".arbor/skills").mkdir(parents=True)
        (bench.repo / ".arbor/skills/profiling.md").write_text("Profile first.")
        bench.implement("1.3")
    without, with_one = server.requests
    assert "load_skill" not in without.tools
    assert "load_skill" in with_one.tools
    assert "profiling" in with_one.text
    assert "idea_drafting" not in with_one.text


def test_a_faulty_reflection_is_sent_back_once_and_then_what_is_usable_is_kept(tmp_path):
    reply = insights("1.1", "1.3", text="word " * 300, prune=[{"node": "9", "lesson": "x"}])
    with ModelServer(in_turn(reply)) as server:
        reflection = Bench(tmp_path, server).grow().reflect("1.1")
    assert reflection == Reflection({"1.1": " ".join(["word"] * 199)})
    for words in ("ROOT has no insight", "too long", "no node 9"):
        assert words in server.requests[1].last


def test_no_prompt_names_what_is_held_out_and_each_of_the_users_texts_reaches_its_role(tmp_path):
    prompts = {name: f"<{name}>" for name in type(Config().prompts).model_fields}
    with ModelServer(by_role) as server:
        bench = Bench(tmp_path, server, prompts=prompts)
        bench.ideate()
        bench.grow().ideate()
        bench.reflect("1.1")
        bench.implement()
    assert not any(b"SECRET" in request.raw for request in server.requests)
    seen = []
    for request in server.requests:
        seen.append({name for name, text in prompts.items() if text in request.text})
    assert seen == [
        {"coordinator", "first_ideation", "ideation", "decisions"},
        {"coordinator", "ideation", "decisions"},
        {"coordinator", "decisions"},
        {"executor", "executor_workflow"},
    ]


def test_the_ablations_leave_insights_and_directions_out_of_the_prompts(tmp_path):
    with ModelServer(by_role) as server:
        settings = {
            "coordinator": {"insights": False, "max_depth": 1},
            "skills": {"enabled": False},
        }
        bench = Bench(tmp_path, server, **settings).grow()
        bench.ideate()
        bench.implement()
    for request in server.requests:
        assert "insight" not in request.text.lower()
        assert "load_skill" not in request.tools
    assert "This tree is flat" in server.requests[0].text
    assert "A report" in server.requests[0].text


def test_the_executors_brief_has_all_that_the_task_demands(tmp_path):
    demands = {
        "editable": "src/**",
        "artifacts": "net.pt",
        "required_outputs": "out.csv",
        "sample_output": "like.csv",
    }
    task = TASK | demands | {"setup": "make deps", "guards": {"ms": {"min": 0, "max": 20}}}
    with ModelServer(by_role) as server:
        stages = {"smoke": {"timeout": 60, "params": {"steps": 5}}}
        settings = {"budget": {"stages": stages}, "coordinator": {"merge_threshold": 5}}
        Bench(tmp_path, server, task, **settings).grow().implement()
    for fact in [
        "smoke run of at most 60 s, ARBOR_STEPS=5",
        "at least 5%",
        *demands.values(),
        "make deps",
        "`ms` at least 0 and at most 20",
        "sh eval.sh dev",
        "voids the experiment: eval.sh",
        "model.py",
        "Add the weather",
        "Features matter",
        "INSIGHT features",
        "INSIGHT overall",
        "Days leak",
        "dev score: 60",
    ]:
        assert fact in server.requests[0].text


def work(tmp_path, *calls, files=None):
    with ModelServer(in_turn(Reply(calls=list(calls)), FINISH)) as server:
        bench = Bench(tmp_path, server).grow()
        for name, content in (files or {}).items():
            (bench.repo / name).write_bytes(content)
        assert bench.implement() == "It works."
    return bench, server.requests[1].results


def test_the_executor_edits_runs_and_evaluates(tmp_path):
    bench, results = work(
        tmp_path,
        ("edit", {"path": "model.py", "old": "1", "new": "2"}),
        ("write", {"path": "new/é.txt", "content": "ü\n"}),
        ("bash", {"command": "cat model.py new/*; exit 3", "timeout": 7200}),
        ("diff", {}),
        ("evaluate", ""),
    )
    assert results[2:] == ["RATE = 2\nü\n[exit code 3]", "+edit", "score: 62"]
    assert bench.timeout == 7200


def test_an_edit_keeps_line_ends_and_foreign_bytes(tmp_path):
    edit = ("edit", {"path": "a", "old": "one\ntwo", "new": "1\n2"})
    bench, _ = work(tmp_path, edit, files={"a": b"\xef\xbb\xbfone\r\ntwo\r\n\xe9\r\n"})
    assert (bench.repo / "a").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n\xe9\r\n"


def test_a_file_tool_that_cannot_do_its_job_says_why(tmp_path):
    faults = {
        "stands 2 times": ("edit", {"path": "model.py", "old": " ", "new": ""}),
        "stands 0 times": ("edit", {"path": "model.py", "old": "zzz", "new": ""}),
        "there is no file": ("read", {"path": "nothing"}),
        "binary file": ("read", {"path": "blob"}),
        "is not a file": ("write", {"path": ".", "content": ""}),
        "File exists": ("write", {"path": "model.py/below", "content": ""}),
        "off limits": ("write", {"path": "SECRET.csv", "content": ""}),
    }
    bench, results = work(tmp_path, *faults.values(), files={"blob": b"\0"})
    assert all(words in result for words, result in zip(faults, results, strict=True))
    assert (bench.repo / "model.py").read_text() == "RATE = 1\n"


def test_a_long_file_is_read_in_pages_that_join_up(tmp_path):
    lines = [f"{number:099}" for number in range(200)]
    reads = [("read", {"path": "a"}), ("read", {"path": "a", "from_line": 161})]
    _, (first, second) = work(tmp_path, *reads, files={"a": "\n".join(lines).encode()})
    assert first.endswith("from_line=161]")
    assert first.split("\n")[:-1] + second.split("\n") == lines


def test_a_large_repository_is_listed_by_its_folders():
    paths = [
        "README.md",
        "data/",
        *(f"src/part{part}/{file}.py" for part in range(2) for file in range(500)),
    ]
    assert outline(paths) == [
        "README.md",
        "data/",
        "src/part0/ (500 files)",
        "src/part1/ (500 files)",
    ]


def test_finish_is_refused_twice_while_the_node_would_be_void(tmp_path):
    with ModelServer(in_turn(FINISH)) as server:
        bench = Bench(tmp_path, server).grow()
        bench.void = ["eval.sh is protected"]
        assert bench.implement() == "It works."
    first, second = server.requests[-1].results
    assert "eval.sh is protected" in first
    assert "eval.sh is protected" in second


def test_an_executor_out_of_turns_reports_that_and_can_be_continued(tmp_path):
    with ModelServer(in_turn(*[Reply("Half way", [("diff", {})])] * 2, FINISH)) as server:
        bench = Bench(tmp_path, server, executor={"max_turns": 2}).grow()
        with pytest.raises(CutShort, match="used all its 2 turns") as stop:
            bench.implement()
        assert "used all its 2 turns" in stop.value.report
        assert "Half way" in stop.value.report
        assert bench.implement(attempt=2) == "It works."
    assert len(server.requests[2].results) == 2
    assert "Attempt 2" in server.requests[2].last


def test_the_end_of_the_budget_ends_an_executor_with_a_report_and_stops_a_strategist(tmp_path):
    class Spent(Unmetered):
        def hold(self, tokens, cost):
            raise OverBudget("the study's cost budget is used up")

    with ModelServer(by_role) as server:
        bench = Bench(tmp_path, server).grow()
        bench.context = replace(bench.context, meter=Spent())
        assert "cost budget is used up" in bench.implement()
        for episode in (bench.ideate, lambda: bench.reflect("1.1")):
            with pytest.raises(OverBudget):
                episode()
    assert not server.requests


def test_an_executor_that_only_talks_is_cut_short(tmp_path):
    with ModelServer(in_turn("I am done.")) as server:
        bench = Bench(tmp_path, server).grow()
        with pytest.raises(CutShort, match="unusable replies") as stop:
            bench.implement()
    assert "I am done." in stop.value.report


def test_an_interrupted_executor_goes_on_and_a_finished_one_is_not_paid_again(tmp_path):
    with ModelServer(in_turn(call("evaluate"), error(401, "gone"), FINISH)) as server:
        bench = Bench(tmp_path, server).grow()
        with pytest.raises(ArborError, match="gone"):
            bench.implement()
        assert [bench.implement(), bench.implement()] == ["It works."] * 2
    assert len(server.requests) == 3
    assert server.requests[2].results == ["score: 62"]
    assert "interrupted" in server.requests[2].last


def test_an_executor_is_called_back_for_conflicts_in_the_same_conversation(tmp_path):
    with ModelServer(in_turn(FINISH, call("finish", report="Resolved."))) as server:
        bench = Bench(tmp_path, server).grow()
        bench.implement()
        assert bench.implement(conflicts=["model.py"], resolving=True) == "Resolved."
    assert server.requests[1].results == ["Accepted."]
    assert "conflict markers in: model.py" in server.requests[1].last


def test_a_command_gets_the_brief_and_the_hypothesis_as_text_and_prints_the_report(tmp_path):
    command = 'cat > brief; printf "%s %s" "$ARBOR_NODE" "$ARBOR_HYPOTHESIS"'
    bench = Bench(tmp_path, executor={"kind": "command", "command": command}).grow()
    assert bench.implement(bench.add("1", "Try $(false) 'this'")) == "1.4 Try $(false) 'this'"
    brief = (bench.repo / "brief").read_text()
    assert "Try $(false) 'this'" in brief
    assert "INSIGHT features" in brief
    assert "sh eval.sh dev" in brief
    assert not any(word in brief for word in ("`finish`", "`evaluate`", "load_skill", "SECRET"))


def test_a_command_that_fails_or_is_missing_says_so(tmp_path):
    bench = Bench(tmp_path, executor={"kind": "command", "command": "seq 100; exit 4"}).grow()
    with pytest.raises(ExecutorFailed, match=r"(?s)code 4.*\n100$"):
        bench.implement()
    with pytest.raises(UsageError, match=r"executor\.command="):
        check(Config(executor={"kind": "command"}), tmp_path)


def test_the_companion_reads_only_remembers_and_is_not_heard_by_the_strategist(tmp_path):
    script = in_turn(call("node_diff", node="1.1"), "The hour helped.", "Yes.", ONE_IDEA)
    with ModelServer(script) as server:
        bench = Bench(tmp_path, server).grow()
        companion = Companion(bench.config, bench.repo)
        answers = [
            asyncio.run(companion.ask(text, bench.context, Archive(bench)))
            for text in ("Why, pray?", "Sure?")
        ]
        bench.ideate()
    assert answers == ["The hour helped.", "Yes."]
    second = server.requests[2]
    assert "Why, pray?" in second.text
    assert second.text.count("INSIGHT overall") == 1
    assert "SECRET" not in second.text
    assert not {"bash", "write", "edit", "plan"} & set(second.tools)
    assert "pray" not in server.requests[3].text


def bytes_of_one_experiment(folder, nodes, per_direction):
    """Return the bytes sent in all, and those outside a prefix that an earlier request had.

    Each experiment pays for a whole ideation.
    """

    def text(label, size):
        return f"{label} {'some words ' * 60}"[:size]

    def script(request):
        if "reflect" in request.tools:
            return insights(id, direction, ROOT, text=text(id, 600))
        steps = [
            call("write", path="a", content="1"),
            call("evaluate"),
            call("finish", report=text(id, 600)),
        ]
        return ONE_IDEA if "plan" in request.tools else steps[len(request.results)]

    folder.mkdir()
    with ModelServer(script) as server:
        bench = Bench(folder, server)
        for count in range(nodes):
            if count % per_direction == 0:
                direction = bench.add(ROOT, text(count, 250), is_direction=True)
            id = bench.add(direction, text(count, 250))
            is_measured = count >= nodes - 2
            if is_measured:
                bench.ideate()
                bench.implement(id)
            bench.score(id, 51 + count, merge=count % 3 == 0, report=text(id, 600))
            if is_measured:
                bench.reflect(id)
            fold.apply(
                bench.tree,
                ev.Reflected(node=id, insights=dict.fromkeys([id, direction, ROOT], text(id, 600))),
            )
            if count % 10 == 1:
                fold.apply(bench.tree, ev.Pruned(node=id, lesson=text(id, 250)))
    sent = [
        json.dumps([request.body["tools"], request.body["messages"]]) for request in server.requests
    ]
    reused = [
        max(len(os.path.commonprefix([sent[at], old])) for old in sent[:at])  # noqa: RUF071
        for at in range(5, 10)
    ]
    total = sum(len(request) for request in sent[5:])
    return total, total - sum(reused)


@pytest.mark.parametrize("per_direction", [1, 5, 500])
def test_an_experiment_costs_few_prompt_bytes_however_large_the_tree(tmp_path, per_direction):
    small, large = (
        bytes_of_one_experiment(tmp_path / str(nodes), nodes, per_direction) for nodes in (50, 500)
    )
    assert large[0] < 75_000
    assert large[1] < 25_000
    assert large[0] < 1.1 * small[0]
