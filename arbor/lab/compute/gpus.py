"""The GPUs that a study may use, and the variables that show a command some of them."""

import os
import re
import subprocess
from dataclasses import dataclass, field, replace

from arbor.config.settings import LANE_VARIABLE

_HIP = "HIP_VISIBLE_DEVICES"
_CUDA = "CUDA_VISIBLE_DEVICES"
VARIABLES = (_HIP, _CUDA, "ROCR_VISIBLE_DEVICES")
_AMD_VARIABLES = (_HIP, _CUDA)  # vLLM wants these two equal


@dataclass(frozen=True)
class Gpus:
    """Some of the machine's GPUs, and the variables that pick among them."""

    names: list[str] = field(default_factory=list)
    variables: tuple[str, ...] = ()
    fixed_variables: dict[str, str] = field(default_factory=dict)
    is_shared: bool = False  # with another study

    def showing(self, names: list[str]) -> dict[str, str]:
        """Return the variables that show a command only these GPUs."""
        return dict.fromkeys(self.variables, ",".join(names)) | self.fixed_variables


def visible_gpus() -> Gpus:
    """Return this study's GPUs. Studies of a sweep that run side by side divide the machine's."""
    gpus = _on_this_machine()
    count = len(gpus.names)
    lane, lanes = map(int, os.environ.get(LANE_VARIABLE, "0/1").split("/"))
    per_lane = max(1, count // lanes)
    first = lane * per_lane % max(1, count)
    return replace(gpus, names=gpus.names[first : first + per_lane], is_shared=0 < count < lanes)


def _on_this_machine() -> Gpus:
    """Return the GPUs by their numbers, since vLLM and DeepSpeed can't read a UUID."""
    for variable in VARIABLES:
        if variable in os.environ:
            return _named_by(variable)

    numbers = _listed(r"(?m)^(\d+)$", "nvidia-smi", "--query-gpu=index", "--format=csv,noheader")
    if numbers:
        return Gpus(numbers, (_CUDA,), {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})  # as nvidia-smi counts

    cards = _listed(r'"gpu": *(\d+)', "amd-smi", "list", "--json")
    if not cards:
        cards = _listed(r'"card(\d+)"', "rocm-smi", "-i", "--json")
    return Gpus([str(number) for number in range(len(cards))], _AMD_VARIABLES)


def _named_by(variable: str) -> Gpus:
    entries = [entry.strip() for entry in os.environ[variable].split(",")]
    names = [entry for entry in entries if entry not in ("", "-1")]
    return Gpus(names, _AMD_VARIABLES if variable == _HIP else (variable,))


def _listed(pattern: str, *command: str) -> list[str]:
    """Return the matches in a program's output, or none if it is missing or fails."""
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    return re.findall(pattern, output)
