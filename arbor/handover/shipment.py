"""What `arbor ship` made and measured, as it is kept in the study's folder."""

import json

from arbor.errors import UsageError
from arbor.gate.claim import Claim
from arbor.handover.ablation import Share
from arbor.tree import Record, Session, Tree, upgrade
from arbor.tree.memory import Commit

FILE = "ship.json"
TEXT = "PULL_REQUEST.md"


class Shipment(Record):
    base: str
    commit: str
    shares: list[Share]
    outcome: Claim
    data: dict[str, str]  # digests
    # The changes of earlier studies that come first on the branch: their titles, by STUDY:ID.
    inherited: dict[str, str] = {}
    baseline: Commit | None = None  # `base` with those, which the outcome is then measured against


def branch_of(tree: Tree) -> str:
    return tree.branch("ship")


def parse(content: bytes) -> Shipment:
    """Return the shipment in a `ship.json`. Raise `ValueError` if it holds none."""
    try:
        return Shipment.model_validate(upgrade.shipment(json.loads(content)))
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("not a shipment") from error


def stored(session: Session) -> Shipment | None:
    path = session.path / FILE
    try:
        return parse(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise UsageError(f"{path} is damaged. Remove it, and run `arbor ship` again.") from None
