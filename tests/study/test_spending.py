"""The default limit in dollars, what the user is told to expect, and spending without progress."""

import json
import re
from functools import partial

import pytest

from arbor.config import Config, Invocation
from arbor.config.loading.compose import compose
from arbor.errors import UsageError
from arbor.measure.forecast import Forecast
from arbor.study import plans
from arbor.study.lifecycle.resuming import settings_for_agent, stored_settings
from arbor.tree import Measurement, events as ev
from arbor.views.data.terms import describe_limits
from tests.support.model_server import KEY, ModelServer, Reply, call, error
from tests.support.projects import Project, outcomes
from tests.support.researcher import BY_MODEL, ideas, researcher

PRICED = {"model": "openai/m", "api_key": KEY, "input_price": 1, "output_price": 10}


def notes(project):
    return "\n".join(event.text for event in project.events() if isinstance(event, ev.Noted))


@pytest.mark.parametrize(
    ("in_file", "typed", "limit"),
    [
        ("", [], 50),
        ("", ["profile=smoke"], 10),
        ("", ["task=browsecomp", "profile=lite"], 250),
        ("", ["task=browsecomp", "profile=standard"], 1000),
        ("", ["profile=smoke", "budget.cost=Unlimited"], None),
        ("budget: {cost: 5}", ["profile=full"], 5),
    ],
)
def test_a_profile_or_task_sets_the_default_limit_and_never_lifts_the_users(
    tmp_path, in_file, typed, limit
):
    (tmp_path / "arbor.yaml").write_text(in_file)
    assert compose(Invocation(cwd=tmp_path, overrides=typed)).config.budget.max_dollars == limit


def test_a_study_says_what_to_expect_stops_at_the_default_limit_and_goes_on_without(tmp_path):
    plan = researcher(ideas("echo 5 > src/a.txt"))

    def dear(request):
        reply = plan(request)
        return (
            Reply(calls=reply.calls, tokens=(50_000_000, 1)) if "plan" in request.tools else reply
        )

    project = Project(tmp_path, **BY_MODEL)
    with ModelServer(dear) as server:
        tree = project.run(llm=server.llm(input_price=1, output_price=1))
        assert (tree.stopped.reason, tree.cycles, len(server.requests)) == ("cost", 0, 1)
        assert "$50.00" in tree.stopped.detail and "budget.cost" in tree.stopped.detail
        assert "(now src/base.txt)" in notes(project)
        assert notes(project).count("Editable:") == 1
        assert "Cost: $4.20 to $21.00 for 20 experiments." in notes(project)

        with pytest.raises(UsageError, match="only raise a budget"):
            settings_for_agent(tree, ["budget.cost=40"])
        assert settings_for_agent(tree, ["budget.cost=60"]).config.budget.max_dollars == 60
        assert outcomes(project.resume("budget.cost=unlimited")) == {"1": ("merged", 55)}


def test_a_study_that_began_before_there_was_a_default_limit_has_none(tmp_path):
    project = Project(tmp_path)
    project.run("true")
    journal = project.session().journal
    first_line, rest = journal.read_text().split("\n", 1)
    started = json.loads(first_line)
    del started["config"]["budget"]["default_cost"]
    journal.write_text(f"{json.dumps(started)}\n{rest}")

    tree = project.session().load()
    assert tree.config.budget.max_dollars is None
    assert stored_settings(tree).config.budget.max_dollars is None
    typed = Invocation(cwd=tmp_path, overrides=["budget.cost=7"])
    assert stored_settings(tree, typed).config.budget.max_dollars == 7


def test_plans_that_queue_nothing_stop_the_study_and_each_cause_is_noted(tmp_path, monkeypatch):
    def refuse(*_):
        raise UsageError("The journal refuses it.")

    monkeypatch.setattr(plans, "propose", refuse)
    project = Project(tmp_path, **BY_MODEL)
    with ModelServer(lambda request: call("plan", **ideas("true"))) as server:
        tree = project.run(llm=server.llm())
    assert (tree.stopped.reason, len(server.requests)) == ("error", 3)
    assert notes(project).count("An idea was not added: The journal refuses it.") == 3


def test_a_plan_whose_optional_fields_are_empty_is_carried_out(tmp_path):
    [idea] = ideas("echo 5 > src/a.txt")["ideas"]
    blanks = {"build_on": "", "start_from": " ", "combine": ["", " "], "children": []}
    plan = {"ideas": [idea | blanks], "run_first": [""], "stop": ""}
    with ModelServer(researcher(plan)) as server:
        tree = Project(tmp_path, **BY_MODEL).run(llm=server.llm())
    assert outcomes(tree) == {"1": ("merged", 55)}


@pytest.mark.parametrize(
    ("limit", "key"),
    [
        ({"executor": {"max_turns": 2}}, "executor.max_turns"),
        ({"executor": {"timeout": 0.01}}, "executor.timeout"),
        ({"budget": {"node": {"tokens": 100}}}, "budget.node.tokens"),
    ],
)
def test_three_executors_that_reach_a_limit_with_no_edit_stop_the_study(tmp_path, limit, key):
    project = Project(tmp_path)
    executor = BY_MODEL["executor"] | limit.get("executor", {})
    with ModelServer(lambda request: call("read", path="src/base.txt")) as server:
        tree = project.run(*"abcd", llm=server.llm(), **limit | {"executor": executor})
    assert [node.status for node in tree.walk()] == ["failed"] * 3 + ["pending"]
    assert tree.stopped.reason == "error"
    assert "made no edit" in tree.stopped.detail and key in tree.stopped.detail


