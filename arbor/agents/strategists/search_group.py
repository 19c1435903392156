"""One group of `task.space`: which of its choices were tried, and what they gained."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, takewhile

from arbor.agents.executors.params_file import describe, same, yaml_literal
from arbor.config import Scalar
from arbor.tree import Choices, NodeView, Objective

TRIES_A_KEY = 3  # without one dev gain, after which a group is useless
_REPLACES = " in place of "


@dataclass(frozen=True)
class Group:
    """One direction of the search, as the tree and trunk show it now."""

    name: str
    space: dict[str, list[Scalar]]
    trunk: Choices
    nodes: list[NodeView]  # oldest first
    direction: NodeView | None

    @property
    def busy(self) -> bool:
        return any(node.status in ("pending", "running") for node in self.nodes)

    @property
    def misses(self) -> int:
        """Tries since its last merge."""
        return len(list(takewhile(lambda node: not node.is_kept, reversed(self.nodes))))

    @property
    def useless(self) -> bool:
        gains = [node.gain for node in self.nodes if node.gain is not None]
        return len(gains) >= TRIES_A_KEY * len(self.space) and max(gains) <= 0

    @property
    def open(self) -> bool:
        pruned = self.direction and self.direction.lesson
        return not pruned and next(self.untried(self.grid()), None) is not None

    def grid(self) -> Iterator[Choices]:
        return (
            dict(zip(self.space, values, strict=True)) for values in product(*self.space.values())
        )

    def untried(self, points: Iterator[Choices]) -> Iterator[Choices]:
        # What trunk once had was measured too, and only the hypothesis that replaced it remembers that.
        seen = {node.hypothesis.rpartition(_REPLACES)[2] for node in self.nodes}
        seen |= {
            self._values(choices)
            for choices in [self.trunk, *(node.choices for node in self.nodes)]
        }
        return (point for point in points if self._values(point) not in seen)

    def hypothesis(self, choices: Choices) -> str:
        return f"Use {describe(choices)}{_REPLACES}{self._values(self.trunk)}"

    def positions(self, choices: Choices) -> dict[str, int]:
        """Where each value stands among its key's choices, for those that are there."""
        return {
            key: index
            for key, options in self.space.items()
            for index, option in enumerate(options)
            if same(option, choices[key])
        }

    def effects(self, objective: Objective) -> list[tuple[Choices, float]]:
        """Each measured point's dev gain over where the group began, with other groups' merges taken out."""
        merges = [
            (objective.oriented(node.dev or 0), node.gain or 0)
            for node in self.nodes
            if node.is_kept
        ]
        effects: list[tuple[Choices, float]] = []
        for node in self.nodes:
            if node.gain is not None and node.trunk_dev is not None:
                before = sum(
                    gain for dev, gain in merges if dev <= objective.oriented(node.trunk_dev)
                )
                # A dev gain that did not merge is no lead to follow.
                effects.append(
                    (node.choices, before + (node.gain if node.is_kept else min(node.gain, 0)))
                )
        return effects if merges else [(self.trunk, 0), *effects]

    def _values(self, choices: Choices) -> str:
        declared = {key: self.space[key][index] for key, index in self.positions(choices).items()}
        return ", ".join(yaml_literal(declared.get(key, choices[key])) for key in self.space)
