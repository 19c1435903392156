"""What becomes of commands, and what is said, when a host is silent or a study has left it."""

import shutil
import time
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from arbor.cli.finding import notices
from arbor.errors import UsageError
from arbor.handover.merge import check_has_a_result
from arbor.hosts import departure, fencing
from arbor.hosts.courier import Courier
from arbor.hosts.homecoming import deliver_commands
from arbor.hosts.logbook import Logbook
from arbor.hosts.process import Process
from arbor.tree import SESSIONS, Session, events as ev, inbox
from arbor.tree.whereabouts import FILE, Stay, Whereabouts
from arbor.views.terminal import slash
from tests.support.journals import Journal

TOO_LATE = "/abort came too late for the run on gpu, and won't act on a resume."


def on_host(tmp_path, **state):
    session = Journal(tmp_path / "home").baseline(0.5).session
    state = {"heard_at": time.time(), "is_ready": True} | state
    stay = Stay(host="gpu", project="p", version="v", token="t", **state)
    (session.path / FILE).write_text(Whereabouts(current=stay).model_dump_json())
    return session


def send(session, line):
    return slash.deliver(session, session.load(), *slash.parse(line))


def waiting(session):
    return [command.verb for command in inbox.drain(session)]


@pytest.mark.parametrize("state", [{"problem": "no route"}, {"heard_at": 1e9}])
def test_a_command_for_a_silent_host_is_only_queued(tmp_path, state):
    session = on_host(tmp_path, **state)
    with session.lock():
        assert send(session, "/pause").startswith("/pause is only queued")
    assert send(session, "/abort").endswith("it is dropped.")
    assert send(session, "/steer less").endswith("it waits for a resume.")
    assert waiting(session) == ["pause", "abort", "steer"]


def test_a_host_that_answers_is_sent_a_command_unless_its_run_has_stopped(tmp_path):
    assert send(on_host(tmp_path / "a"), "/pause") == "Sent /pause."
    session = on_host(tmp_path / "b", is_closing=True)
    with pytest.raises(UsageError, match="too late"):
        send(session, "/pause")
    assert waiting(session) == []


def test_a_control_that_the_run_ended_without_is_dropped_and_a_later_one_waits(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("arbor.hosts.courier.update_refs", lambda *_: [])
    monkeypatch.setattr("arbor.hosts.courier.Git", Mock())
    session = on_host(tmp_path, problem="no route")
    send(session, "/abort")
    send(session, "/steer less")
    logbook = Logbook(session)
    Courier(logbook, logbook.where.current)._end("")
    assert notices(session, Whereabouts.of(session.path)) == [TOO_LATE]

    assert "waits in its inbox" in send(session, "/pause")
    assert departure._withdraw_late_commands(Logbook(session)) == []
    assert waiting(session) == ["steer", "pause"]


def test_a_resume_gets_no_control_that_the_last_run_left_unread(tmp_path, monkeypatch):
    for name in ("_recall", "sending", "Release"):
        monkeypatch.setattr(departure, name, Mock())
    session = on_host(tmp_path)
    there = Session(tmp_path / "host" / SESSIONS / session.name)
    machine = Mock(process=Process(there))
    machine.process.record(token="t")
    send(session, "/abort")
    send(session, "/steer less")
    deliver_commands(machine, session)

    said = []
    resume = departure.Departure(Mock(session=session), said.append, nullcontext)
    resume._send_study(machine, Logbook(session))
    assert said == [TOO_LATE]
    assert waiting(there) == ["steer"]


def test_a_copy_without_a_merge_is_not_taken_for_the_result(tmp_path):
    session = on_host(tmp_path / "a", problem="no route")
    with pytest.raises(UsageError, match="may still be running on gpu, and nothing merged has"):
        check_has_a_result(session, session.load())
    session = on_host(tmp_path / "b", is_over=True)
    with pytest.raises(UsageError, match="merged nothing"):
        check_has_a_result(session, session.load())


def test_a_second_copy_is_credited_with_experiments_that_it_only_finished(tmp_path):
    other = Journal(tmp_path / "host").baseline(0.5, test=[0.5])
    first = other.propose("Begun before they parted")
    other.begin(first)
    ours = Session(shutil.copytree(other.session.path, tmp_path / "home" / SESSIONS / "demo"))
    other.add(ev.Closed(node=first, status="failed", reason="Crash", public_reason="Crash"))
    other.run(other.propose("Its own"), 0.6, test=[0.6], merge=True)
    notice = fencing._describe(ours, other.session, "gpu", None)
    assert "worked on 2 experiments, made 1 merge and" in notice