def test_inherited_code_is_no_edit_and_an_executor_may_choose_to_make_none(tmp_path):
    def builds_on(hypothesis):
        return {"ideas": [{"parent": "ROOT", "hypothesis": hypothesis, "build_on": "1"}]}

    plans = [ideas("echo -1 > src/a.txt"), ideas("echo 5 > src/b.txt"), builds_on("Loop on")]
    usual = researcher(*plans, ideas("true"))

    def script(request):
        is_looping = "finish" in request.tools and "Loop on" in request.text
        return call("diff") if is_looping else usual(request)

    with ModelServer(script) as server:
        executor = BY_MODEL["executor"] | {"max_turns": 3}
        tree = Project(tmp_path, **BY_MODEL).run(llm=server.llm(), executor=executor)
    assert [node.status for node in tree.walk()] == ["done", "merged", "failed", "done"]
    assert "made no edit" in tree.nodes["3"].reason
    assert tree.nodes["4"].reason == "it changes nothing on trunk"


def test_each_kind_of_retried_error_is_noted_once(tmp_path):
    texts = ["Busy, see req_1a", "Busy, see req_2b", f"Odd key {KEY}", "Busy, see req_3c"]
    faults = [error(503, text, headers={"retry-after": "0"}) for text in texts]
    usual = researcher(ideas("echo 5 > src/a.txt"))
    project = Project(tmp_path, **BY_MODEL)
    with ModelServer(lambda request: faults.pop(0) if faults else usual(request)) as server:
        assert outcomes(project.run(llm=server.llm())) == {"1": ("merged", 55)}
    assert [notes(project).count(words) for words in ("Busy", "Odd key", KEY)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("llm", "has_limit"),
    [({"model": "codex"}, False), (PRICED | {"executor_model": "codex"}, True)],
)
def test_a_subscription_is_shown_no_limit_in_dollars(llm, has_limit):
    assert ("$50.00" in describe_limits(Config(llm=llm))) == has_limit


def forecast(spared=(), **settings):
    run = partial(Measurement, key="k", node=None, tree="t", seed=0)
    runs = {
        "dev": [run(split="dev", seconds=60, metrics={"dollars": 1}, spared=dict(spared))],
        "test": [run(split="test", seconds=600, metrics={"dollars": 10})],
    }
    task = {"eval": {"dev": "a", "test": "b", "cost": settings.pop("metric", None)}}
    coordinator = {"max_cycles": 6, "parallel": 2}
    return Forecast(Config(task=task, coordinator=coordinator, **settings), runs)


def test_the_forecast_counts_the_stages_that_the_baseline_was_spared():
    def said(spared):
        return forecast(spared, llm=PRICED).duration()

    assert said({"train": 600}).split(" to ")[0] == said({}).split(" to ")[0]
    assert said({"train": 600}) != said({})
    assert "task.eval.timeout" not in said({"train": 600})
    assert "task.eval.timeout" in said({"train": 3590}) and "has only" in said({"train": 3590})
    assert "That leaves out train, " in said({"load": 1, "train": None})


def test_the_forecast_adds_the_models_calls_to_the_baselines_runs():
    # A call costs $0.03. Of the 6 experiments 2 reach the gate, and they run in 3 rounds.
    expected = forecast(llm=PRICED, metric="dollars", gate={"max_repeats": 2})
    assert expected.cost() == (
        "$27.80 to $107.00 for 6 experiments. The limit may end the study sooner."
    )
    assert expected.duration() == "30m 30s to 2h 6m."
    assert "10 to 50 model calls" in expected.basis()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"llm": {"model": "openai/mine"}}, "unknown, since Arbor has no price"),
        ({"llm": {"model": "codex"}}, "no price for your subscription."),
        ({"llm": {"model": "nobodys"}}, "unknown. The provider"),
        ({"llm": PRICED, "executor": {"kind": "command"}}, "without executor=command"),
        ({"llm": PRICED, "budget": {"cost": 1}}, "likely to end the study sooner"),
        ({"strategist": {"kind": "search"}}, "nothing"),
    ],
)
def test_the_forecast_says_what_it_cannot_know_and_when_the_limit_is_too_low(settings, words):
    assert words in forecast(**settings).cost()


def test_the_contract_shows_what_the_user_decides_on_even_unattended(tmp_path):
    project = Project(tmp_path, gate={"kind": "noise"}, ideas=["true"])
    code, output = project.arbor("start", "--yes", "coordinator.max_cycles=0")
    screen = output.partition("Research Contract")[2].partition("The settings are saved in")[0]
    labels = re.findall(r"(?m)^  (\w+)", screen)
    assert {"Editable", "Gate", "Budget", "Cost", "Duration"} <= set(labels), (code, output)
    words = " ".join(screen.split())
    assert "src/base.txt" in words and "$50.00" in words and "These estimates" in words


def test_a_subscription_is_told_of_the_limit_in_tokens_only_until_it_is_set():
    llm = {"model": "claude_code/sonnet"}
    assert "budget.tokens" in describe_limits(Config(llm=llm))
    assert "budget.tokens" not in describe_limits(Config(llm=llm, budget={"tokens": 1000}))
