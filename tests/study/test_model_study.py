"""Whole studies through real litellm, against a scripted model."""

import json
import re
import signal
import socket
import subprocess
import time

import pytest

from arbor.errors import UsageError
from tests.support.model_server import KEY, ModelServer, Reply, call, error
from tests.support.projects import EVAL, Project, also_real, outcomes, summary, wait_until
from tests.support.researcher import BY_MODEL, ideas, reflect, researcher

MARKER = "MARKER-OF-HELD-OUT-DATA"


@also_real
def test_a_model_grows_the_tree_and_never_sees_what_is_held_out(tmp_path):
    on_test = 'cat held_out.csv && echo "score: $(( 7700 + $(cat src/base.txt) )).25"'
    script = f"[ $1 = test ] && {on_test} && exit\n{EVAL}"
    project = Project(tmp_path, {"eval.sh": script}, {"held_out.csv": MARKER + "\n"}, **BY_MODEL)
    project.configure(
        task={"hidden": ["held_out.csv"], "eval": {"test": "sh eval.sh test --held-out-flag"}}
    )
    directions = [
        {
            "parent": "ROOT",
            "hypothesis": "Raise the base",
            "children": ["Run `cat held_out.csv; echo 10 > src/base.txt`"],
        },
        {
            "parent": "ROOT",
            "hypothesis": "Fit the dev set",
            "children": ["Run `echo 30 > src/fit.dev`"],
        },
    ]
    again = {"parent": "2", "hypothesis": "Run `echo 40 > src/fit.dev`"}
    child = {"parent": "1", "hypothesis": "Run `echo 20 > src/base.txt`"}
    prune = [{"node": "2", "lesson": "Fitting dev does not transfer."}]
    plans = [{"ideas": directions}, {"ideas": [child], "prune": prune}, {"ideas": [again]}]
    with ModelServer(researcher(*plans)) as server:
        tree = project.run(llm=server.llm())
        first_study = len(server.requests)
        project.run(name="later")

    assert outcomes(tree) == {
        "1": ("pending", None),
        "1.1": ("merged", 60),
        "1.2": ("merged", 70),
        "2": ("pruned", None),
        "2.1": ("done", 90),
    }
    assert (tree.stopped.reason, summary(tree)["best"]["test"]) == ("exhausted", 7720.25)
    # The executor's run on dev was reused.
    assert [run.split for run in tree.nodes["1.1"].measurements] == ["dev", "test"]
    ideations = [request for request in server.requests[:first_study] if "plan" in request.tools]
    assert "Insight of 1.1 after 1.1." in ideations[1].text
    assert "Fitting dev does not transfer." in ideations[2].text
    assert "is pruned" in ideations[3].last
    brief = next(request.text for request in server.requests if "(node 1.2)" in request.text)
    assert "Insight of 1.1 after 1.1." in brief
    assert "Insight of ROOT after 2.1." in brief
    assert "Insight of ROOT after 1.2." in server.requests[first_study].text
    assert "Fitting dev does not transfer." in server.requests[first_study].text

    objects = subprocess.check_output(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=tmp_path
    )
    caches = [
        path
        for folder in (".dvc", ".arbor/sessions/x/work")
        for path in (tmp_path / folder).rglob("*")
    ]
    texts = [request.raw for request in server.requests] + [
        path.read_bytes() for path in caches if path.is_file()
    ]
    for text in [objects, *texts]:
        assert not re.search(rb"77\d0\.25|held-out-flag|" + MARKER.encode(), text)
    assert any(MARKER in log.read_text() for log in project.session().path.glob("evals/*/eval.log"))
    stored = [path.read_bytes() for path in project.session().path.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in text for text in [objects, *stored])


def test_an_executor_out_of_turns_is_measured_and_can_be_continued(tmp_path):
    project = Project(tmp_path, **BY_MODEL)

    def script(request):
        if "finish" not in request.tools:
            return researcher()(request)
        if "# Attempt 2" in request.text:
            return Reply(
                calls=[
                    ("bash", {"command": "echo 9 > src/b.txt"}),
                    ("finish", {"report": "Now done."}),
                ]
            )
        return call("bash", command="echo -1 > src/a.txt")

    with ModelServer(script) as server:
        tree = project.run("Add two files", llm=server.llm(), executor={"max_turns": 2})
        assert outcomes(tree) == {"1": ("done", 49)}
        assert "turns" in tree.nodes["1"].report
        assert project.arbor("retry", "1", "--later")[0] == 0
        assert outcomes(project.resume()) == {"1": ("merged", 58)}


