"""What `arbor ship` made and measured, as it is kept in the study's folder."""

from pydantic import ValidationError

from arbor.errors import UsageError
from arbor.handover.ablation import Share
from arbor.handover.scales import Outcome
from arbor.tree import Record, Session, Tree

FILE = "ship.json"
TEXT = "PULL_REQUEST.md"


class Shipment(Record):
    base: str
    commit: str
    shares: list[Share]
    outcome: Outcome
    data: dict[str, str]  # digests


def branch_of(tree: Tree) -> str:
    return f"{tree.config.git.branch_prefix}/{tree.run}/ship"


def stored(session: Session) -> Shipment | None:
    try:
        return Shipment.model_validate_json((session.path / FILE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UsageError(
            f"{session.path / FILE} is damaged. Remove it, and run `arbor ship` again."
        ) from None
