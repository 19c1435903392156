"""The model-free search, driven over a real tree, and the params file that it writes."""

import asyncio
import json
from statistics import fmean
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, settings, strategies as st
from ruamel.yaml import YAML

from arbor.agents.executors.params import ParamsExecutor
from arbor.agents.executors.params_file import ParamsFile, check_space, is_same_value
from arbor.agents.roles import Assignment, ExecutorFailed, Outlook
from arbor.agents.strategists.search import SearchStrategist
from arbor.agents.strategists.search_insights import summarize_effects
from arbor.config import Task
from arbor.config.schema.config import Config
from arbor.errors import UsageError
from arbor.tree import events as ev, fold
from arbor.tree.agent_view import AgentView
from arbor.tree.records import ROOT, Code, Verdict
from arbor.tree.tree import Tree

CODE = Code(commit="c", tree="t")
TEN = list(range(10))


class Bench:
    """A study without git. `score` gives params their dev score, and `holds` plays the gate."""

    def __init__(
        self, folder, space, score, holds=lambda choices: True, direction="maximize", **sections
    ):
        self.config = Config.model_validate(
            {"task": {"space": space, "metric": {"direction": direction}}, **sections}
        )
        self.score = score
        self.holds = holds
        self.folder = folder
        self.set_trunk(
            {key: options[0] for group in space.values() for key, options in group.items()}
        )
        stored = self.config.without_secrets()
        self.tree = Tree(
            ev.Started(
                id="i", run="r", repo="", base="", trunk="", code=CODE, sealed=True, config=stored
            )
        )
        fold.apply(self.tree, ev.Baselined(commit="c", dev=score(self.params), direction=direction))
        self.view = AgentView(self.tree)
        self.context = SimpleNamespace(view=self.view)

    def set_trunk(self, params):
        self.params = params
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params))

    async def trunk(self):
        return SimpleNamespace(resolve=self.folder.joinpath)

    def propose(self, advice=""):
        # A new strategist for each call, as after a resume.
        plan = asyncio.run(
            SearchStrategist(self.config).ideate(self.context, self, Outlook(1000, "", advice))
        )
        return self.add(plan.ideas[0], plan.ideas[0].parent) if plan.ideas else None

    def add(self, idea, parent):
        assert not self.view[parent].lesson
        id = self.tree.next_id(self.tree.nodes[parent])
        fields = {
            "hypothesis": idea.hypothesis,
            "choices": idea.choices,
            "is_direction": bool(idea.children),
        }
        fold.apply(self.tree, ev.Proposed(node=id, parent=parent, **fields))
        return self.add(idea.children[0], id) if idea.children else id

    def finish(self, id):
        params = self.params | self.view[id].choices
        base = self.tree.trunk.commit
        fold.apply(self.tree, ev.Began(node=id, base=base))
        dev = self.score(params)
        fold.apply(
            self.tree,
            ev.Recorded(
                node=id, code=CODE, base=base, commit=id, branch=id, experiment=id, dev=dev
            ),
        )
        if (self.view[id].gain or 0) > 0 and self.holds(self.view[id].choices):
            fold.apply(self.tree, ev.Judged(node=id, verdict=Verdict(merge=True, reason="")))
            fold.apply(self.tree, ev.Merged(node=id))
            self.set_trunk(params)
        else:
            status, reason = ("failed", "it crashed") if dev is None else ("done", "not merged")
            fold.apply(
                self.tree, ev.Closed(node=id, status=status, reason=reason, public_reason=reason)
            )
        reflection = asyncio.run(SearchStrategist(self.config).reflect(self.context, self, id))
        fold.apply(self.tree, ev.Reflected(node=id, insights=reflection.insights))
        for pruned, lesson in reflection.prune.items():
            fold.apply(self.tree, ev.Pruned(node=pruned, lesson=lesson))

    def run(self, experiments=100):
        while self.tree.cycles < experiments:
            id = self.propose()
            if not id:
                break
            self.finish(id)
        return [self.view[id].choices for id in self.view.finished]


def total(params):
    return sum(params.values())


def test_every_choice_but_the_baselines_is_tried_once_and_then_nothing_is_left(tmp_path):
    bench = Bench(
        tmp_path, {"first": {"a": [0, 1, 2]}, "second": {"b": [0, 1], "c": [0, 1]}}, total
    )
    tried = sorted(tuple(choices.values()) for choices in bench.run())
    assert tried == [(0, 1), (1,), (1, 0), (1, 1), (2,)]
    assert bench.params == {"a": 2, "b": 1, "c": 1}
    assert (bench.view[ROOT].children, bench.view.pruned) == (["1", "2"], [])  # each has a winner


def test_a_group_without_a_winner_is_pruned_when_no_choice_is_left(tmp_path):
    bench = Bench(tmp_path, {"first": {"a": [0, 1]}}, lambda params: -total(params))
    bench.run()
    assert bench.view["1"].lesson.startswith("No choice is left")


