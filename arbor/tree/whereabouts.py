"""`hosts.json`: the SSH host that a study was sent to, and what was last heard from there."""

import time
from pathlib import Path

from pydantic import BaseModel, ValidationError

from arbor.errors import UsageError

FILE = "hosts.json"
_SILENT_AFTER = 15  # seconds. It takes ssh longer to notice a cut.


class Stay(BaseModel):
    """One process of a study on a host, from its start or resume to its stop."""

    host: str
    project: str  # the repository's folder there
    version: str  # the digest of the Arbor that runs it
    token: str  # tells this process from any other of the same study
    is_first: bool = False  # it begins the study
    is_ready: bool = False  # its baseline has a score
    is_closing: bool = False  # it has stopped, and the rest is on its way home
    is_over: bool = False  # it has ended, and all that it did has come home
    heard_at: float = 0  # Unix time
    tried_at: float = 0
    problem: str = ""  # why the last try to hear from it failed
    error: str = ""  # what ended it, if the journal doesn't say
    exit_code: int = 0  # of that error
    refs_in_the_way: list[str] = []  # a sentence for each branch at home that could not follow
    may_run_until: float = 0  # when its time is up, for one that was left unheard
    too_late: list[str] = []  # the verbs of the commands that it ended without

    @property
    def is_silent(self) -> bool:
        return bool(self.problem) or time.time() - self.heard_at > _SILENT_AFTER

    def describe_too_late(self) -> list[str]:
        return [
            f"/{verb} came too late for the run on {self.host}, and won't act on a resume."
            for verb in dict.fromkeys(self.too_late)
        ]


class Whereabouts(BaseModel):
    """Where a study runs. Only the process that holds the courier's lock writes it."""

    current: Stay | None = None  # None: it has been taken home
    unheard: list[Stay] = []  # those that could not be reached when it went on elsewhere
    notices: list[str] = []  # of copies that ran at the same time

    @classmethod
    def of(cls, folder: Path) -> "Whereabouts":
        """Return what a study's folder says. One that has never left has no stay."""
        path = folder / FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise UsageError(
                f"{path} is damaged, so it is unknown where the study runs. "
                "Make sure that it has stopped on its host, and remove that file."
            ) from None

    @property
    def open_stay(self) -> Stay | None:
        """Return the current stay, if there may be more to come from it."""
        if self.current and not self.current.is_over:
            return self.current
        return None
