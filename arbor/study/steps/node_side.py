"""A node's part in a comparison at the gate."""

from collections.abc import Callable
from dataclasses import dataclass, field

from arbor.measure.measurer import Measurer, no_score, runs_with_code
from arbor.tree import Code, Measurement, Node, Purpose, Split


@dataclass(frozen=True)
class NodeSide:
    """A `Side` whose runs are in the journal."""

    measurer: Measurer
    node: Node
    split: Split
    purpose: Purpose  # of its new runs
    fixed_seed: bool
    select: Callable[[Node], list[Measurement]]  # picks the runs that count
    # Other runs that the verdict reads: these nodes' on this split.
    also_reads: list[tuple[Split, Node]] = field(default_factory=list)

    @property
    def code(self) -> Code:
        assert self.node.code
        return self.node.code

    def runs(self) -> list[Measurement]:
        return self.select(self.node)

    def depends_on(self) -> list[tuple[Measurement, Code]]:
        runs = []
        for split, node in [*self.also_reads, (self.split, self.node)]:
            runs += runs_with_code(split, node)
        return runs

    async def run_again(self) -> None:
        run = await self.measurer.repeat(self.node, self.split, self.purpose, self.fixed_seed)
        if run.score is None:
            raise no_score(run)
