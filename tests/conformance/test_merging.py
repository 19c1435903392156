"""The twin of Hydra's merging gives the settings that Hydra gives."""

import pytest

from arbor.config.loading import merging, selection
from arbor.config.settings import Invocation
from tests.support.projects import Project
from tests.support.twins import merge_plainly


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "gate=verdict coordinator=ratchet profile=smoke",
        "ideas=[c] task.eval.test=null task.hidden=[b] llm.model=openai/other",
        "task.eval.dev.stage=score sandbox=off",
        "task=circles plugin=mle_kaggle",
        "task=flights",
    ],
)
def test_layers_merge_to_the_same_settings_in_the_same_order(tmp_path, home, overrides):
    project = Project(tmp_path, ideas=["a", "b"], task={"hidden": ["a"]})
    (home / ".arbor").mkdir()
    (home / ".arbor/config.yaml").write_text("llm: {model: openai/mine}\ngate: {kind: noise}\n")
    slots = selection.for_invocation(Invocation(cwd=project.path, overrides=overrides.split()))
    assert merge_plainly(slots) == merging.merge(slots)