@pytest.mark.parametrize("limit", [{"tokens": 15_000}, {"cost": 0.05}])
def test_the_budget_is_never_passed_and_what_was_paid_for_is_kept(tmp_path, limit):
    def script(request):
        if "plan" in request.tools:
            return call("plan", **ideas("true"))
        return (
            reflect(request)
            if "reflect" in request.tools
            else call("bash", command="echo 5 > src/a.txt")
        )

    with ModelServer(script) as server:
        tree = Project(tmp_path, **BY_MODEL).run(
            llm=server.llm(input_price=3, output_price=15), budget=limit
        )
    [(name, most)] = limit.items()
    assert tree.stopped.reason == name
    assert most / 2 < getattr(tree.usage, name) <= most
    # It has won, and waits for the user, since nothing is left to pay its reviewer.
    assert outcomes(tree) == {"1": ("done", 55)} and tree.held == [tree.nodes["1"]]
    assert tree.usage_by_role["executor"] == tree.nodes["1"].usage


def test_a_nodes_own_budget_ends_that_node_and_not_the_study(tmp_path):
    with ModelServer(
        lambda request: call("bash", command="echo 1 > src/$ARBOR_NODE.txt")
    ) as server:
        project = Project(tmp_path, executor=BY_MODEL["executor"], llm=server.llm())
        tree = project.run("One", "Two", budget={"node": {"tokens": 8000}})
    assert [(node.status, 0 < node.usage.tokens <= 8000) for node in tree.walk()] == [
        ("merged", True)
    ] * 2


def test_a_dollar_cap_on_a_model_with_no_price_is_refused(tmp_path):
    with ModelServer(researcher()) as server, pytest.raises(UsageError, match="no known price"):
        Project(tmp_path, **BY_MODEL).run(llm=server.llm(), budget={"cost": 5})
    assert not server.requests