def test_waiting_nodes_are_not_proposed_again_and_spread_over_groups(tmp_path):
    bench = Bench(tmp_path, {"first": {"a": [0, 1, 2]}, "second": {"b": [0, 1]}}, total)
    assert [bench.propose() for _ in range(4)] == ["1.1", "2.1", "1.2", None]
    assert bench.view["1.1"].choices != bench.view["1.2"].choices


def test_an_insight_gives_a_gain_its_sign_and_names_a_further_objective():
    task = Task(metric={"name": "loss", "direction": "minimize"}, objectives={"ms": "minimize"})
    node = SimpleNamespace(
        choices={"a": 2}, trunk_dev=5, dev=3, gain=2, metrics={"ms": 30}, is_kept=True
    )
    assert summarize_effects([node], task).endswith("Merged or carried: a=2 (+2, with ms at 30).")


def test_insights_state_measured_effects_up_to_the_root(tmp_path):
    space = {
        "good": {"a": [0, 2]},
        "leak": {"b": [0, 5]},
        "bad": {"c": [0, -1]},
        "broken": {"d": [0, 9]},
    }
    bench = Bench(
        tmp_path,
        space,
        lambda p: None if p["d"] else total(p),
        holds=lambda choices: "b" not in choices,
    )
    bench.run()
    assert bench.view["1.1"].insight == "a=2 took dev score from 0 to 2, and merged."
    assert bench.view["4.1"].insight == "d=9 gave no score: it crashed"
    assert "b=5 (+5)" in bench.view["2"].insight
    assert "a=2" not in bench.view["2"].insight
    assert bench.view[ROOT].insight == (
        "3 of 4 finished experiments got a score. In brackets is the gain in dev score. "
        "Merged or carried: a=2 (+2). Won on dev but did not merge: b=5 (+5). No gain: c=-1 (-1)."
    )


def test_a_useless_group_is_pruned_but_the_last_open_one_is_searched_to_its_end(tmp_path):
    bench = Bench(
        tmp_path, {"first": {"a": TEN}, "second": {"b": TEN}}, lambda params: -total(params)
    )
    tried = bench.run()
    assert [sum(key in choices for choices in tried) for key in "ab"] == [3, 9]
    assert bench.view["1"].lesson.startswith("No choice beat trunk on dev")


def test_a_direction_that_a_person_pruned_gets_no_more_nodes(tmp_path):
    bench = Bench(tmp_path, {"first": {"a": TEN}}, total)
    bench.run(1)
    fold.apply(bench.tree, ev.Pruned(node="1", lesson="not this"))
    assert bench.propose() is None


def test_depth_one_keeps_the_tree_flat(tmp_path):
    bench = Bench(
        tmp_path,
        {"first": {"a": [0, 1, 2]}, "second": {"b": [0, 1]}},
        total,
        coordinator={"max_depth": 1},
    )
    bench.run()
    assert list(bench.view) == [ROOT, "1", "2", "3"]
    assert bench.params == {"a": 2, "b": 1}


@pytest.mark.parametrize("insights", [True, False])
def test_scores_steer_the_search_only_with_insights(tmp_path, insights):
    space = {"first": {"a": TEN, "b": TEN}, "second": {"c": TEN}}
    sections = {"coordinator": {"insights": insights}}
    rising = Bench(tmp_path, space, total, **sections).run(14)
    falling = Bench(tmp_path, space, lambda params: -total(params), **sections)
    assert (falling.run(14) != rising) == insights
    assert bool(falling.view[ROOT].insight) == insights


