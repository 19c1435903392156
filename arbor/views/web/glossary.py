"""What the page's terms mean. It shows each where it is used, and all in its Legend tab."""

from typing import Any

from arbor.tree import Tree
from arbor.views.data import gate_split
from arbor.views.data.glossary import NODE_KINDS, SPLITS, Kind

_BASELINE = Kind("baseline", "your code as the study found it")
# A page whose server is gone calls a running node unfinished too, and can't know what became of it.
_UNFINISHED = Kind("unfinished", "it began and had not ended, but is not known to be running")
_TAGS = {
    "trunk": Kind("trunk", "the study's branch of merged changes is at this node"),
    "tip": Kind(
        "tip", "the last carried node, which has all the changes so far. Experiments start here"
    ),
    "rival": Kind("rival", "it tries another design, and starts from other code than the tip"),
}
_TERMS = {
    "held-out": "kept from the model, so that it can't fit its changes to that data",
    "gain": "how much better a score is; positive is better, even where lower scores are",
    "gate": "the check that decides whether a change is merged, carried or neither",
    "interval": "a confidence interval: the range in which the true gain probably lies",
    "noise": "how much a score varies by chance. A bar on the chart is the gate's interval, "
    "or else the range of repeated runs",
}
_STANDINGS = {
    "proven": "The gain is larger than chance explains, and all conditions of a proof hold.",
    "unproven": "It scores better, but a condition of a proof is missing.",
    "unconfirmed": "It won, but later runs don't bear that out.",
    "worse": "It won, but in later runs it is behind the baseline.",
    "none": "No change has been shown to beat the baseline.",
}


def glossary(tree: Tree) -> dict[str, Any]:
    """Return the terms of this study's page, as JSON data."""
    kinds = {"baseline": _BASELINE, **NODE_KINDS, "unfinished": _UNFINISHED}
    splits = dict(SPLITS)
    if gate_split(tree) == "dev":
        splits["dev"] += ", and decides what is merged"
    return {
        "kinds": {key: kind._asdict() for key, kind in kinds.items()},
        "tags": {key: tag._asdict() for key, tag in _TAGS.items()},
        "splits": splits,
        "terms": _TERMS,
        "standings": _STANDINGS,
    }
