"""The GPUs that a study may use, and the variables that show a command some of them."""

import os
import re
import subprocess
from dataclasses import dataclass, field, replace

from arbor.config.settings import LANE_VARIABLE

VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Gpus:
    names: list[str] = field(default_factory=list)
    variables: tuple[str, ...] = ()
    also: dict[str, str] = field(default_factory=dict)
    is_shared: bool = False  # with another study

    def showing(self, names: list[str]) -> dict[str, str]:
        return dict.fromkeys(self.variables, ",".join(names)) | self.also


def visible_gpus() -> Gpus:
    """Studies of a sweep that run side by side divide the machine's among them."""
    gpus, (lane, lanes) = (
        _on_this_machine(),
        map(int, os.environ.get(LANE_VARIABLE, "0/1").split("/")),
    )
    each = max(1, len(gpus.names) // lanes)
    first = lane * each % max(1, len(gpus.names))
    return replace(
        gpus, names=gpus.names[first : first + each], is_shared=0 < len(gpus.names) < lanes
    )


def _on_this_machine() -> Gpus:
    """By their numbers, since vLLM and DeepSpeed can't read a UUID."""
    for variable in (variable for variable in VARIABLES if variable in os.environ):
        names = [
            name
            for entry in os.environ[variable].split(",")
            if (name := entry.strip()) not in ("", "-1")
        ]
        return Gpus(
            names, VARIABLES[:2] if variable == VARIABLES[0] else (variable,)
        )  # vLLM wants those two equal
    if names := _listed(r"(?m)^(\d+)$", "nvidia-smi", "--query-gpu=index", "--format=csv,noheader"):
        return Gpus(
            names, ("CUDA_VISIBLE_DEVICES",), {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        )  # as nvidia-smi counts
    cards = _listed(r'"gpu": *(\d+)', "amd-smi", "list", "--json") or _listed(
        r'"card(\d+)"', "rocm-smi", "-i", "--json"
    )
    return Gpus([str(number) for number in range(len(cards))], VARIABLES[:2])


def _listed(pattern: str, *command: str) -> list[str]:
    try:
        return re.findall(
            pattern, subprocess.run(command, capture_output=True, text=True, check=True).stdout
        )
    except (OSError, subprocess.CalledProcessError):
        return []
