"""Where evaluations and long jobs run."""

from typing import Literal, Self

from pydantic import Field, model_validator

from arbor.config.schema.section import Seconds, Section


class ComputeSettings(Section):
    kind: Literal["local", "slurm"] = "local"
    gpus_per_slot: int | None = Field(None, ge=1)  # default: an equal share of the visible GPUs
    long_job_seconds: Seconds = 600  # an executor's command that asks for more goes to the cluster
    sbatch: dict[str, bool | int | str] = {}  # options for every job, without their dashes

    @model_validator(mode="after")
    def _options_are_for_slurm(self) -> Self:
        if self.sbatch and self.kind != "slurm":
            raise ValueError("sbatch options need compute=slurm")
        if taken := {name.replace("_", "-") for name in self.sbatch} & {"job-name", "output", "error", "export"}:
            raise ValueError(f"Arbor sets sbatch's {min(taken)} itself")
        if any("\n" in f"{name}{value}" for name, value in self.sbatch.items()):
            raise ValueError("an sbatch option is one line")
        return self
