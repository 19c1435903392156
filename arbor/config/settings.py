"""Holds a composed config together with where it came from."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from arbor.config import effects
from arbor.config.keys import Key
from arbor.config.schema.config import Config

# The variable that says which of a sweep's jobs on one machine this process runs, as in 1/4.
LANE_VARIABLE = "ARBOR_SWEEP_LANE"

_SECRET_OVERRIDE = re.compile(r"api_key|^\+*notify=")


class Invocation(BaseModel, frozen=True):
    """What the user typed."""

    cwd: Path
    overrides: list[str] = []  # where a key stands twice, the later one wins
    config_file: Path | None = None  # a relative path starts at `cwd`
    goal: str | None = None

    def without_secrets(self) -> dict[str, Any]:
        """Return the invocation as plain data that is safe to store."""
        data = self.model_dump(mode="json")
        data["overrides"] = [text for text in self.overrides if not _SECRET_OVERRIDE.search(text)]
        return data


@dataclass(frozen=True)
class Settings:
    """A config, the repository that it is for, and what composing it brought to light."""

    config: Config
    # The working folder, or arbor-work/<task> for a bundled task, which may not exist yet.
    repo: Path
    invocation: Invocation | None = None
    # The project, plugin and task files that lie in the repository.
    private_files: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # one line each, for the user
    presets: frozenset[Key] = frozenset()  # the keys that only Arbor's own files set
    base: str | None = None  # the commit to start from, if not the checkout's own

    def notices_for(self, driver: effects.Driver) -> list[str]:
        """Return the notices, and one more for each key that has no effect with this driver."""
        return [*self.notices, *effects.notices(self.config, driver, self.presets)]
