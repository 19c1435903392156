"""A composed config, and where it came from."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from arbor.config import effects
from arbor.config.keys import Key
from arbor.config.schema.config import Config

LANE = "ARBOR_SWEEP_LANE"  # as in 1/4: which of a sweep's jobs on one machine this process runs


class Invocation(BaseModel, frozen=True):
    """What the user typed."""

    cwd: Path
    overrides: list[str] = []  # where a key stands twice, the later one wins
    config_file: Path | None = None
    goal: str | None = None

    def without_secrets(self) -> dict[str, Any]:
        kept = [
            override
            for override in self.overrides
            if not re.search(r"api_key|^\+*notify=", override)
        ]
        return self.model_dump(mode="json") | {"overrides": kept}


@dataclass(frozen=True)
class Settings:
    config: Config
    repo: (
        Path  # the working folder, or arbor-work/<task> for a bundled task, which may not exist yet
    )
    invocation: Invocation | None = None
    private_files: list[str] = field(
        default_factory=list
    )  # project, plugin and task files that lie in the repository
    notices: list[str] = field(default_factory=list)  # one line each, for the user
    presets: frozenset[Key] = frozenset()  # the keys that only Arbor's own files set
    base: str | None = None  # the commit to start from, if not the checkout's own

    def notices_for(self, driver: effects.Driver) -> list[str]:
        return [*self.notices, *effects.notices(self.config, driver, self.presets)]
