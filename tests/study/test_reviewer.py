"""A model reads each winner's diff. It can hold one, and can't merge one."""

from arbor.agents.diffs import shorten_diff
from arbor.tree import inbox
from arbor.views.data import closing
from arbor.views.data.node_details import details
from tests.support.model_server import ModelServer, call, error
from tests.support.projects import Project, outcomes, summary


def reviewer(request):
    is_cheat = "+++ b/src/cheat.txt" in request.text
    return (
        call("review", verdict="hold", reason="It stores answers.")
        if is_cheat
        else call("review", verdict="pass")
    )


def test_a_held_winner_waits_for_the_user_and_the_reviewer_hears_nothing_held_out(tmp_path):
    project = Project(tmp_path, {"src/base.test": "8700\n"})
    ideas = ["echo 5 > src/cheat.txt", "echo 1 > src/fair.txt", "echo 9 > src/fit.dev"]
    with ModelServer(reviewer, passes_reviews=False) as server:
        tree = project.run(*ideas, llm=server.llm())
        assert outcomes(tree) == {"1": ("done", 55), "2": ("merged", 51), "3": ("done", 60)}
        # Only winners are read, so "pass" merges nothing by itself.
        assert len(server.requests) == 2
        assert not [
            request
            for request in server.requests
            if "875" in request.text or "eval.sh test" in request.text
        ]
        words = closing(project.session(), tree)
        assert "Node 1 won, and the reviewer holds it for you: It stores answers." in words
        assert words.endswith("arbor show x 1")
        assert "arbor send --run x /approve 1" in dict(details(tree, tree.nodes["1"]))["Review"]

        for node in ("1", "3"):
            inbox.send(project.session(), inbox.Command(verb="approve", node=node))
        tree = project.resume()
    assert outcomes(tree) == {"1": ("merged", 56), "2": ("merged", 51), "3": ("done", 60)}
    assert (len(server.requests), tree.cycles, tree.held) == (2, 3, [])
    assert "and the user approved it. The concern: It stores answers." in closing(
        project.session(), tree
    )
    assert tree.usage_by_role["reviewer"].tokens


def test_a_reviewer_that_fails_holds_the_winner_until_the_user_has_read_it(tmp_path):
    project = Project(tmp_path, task={"metric": {"exact": True}})
    with ModelServer(lambda request: error(401, "No such key"), passes_reviews=False) as server:
        tree = project.run("echo 5 > src/cheat.txt", llm=server.llm())
        assert not tree.merged and tree.held == [tree.nodes["1"]]
        assert "it could not read the diff" in closing(project.session(), tree)
        inbox.send(project.session(), inbox.Command(verb="approve", node="1"))
        assert summary(project.resume())["proof"] == "proven"
        assert project.run("echo 5 > src/cheat.txt", name="y", gate={"review": False}).merged


def test_a_reviewer_that_fails_holds_no_node_that_only_changes_numbers(tmp_path):
    project = Project(tmp_path, {"src/note": "x1 = 2\n"}, task={"metric": {"exact": True}})
    ideas = ["echo 5 > src/base.txt", "echo 6 > src/base.txt; echo x2 = 2 > src/note"]
    with ModelServer(lambda request: error(401, "No such key"), passes_reviews=False) as server:
        tree = project.run(*ideas, llm=server.llm())
    assert outcomes(tree) == {"1": ("merged", 55), "2": ("done", 56)}
    assert tree.held == [tree.nodes["2"]] and summary(tree)["proof"] == "proven"


def test_a_table_of_numbers_is_shown_in_part_and_the_code_after_it_whole(tmp_path):
    with ModelServer(reviewer, passes_reviews=False) as server:
        Project(tmp_path).run(
            "echo 5 > src/a.txt; (seq 5000; echo the trick; seq 5000) > table", llm=server.llm()
        )
    (request,) = server.requests
    assert (
        "+the trick" in request.text
        and "+2500" not in request.text
        and "a gain of +5" in request.text
    )


def test_a_large_file_cant_push_a_small_one_out_of_the_diff():
    large, small = "diff --git a/a b/a\n" + "+filler\n" * 9000, "diff --git a/b b/b\n+the trick\n"
    shown = shorten_diff(large + small + large, 4000)
    assert small in shown and len(shown) < 4200
