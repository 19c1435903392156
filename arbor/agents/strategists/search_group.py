"""One group of `task.space`: which of its choices were tried, and what they gained."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from arbor.agents.executors.params_file import describe_choices, is_same_value, yaml_literal
from arbor.config import Scalar
from arbor.tree import Choices, NodeView, Objective

_TRIES_PER_KEY = 3  # after so many without a dev gain, a group is useless
_IN_PLACE_OF = " in place of "


@dataclass(frozen=True)
class Group:
    """Keys that are searched together, as the tree and trunk show them now."""

    name: str
    space: dict[str, list[Scalar]]  # the options for each key
    trunk: Choices  # the values that trunk has
    nodes: list[NodeView]  # oldest first
    direction: NodeView | None  # the parent of its nodes, unless that is the root

    @property
    def is_busy(self) -> bool:
        return any(node.status in ("pending", "running") for node in self.nodes)

    @property
    def has_winner(self) -> bool:
        return any(node.is_kept for node in self.nodes)

    @property
    def is_pruned(self) -> bool:
        return self.direction is not None and bool(self.direction.lesson)

    @property
    def is_useless(self) -> bool:
        """Return whether it has had enough tries, and none of them gained on dev."""
        gains = [node.gain for node in self.nodes if node.gain is not None]
        return len(gains) >= _TRIES_PER_KEY * len(self.space) and max(gains) <= 0

    @property
    def is_open(self) -> bool:
        """Return whether it isn't pruned, and has a point left to try."""
        if self.is_pruned:
            return False
        return next(self.untried(self.grid()), None) is not None

    @property
    def tries_since_merge(self) -> int:
        tries = 0
        for node in reversed(self.nodes):
            if node.is_kept:
                break
            tries += 1
        return tries

    def grid(self) -> Iterator[Choices]:
        """Yield every combination of the options."""
        for values in product(*self.space.values()):
            yield dict(zip(self.space, values, strict=True))

    def untried(self, points: Iterator[Choices]) -> Iterator[Choices]:
        """Yield the points that no node has, and that trunk never had."""
        tried = {self._format_values(self.trunk)}
        for node in self.nodes:
            tried.add(self._format_values(node.choices))
            # What trunk once had was measured too. Only the hypothesis that replaced it says so.
            _, _, replaced_values = node.hypothesis.rpartition(_IN_PLACE_OF)
            tried.add(replaced_values)
        for point in points:
            if self._format_values(point) not in tried:
                yield point

    def hypothesis(self, choices: Choices) -> str:
        """Word a node's hypothesis. `untried` reads its last part back."""
        return f"Use {describe_choices(choices)}{_IN_PLACE_OF}{self._format_values(self.trunk)}"

    def positions(self, choices: Choices) -> dict[str, int]:
        """Return each value's index among its key's options. One that isn't there is left out."""
        positions = {}
        for key, options in self.space.items():
            for index, option in enumerate(options):
                if is_same_value(option, choices[key]):
                    positions[key] = index
        return positions

    def effects(self, objective: Objective) -> list[tuple[Choices, float]]:
        """Return each measured point, with its dev gain over the values that the group began with.

        What other groups' merges gained is not counted.
        """
        effects: list[tuple[Choices, float]] = []
        if not self.has_winner:
            effects.append((self.trunk, 0))  # trunk still has the first values
        for node in self.nodes:
            if node.gain is None or node.trunk_dev is None:
                continue
            # A dev gain that did not merge is no lead to follow.
            gain = node.gain if node.is_kept else min(node.gain, 0)
            effects.append((node.choices, self._gain_up_to(node.trunk_dev, objective) + gain))
        return effects

    def _gain_up_to(self, trunk_dev: float, objective: Objective) -> float:
        """Return what this group's winners had gained by the time that trunk had this score."""
        gains = []
        for node in self.nodes:
            if node.is_kept and objective.oriented(node.dev or 0) <= objective.oriented(trunk_dev):
                gains.append(node.gain or 0)
        return sum(gains)

    def _format_values(self, choices: Choices) -> str:
        """List the values, each spelled as in `task.space`, so that 1 and 1.0 give one text."""
        positions = self.positions(choices)
        literals = []
        for key, options in self.space.items():
            value = options[positions[key]] if key in positions else choices[key]
            literals.append(yaml_literal(value))
        return ", ".join(literals)