def test_the_seed_decides_the_order(tmp_path):
    first, again, other = (
        Bench(tmp_path, {"g": {"a": TEN, "b": TEN}}, total, seed=s).run(8) for s in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(("direction", "sign"), [("maximize", -1), ("minimize", 1)])
def test_optuna_gets_closer_to_the_best_point_than_random_draws(tmp_path, direction, sign):
    def distance(params):
        return sum(abs(value - 7) for value in params.values())

    def late_distance(insights):
        space = {"g": dict.fromkeys("abc", TEN)}
        sections = {"direction": direction, "coordinator": {"insights": insights}}
        bench = Bench(tmp_path, space, lambda params: sign * distance(params), **sections)
        late_choices = bench.run(30)[15:]
        return fmean(distance(choices) for choices in late_choices)

    assert late_distance(insights=True) < 0.6 * late_distance(insights=False)


def test_advice_turns_the_search_to_another_group(tmp_path):
    def after_a_merge():
        bench = Bench(
            tmp_path, {"useless": {"a": TEN}, "useful": {"b": TEN}}, lambda params: params["b"]
        )
        bench.run(2)
        return bench

    assert after_a_merge().propose() == "2.2"
    assert after_a_merge().propose(advice="Change direction.") == "1.2"


def test_a_space_too_large_to_list_is_searched_with_short_insights(tmp_path):
    bench = Bench(tmp_path, {"g": {f"k{index}": TEN for index in range(30)}}, total)
    assert len({json.dumps(choices) for choices in bench.run(8)}) == 8
    assert len(bench.view[ROOT].insight.split()) < 200


def test_one_and_true_are_different_choices_but_one_and_one_point_zero_are_not(tmp_path):
    bench = Bench(tmp_path, {"g": {"a": [1, True, "1"]}}, lambda params: 0)
    bench.set_trunk({"a": 1.0})
    assert sorted(repr(choices["a"]) for choices in bench.run()) == ["'1'", "True"]


def implement(folder, text, choices, name="params.yaml", conflicts=()):
    (folder / name).write_bytes(text.encode())
    context = SimpleNamespace(view={"1": SimpleNamespace(choices=choices)})
    executor = ParamsExecutor(Config.model_validate({"task": {"params_file": name}}))
    workspace = SimpleNamespace(resolve_for_writing=folder.joinpath)
    asyncio.run(executor.implement(context, workspace, Assignment("1", 1, list(conflicts))))
    return (folder / name).read_bytes().decode()


@pytest.mark.parametrize(
    ("before", "choices", "after"),
    [
        (
            "# why\nm:\n    lr: 1   # é\n    n: 2\n",
            {"m.lr": 0.5},
            "# why\nm:\n    lr: 0.5   # é\n    n: 2\n",
        ),
        ("\ufeffa: 1\r\nb: 'x'", {"a": 2, "b": "no"}, '\ufeffa: 2\r\nb: "no"'),
        ("a:\nb: {c: [1, 2]}\n", {"a": 1e-5, "b.c.1": None}, "a: 1.0e-05\nb: {c: [1, null]}\n"),
        ("a.b: &rate 1\nc: *rate\n", {"a.b": 2}, "a.b: &rate 2\nc: *rate\n"),
        ("a: 1e-3\nb: off\n", {"a": 0.001, "b": False}, "a: 1e-3\nb: off\n"),
    ],
)
def test_only_the_chosen_values_of_a_yaml_file_change(tmp_path, before, choices, after):
    assert implement(tmp_path, before, choices) == after


def test_a_json_file_keeps_its_layout(tmp_path):
    before = '{\n\t"m": {"kind":"a", "lr": 1e-3}\n}\n'
    after = implement(tmp_path, before, {"m.kind": "big"}, "params.json")
    assert after == before.replace('"a"', '"big"')


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
def test_any_value_reads_back_the_same_in_both_yaml_versions_and_json(value):
    text = ParamsFile("p.yaml", "a: old\nb: 2\n").with_values({"a": value}).text
    as_json = ParamsFile("p.json", '{"a": "old", "b": 2}').with_values({"a": value}).text
    for loaded in (
        yaml.safe_load(text),
        YAML(typ="safe", pure=True).load(text),
        json.loads(as_json),
    ):
        assert is_same_value(loaded.pop("a"), value)
        assert loaded == {"b": 2}


@pytest.mark.parametrize("base", ["", "||||||| base\na: 0\nb: 0\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_conflict_is_resolved_by_applying_the_choices_to_trunks_side(tmp_path, base, newline):
    text = f"# top\n<<<<<<< HEAD\na: 1\nb: 0\n{base}=======\na: 0\nb: 2\n>>>>>>> trunk\nc: 3\n"
    resolved = implement(tmp_path, text.replace("\n", newline), {"a": 1}, conflicts=["params.yaml"])
    assert resolved == "# top\na: 1\nb: 2\nc: 3\n".replace("\n", newline)


def test_a_key_that_trunk_lost_or_a_conflict_elsewhere_fails_only_the_node(tmp_path):
    with pytest.raises(ExecutorFailed, match="no key b"):
        implement(tmp_path, "a: 1\n", {"b": 1})
    with pytest.raises(ExecutorFailed, match=r"model\.py"):
        implement(tmp_path, "a: 1\n", {"a": 2}, conflicts=["model.py"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "can't be read"),
        (b"", "no key m.lr"),
        (b"m: {rate: 1}", "no key m.lr"),
        (b"m: [", "not valid YAML"),
        (b"m: {lr: 1}\n---\nm: {lr: 2}", "not valid YAML"),
        (b"m: {lr: 1, lr: 2}", "more than once"),
        (b"m: {lr: [1]}", "single values"),
        ("m: {lr: 1}".encode("utf-16"), "UTF-8"),
        pytest.param(b"- " * 5000, "not valid YAML", id="deep"),
        pytest.param(b"#" * 300_000, "is over 200 kB", id="large"),
    ],
)
def test_a_params_file_that_cannot_take_the_choices_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "params.yaml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        check_space(Config.model_validate({"task": {"space": {"m.lr": [1, 2]}}}), tmp_path)


def test_a_key_without_choices_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("a: 1\n")
    with pytest.raises(UsageError, match="nothing to choose"):
        check_space(Config.model_validate({"task": {"space": {"a": []}}}), tmp_path)
