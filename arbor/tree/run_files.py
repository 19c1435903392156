"""The files that each run leaves: its log, its reports and its per-example scores."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from arbor.errors import LabError
from arbor.tree import upgrade
from arbor.tree.records import Measurement

EXAMPLES = "examples.json"  # a run's per-example scores
GROUPS = "groups.json"  # the group of each example that has one
FEEDBACK = "feedback.json"  # on dev, what the evaluation said of them
PICTURE = "picture"  # on dev, its task.picture


class MissingEvidence(LabError):
    """A file that the journal names by its digest is gone, or has changed."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class RunFiles:
    path: Path

    def folder(self, key: str) -> Path:
        return self.path / key

    def read(self, run: Measurement, name: str) -> bytes | None:
        """Return a file just as the run left it, or None if it left no such file."""
        folder = self.folder(run.key)
        path = folder / name
        content = path.read_bytes() if path.is_file() else None
        digests = run.files or {}
        if upgrade.has_no_digests(run):
            is_intact = folder.is_dir()
        elif name in digests:
            is_intact = content is not None and digest(content) == digests[name]
        else:
            return None
        if not is_intact:
            cure = "A resume takes that run again."
            raise MissingEvidence(
                f"{path} is missing or has changed. {cure}",
                public=f"A run's files are missing. {cure}",
            )
        return content

    def examples(self, run: Measurement) -> dict[str, float] | None:
        """Return the run's score on each example, if it reported them."""
        content = self.read(run, EXAMPLES)
        return json.loads(content) if content else None

    def groups(self, run: Measurement) -> dict[str, str]:
        """Return the group of each example that has one. Any other is a group of its own."""
        content = self.read(run, GROUPS)
        return json.loads(content) if content else {}
