"""What the views' terms mean, for their legends."""

from typing import NamedTuple

from arbor.tree import Split


class Kind(NamedTuple):
    """What a kind of node is called, and what that means."""

    name: str
    meaning: str


NODE_KINDS = {
    "merged": Kind("merged", "it won, and is on trunk, the study's branch of accepted changes"),
    "carried": Kind("carried", "it probably helps but is not proven; later nodes build on it"),
    "held": Kind("held", "it won, but the reviewer suspects it and asks you to look"),
    "running": Kind("running", "its experiment is under way"),
    "unfinished": Kind("unfinished", "nothing is running it; a resume goes on with it"),
    "pending": Kind("queued", "an idea that has not run yet"),
    "done": Kind("not merged", "it lost, or won by too little to tell from luck"),
    "failed": Kind("failed", "it has no valid score"),
    "pruned": Kind("pruned", "given up, with the untried ideas below it"),
    "direction": Kind("direction", "a group of related ideas, which does not run itself"),
}
SPLITS: dict[Split, str] = {
    "dev": "the data that guides the search",
    "test": "held-out data that decides what is merged",
    "final": "held-out data that is scored only at the end",
}
