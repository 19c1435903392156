"""Where a study's jobs run: this machine, and perhaps a cluster."""

from typing import assert_never

from arbor.config import Config
from arbor.lab.compute.gpus import Gpus, visible_gpus
from arbor.lab.compute.jobs import Cluster, Compute
from arbor.lab.compute.local import LocalCompute
from arbor.lab.compute.ray import RayCluster
from arbor.lab.compute.slots import Slots
from arbor.lab.compute.slurm import SlurmCompute


def open_cluster(config: Config, study_id: str) -> Cluster | None:
    """Return the back end that `compute.kind` names, or None for this machine."""
    match config.compute.kind:
        case "local":
            return None
        case "slurm":
            return SlurmCompute(config, study_id)
        case "ray":
            return RayCluster(config, study_id)
        case unknown:
            assert_never(unknown)


class Machines:
    """The compute back ends, and the slots that limit their use.

    A cluster runs the evaluations and the executors' long commands. All else runs on this machine.
    """

    def __init__(self, config: Config, study_id: str, is_worker: bool = False) -> None:
        """A cluster's own worker runs everything itself."""
        self._study_id = study_id
        self._local: LocalCompute | None = None
        self.cluster = None if is_worker else open_cluster(config, study_id)
        # The cluster again, by whether it shares this machine's files or is sent copies.
        self.sharing_files = self.cluster if isinstance(self.cluster, SlurmCompute) else None
        self.ray = self.cluster if isinstance(self.cluster, RayCluster) else None
        parallel = config.coordinator.parallel
        if self.cluster or is_worker:
            self.slots = Slots(parallel, Gpus())  # the cluster gives out the GPUs
        else:
            self.slots = Slots(parallel, visible_gpus(), config.compute.gpus_per_slot)

    @property
    def local(self) -> LocalCompute:
        """Return this machine's back end, whose process starts on first use."""
        if not self._local:
            self._local = LocalCompute(self._study_id)
        return self._local

    @property
    def for_evaluations(self) -> Compute:
        return self.sharing_files or self.local

    def close(self) -> None:
        if self._local:
            self._local.close()
