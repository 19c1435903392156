"""What is said when a Ray cluster can't be joined, or loses a job. No cluster is needed."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from arbor.errors import LabError, UsageError
from arbor.lab.compute import ray
from arbor.lab.ray.dispatch import Dispatcher
from arbor.lab.ray.errand import Running

NO_SESSION = ConnectionAbortedError("Starting Ray client server failed.")


@pytest.fixture
def init(monkeypatch):
    """Stand in for `ray.init`."""
    library = Mock(is_initialized=lambda: False)
    library.exceptions.RayError = RuntimeError
    monkeypatch.setattr(ray, "_import_ray", lambda: library)
    return library.init


@pytest.mark.parametrize(
    ("cause", "is_told_to_start_one"),
    [("No authentication token was found", False), ("No running Ray instance", True)],
)
def test_a_missing_token_is_not_taken_for_a_missing_cluster(init, cause, is_told_to_start_one):
    init.side_effect = ConnectionError(cause)
    with pytest.raises(UsageError, match=cause) as raised:
        ray._connect("auto")
    assert ("Start one" in str(raised.value)) == is_told_to_start_one
    assert init.call_count == 1


def test_a_head_that_fails_to_start_a_session_is_asked_again(init, caplog):
    init.side_effect = [NO_SESSION, None]
    ray._connect("auto")
    assert init.call_count == 2
    assert "is asked again" in caplog.text


def test_a_head_that_never_starts_a_session_is_not_taken_for_a_missing_cluster(init):
    init.side_effect = NO_SESSION
    with pytest.raises(UsageError, match="failed to start a session 6 times") as raised:
        ray._connect("auto")
    assert init.call_count == 6
    assert "Start one" not in str(raised.value)


def test_a_lost_job_is_named_with_its_machine(monkeypatch, caplog):
    monkeypatch.setattr("arbor.lab.ray.dispatch.answer", AsyncMock(side_effect=ray.WorkerLost("x")))
    monkeypatch.setattr(
        "arbor.lab.ray.dispatch._follow", AsyncMock(side_effect=ray.WorkerLost("x"))
    )
    dispatcher = Dispatcher.__new__(Dispatcher)
    dispatcher.placer = Mock()
    dispatcher._find = AsyncMock(return_value=Running("job", "0f3a", "gpu-2", Mock()))
    errand = Mock(progress=lambda: 0, describe=lambda: "An evaluation of node 3")
    with pytest.raises(LabError, match="node 3 was lost 3 times, last on the Ray node gpu-2"):
        asyncio.run(dispatcher.run(errand))
    assert "An evaluation of node 3 was lost on the Ray node gpu-2, and is" in caplog.text