def test_a_wrong_key_or_a_dead_endpoint_stops_the_study_and_it_resumes(tmp_path):
    project = Project(tmp_path, **BY_MODEL)
    with (
        socket.socket() as closed,
        ModelServer(lambda request: error(401, "That key is wrong.")) as server,
    ):
        closed.bind(("127.0.0.1", 0))
        project.configure(llm=server.llm(max_retries=0))
        code, output = project.arbor("run", "--run-name", "x")
        assert (code, "That key is wrong." in output, "--resume" in output) == (1, True, True)
        tree = project.resume(f"llm.base_url=http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert (tree.stopped.reason, "onnect" in tree.stopped.detail) == ("error", True)
        server.script = researcher(ideas("echo 5 > src/a.txt"))
        assert outcomes(project.resume(f"llm.base_url={server.url}/v1")) == {"1": ("merged", 55)}


def test_a_model_that_only_talks_ends_the_study_in_order(tmp_path):
    with ModelServer(lambda request: "I would rather not.") as server:
        tree = Project(tmp_path, **BY_MODEL).run(llm=server.llm())
    assert (tree.stopped.reason, "no usable plan" in tree.stopped.detail) == ("error", True)


def test_ctrl_c_in_a_rate_limit_wait_exits_and_the_executor_goes_on_from_its_transcript(tmp_path):
    def limited(request):
        if request.results:
            return error(429, "Slow down.", headers={"retry-after": "200"})
        return call("bash", command="echo 5 > src/a.txt; echo first step done")

    with ModelServer(limited) as server:
        project = Project(
            tmp_path, executor=BY_MODEL["executor"], llm=server.llm(), ideas=["Add a file"]
        )
        with project.fork("run", "--run-name", "x") as command:
            wait_until(lambda: len(server.requests) == 2)
            command.send_signal(signal.SIGINT)
            interrupted_at = time.monotonic()
            code, _ = command.wait()
        assert time.monotonic() - interrupted_at < 60
        assert (code, project.session().load().stopped.reason) == (130, "interrupted")
        spent = project.session().load().usage.tokens
        server.script = lambda request: call("finish", report="Done.")
        tree = project.resume()
    assert outcomes(tree) == {"1": ("merged", 55)}
    assert "first step done" in server.requests[-1].text
    assert (tree.cycles, tree.usage.tokens > spent > 0) == (1, True)


def test_after_misses_the_model_is_warned_then_made_to_change_direction(tmp_path):
    def script(request):
        if "plan" not in request.tools:
            return reflect(request)
        if "[1]" in request.text and not request.results:
            return call("plan", ideas=[{"parent": "1", "hypothesis": loser}])
        return call(
            "plan", ideas=[{"parent": "ROOT", "hypothesis": "A direction", "children": [loser]}]
        )

    loser = "echo -1 > src/a.txt"
    rules = {"warn_after": 1, "force_after": 2, "stop_after": 3}
    with ModelServer(script) as server:
        tree = Project(tmp_path, strategist={"kind": "llm"}).run(
            llm=server.llm(), convergence=rules
        )
    assert ([node.id for node in tree.finished], tree.stopped.reason) == (
        ["1.1", "1.2", "2.1"],
        "converged",
    )
    assert any("merged nothing" in request.text for request in server.requests)


def test_the_scout_never_holds_up_the_study_and_a_failure_means_unknown(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scout = {"enabled": True, "arxiv_url": f"http://127.0.0.1:{closed.getsockname()[1]}/"}
        project = Project(tmp_path)
        tree = project.run("sleep 1; echo 5 > src/a.txt", scout=scout)
    assert (tree.trunk.id, tree.trunk.sources or []) == ("1", [])
    events = [
        json.loads(line)["type"] for line in project.session().journal.read_text().splitlines()
    ]
    assert "scouted" in events


def test_an_idea_can_start_from_any_nodes_code_and_is_shown_no_per_example_scores(tmp_path):
    details = '{"per_example": {"q77": 1}, "groups": {"q77": "a"}}'
    project = Project(tmp_path, {"eval.sh": f"echo '{details}'\n{EVAL}"}, **BY_MODEL)
    sibling = {"parent": "ROOT", "hypothesis": "Run `echo 5 > src/b.txt`"}
    plans = [
        ideas("echo -1 > src/a.txt"),
        *({"ideas": [sibling | {"build_on": id}]} for id in ("ROOT", "1")),
    ]
    with ModelServer(researcher(*plans)) as server:
        tree = project.run(llm=server.llm())
    assert outcomes(tree) == {"1": ("done", 49), "2": ("merged", 54)}
    told = "".join(request.text for request in server.requests)
    assert "names a node that has run" in told and "unmerged work of [1]" in told
    assert (
        "now in trunk through 2" in told
        and "Best of those not merged" not in server.requests[-1].text
    )
    assert '"per_example": {...}' in told and "q77" not in told


def test_an_executor_sees_how_its_examples_moved_and_another_nodes_edits(tmp_path):
    as_json = '{"score": %s, "per_example": {"a": %s, "b": %s}}'
    report = f"x=$(cat src/base.txt); printf '{as_json}\\n' $x $x $x"
    project = Project(tmp_path, {"eval.sh": report}, executor=BY_MODEL["executor"])
    steps = [
        call("diff", node="1"),
        call("write", path="src/base.txt", content="-7"),
        call("evaluate"),
    ]
    with ModelServer(
        lambda request: [*steps, call("finish", report="Done.")][len(request.results)]
    ) as server:
        project.run("One", "Two", llm=server.llm())
    earlier, _, evaluated = server.requests[-1].results
    assert "+-7" in earlier and "2 of 2 examples got worse" in evaluated


def test_a_refused_executor_costs_its_node_and_the_study_goes_on(tmp_path):
    script = researcher(ideas("echo FORBIDDEN", "echo 5 > src/a.txt"))

    def filtered(request):
        is_refused = (
            "finish" in request.tools
            and "`echo FORBIDDEN`" in request.text.partition("# Your hypothesis")[2]
        )
        return (
            error(400, "Output blocked by content filtering policy")
            if is_refused
            else script(request)
        )

    with ModelServer(filtered) as server:
        tree = Project(tmp_path, **BY_MODEL).run(llm=server.llm("anthropic"))
    assert outcomes(tree) == {"1": ("failed", None), "2": ("merged", 55)}
    assert "refused to answer: Output blocked" in tree.nodes["1"].reason


def test_the_report_says_that_a_fallback_took_over(tmp_path):
    script = researcher(ideas("echo 5 > src/a.txt"))
    project = Project(tmp_path, **BY_MODEL)
    with ModelServer(
        lambda it: script(it) if it.body["model"] == "spare" else error(503, "Down")
    ) as server:
        tree = project.run(llm=server.llm(fallback_models=["openai/spare"], max_retries=0))
    assert outcomes(tree) == {"1": ("merged", 55)}
    assert project.arbor("report")[0] == 0
    assert (
        "fallback model openai/spare took over"
        in (project.session().path / "REPORT.md").read_text()
    )


@pytest.mark.parametrize(
    ("price", "spent", "status"),
    [("1", 4, "merged"), ("$(($(cat src/*.txt | wc -l) * 4 - 3))", 7, "done")],
)
def test_what_evaluations_cost_counts_against_the_budget(tmp_path, price, spent, status):
    project = Project(
        tmp_path, {"eval.sh": f"echo dollars: {price}\n{EVAL}"}, task={"eval": {"cost": "dollars"}}
    )
    tree = project.run("echo 5 > src/a.txt", "echo 5 > src/b.txt", budget={"cost": 6})
    assert (tree.stopped.reason, tree.cycles, tree.nodes["1"].status) == ("cost", 1, status)
    assert (
        tree.usage.cost
        == sum(run.metrics["dollars"] for run in tree.measurements.values())
        == spent
    )
    with pytest.raises(UsageError, match="doesn't report"):
        project.run(name="y", task={"eval": {"cost": "dolars"}})
