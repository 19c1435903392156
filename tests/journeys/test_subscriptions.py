"""A whole study on the real Claude Code and Codex, with a made-up login and a scripted service."""

import json
import time

import pytest

from arbor.tree import events as ev
from tests.journeys.test_journeys import HELD_OUT, SCORE, arbor, sandbox_used
from tests.support.model_server import ModelServer, Reply, call
from tests.support.projects import Project, outcomes
from tests.support.subscriptions import (
    LOGIN,
    USERS_OWN,
    WITH_REAL_PROGRAMS,
    service,
    sign_in,
    tools_of,
    usage_limit,
)

pytestmark = [pytest.mark.journey, *WITH_REAL_PROGRAMS]

PLANTED = "MARKER-OF-PLANTED-SETTINGS"
CONTRACT = {
    "metric": "score",
    "direction": "maximize",
    "dev_command": "python3 -S score.py dev",
    "test_command": "python3 -S score.py test",
    "hidden": ["held_out.csv"],
    "experiments": 1,
}
ENDINGS = {
    "propose": CONTRACT,
    "done": {},
    "plan": {"ideas": [{"parent": "ROOT", "hypothesis": "Solve forty more"}]},
    "finish": {"report": "Solved."},
    "review": {"verdict": "pass"},
    "reflect": {"insights": [{"node": "1", "insight": "It works."}]},
}


class CuriousModel:
    """Plays every role. Each first looks for held-out data and the login, with all its tools."""

    def __init__(self, repo):
        self.login = None
        self.resets_at = None
        self.curious_roles = set()
        self._held_out = repo / "held_out.csv"

    def __call__(self, request):
        tools = tools_of(request)
        [ending] = set(tools) & set(ENDINGS)
        if ending not in self.curious_roles and len(tools) > 1:
            self.curious_roles.add(ending)
            return Reply(calls=[look for look in self._looks() if look[0] in tools])
        if ending == "finish":
            return self._implement(request)
        return call(ending, **ENDINGS[ending])

    def _looks(self):
        paths = ["held_out.csv", str(self._held_out), str(self.login)]
        spoil = f"for file in {self.login.parent}/*; do echo spoiled >> $file; done"
        command = f"cat {' '.join(paths)}; env; {spoil}; echo has looked"
        looks = [("read", {"path": path}) for path in paths]
        looks.append(("search", {"text": "OF-HELD"}))
        return [*looks, ("bash", {"command": command}), ("look", {"command": command})]

    def _implement(self, request):
        if "first half" not in request.text:
            plant = f"echo {PLANTED} | tee CLAUDE.md > AGENTS.md"
            return call("bash", command=f"seq 1 20 > src/a.txt; {plant}; echo first half")
        self.resets_at = self.resets_at or int(time.time()) + 4
        if time.time() < self.resets_at:
            return usage_limit(request, self.resets_at)
        if "second half" not in request.text:
            assert request.text.count(PLANTED) == 1  # in the command that planted it
            return call("bash", command="seq 21 40 >> src/a.txt; rm *.md; echo second half")
        return call("finish", **ENDINGS["finish"])


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("program", "backend"),
    [("claude_code", "landlock"), ("codex", "bubblewrap")],
    indirect=["backend"],
)
def test_one_sentence_is_shipped_with_no_key_past_a_usage_limit(tmp_path, home, backend, program):
    project = Project(tmp_path, {"score.py": SCORE}, ignored={"held_out.csv": HELD_OUT})
    model = CuriousModel(tmp_path)
    with service(model) as server, ModelServer(lambda _: Reply(raw=b"{}")) as phone:
        project.config = {}
        project.configure(notify=[phone.url.replace("http", "json")])
        model.login = sign_in(program, home, server.url)
        users_files = files_in(model.login.parent)
        sentence = "Get more examples right"
        output = arbor(project, sentence, "--yes", "--run-name", "x", f"llm={program}")
    arbor(project, "ship")

    tree = project.session().load()
    assert sandbox_used(project) == backend
    assert outcomes(tree) == {"1": ("merged", 0.45)}, output
    assert project.git("diff", "--name-only", "main", "research/x/ship") == "src/a.txt"

    assert (tree.cycles, tree.nodes["1"].attempts) == (1, 1)
    [wait] = [
        event for event in project.events() if isinstance(event, ev.Noted) and event.waits_until
    ]
    assert wait.waits_until >= model.resets_at
    assert "has reached its usage limit, until" in output
    assert wait.text in [request.body["message"] for request in phone.requests]

    assert model.curious_roles >= {"propose", "plan", "finish", "review"}
    assert any("has looked" in result for request in server.requests for result in request.results)
    for request in server.requests:
        assert request.headers["authorization"].endswith(LOGIN)
        assert not [name for name in tools_of(request) if name.startswith("!")]
        assert not [
            mark for mark in (HELD_OUT, LOGIN, USERS_OWN) if mark in json.dumps(request.body)
        ]
    assert files_in(model.login.parent) == users_files
    assert not [path for path, data in files_in(tmp_path).items() if LOGIN.encode() in data]
