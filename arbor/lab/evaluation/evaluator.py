"""The seam through which every score comes: a request goes in, and a result comes out.

Both are plain JSON, with no path of this machine, so that they could travel to another.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from arbor.config import Scalar
from arbor.tree import Code, Failure, Record, Sharing, Split, StageName


class Request(Record):
    """One run of one commit."""

    key: str  # names the run, and the folder that gets its files
    code: Code
    split: Split
    seed: int
    stage: StageName = "full"
    node: str | None = None  # whose code it is: ROOT for the baseline
    params: dict[str, Scalar] = {}  # each reaches the evaluation as ARBOR_<NAME>
    source: str | None = None  # where the baseline reported its score
    sharing: Sharing = Sharing()  # which of the files outside git it gets
    inputs: str | None = None  # the digest of their state, on which cached stages depend
    keeps_outputs: bool = False  # what it makes goes to the DVC cache
    is_throwaway: bool = False  # neither its training nor its stages may serve a later run
    is_retried_if_failed: bool = False  # so its checkpoints outlast a crash
    is_timed: bool = False  # the baseline reported its score as a time or a rate


class Result(Record):
    """A score, or why there is none."""

    score: float | None = None
    failure: Failure | None = None
    error: str = ""  # the failure in words, with the last lines of the log
    metrics: dict[str, float | bool] = {}  # without a score, they are partial
    seconds: float = 0
    # The stages whose stored results it used, with the seconds that each once took, if known.
    spared: dict[str, float | None] = {}
    unit: str | None = None  # of a score that a regex read
    source: str | None = None  # where the score was reported
    line: str = ""  # of the baseline's output, from which its score was read
    shape: str | None = None  # of that line, to which later runs are held
    timing: bool = False  # the score is a time or a rate, by its unit
    files: dict[str, str] = {}  # the digest of each file that it left in its folder
    kept: list[str] = []  # what it made that is in the DVC cache
    resumed: bool = False  # it went on from a checkpoint


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class JobTracker:
    """Follows a request's job, so that another process can take it up after a crash."""

    earlier_handle: str | None = None  # of a job that was submitted for the same request
    on_submitted: Callable[[str], None] = _ignore  # hears of each handle
    on_queued: Callable[[float], None] = _ignore  # hears of the seconds before the job starts


class Evaluator(Protocol):
    async def survey(self, sharing: Sharing) -> Mapping[str, object]:
        """Return a mark for each thing, beside the commit, that a score depends on.

        A mark changes when its thing does.
        """

    async def run(self, request: Request, tracker: JobTracker) -> Result:
        """Evaluate the commit once, and leave the run's log and files in its folder.

        A failure of the code is a result. A failure of anything else raises `LabError`.
        """
