import os
from urllib.parse import urlsplit

import pytest

from tests.support.projects import Project

URL = os.environ.get("ARBOR_TEST_LLAMA_URL", "")


@pytest.mark.opt_in
@pytest.mark.timeout(1800)
@pytest.mark.skipif(
    not URL, reason="opt-in: set ARBOR_TEST_LLAMA_URL to a llama.cpp server on loopback"
)
@pytest.mark.heavy
def test_a_model_too_small_for_the_work_ends_the_study_in_order_and_says_why(tmp_path):
    assert urlsplit(URL).hostname in ("127.0.0.1", "localhost")
    project = Project(
        tmp_path,
        strategist={"kind": "llm"},
        executor={"kind": "llm", "command": None},
        llm={"model": "openai/smol", "base_url": URL, "max_tokens": 150},
        context={"window": 8192},
        coordinator={"max_cycles": 2, "max_failures": 2},
    )
    code, output = project.arbor("run", "--run-name", "x")
    print(output)
    tree = project.session().load()
    assert code == 1 and "Traceback" not in output
    assert tree.usage.tokens and not tree.merged
    assert "no usable plan" in tree.stopped.detail
    assert "no usable plan" in (project.session().path / "REPORT.md").read_text()
