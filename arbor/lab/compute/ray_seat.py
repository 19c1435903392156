"""The Ray actor that holds one job's CPUs and GPUs. Ray decides where it starts.

This module travels to the worker whole, and imports nothing of Arbor's. So a seat can report that
its machine has another Arbor, or none.
"""

import hashlib
import importlib.util
import os
import threading
import time
from pathlib import Path
from typing import Any

PATIENCE = 120  # seconds without a renewal, after which a seat gives itself up
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def code_digest() -> str | None:
    """Return the digest of the source of this machine's Arbor, or None if it has none."""
    spec = importlib.util.find_spec("arbor")
    if spec is None or spec.origin is None:
        return None
    package = Path(spec.origin).parent
    in_wheel = package / "_bundled"
    stages = (in_wheel if in_wheel.is_dir() else package.parent) / "stages"
    files = [*package.rglob("*.py"), *package.rglob("*.toml")]
    files = sorted(file for file in files if in_wheel not in file.parents)
    digest = hashlib.sha256()
    for file in [*files, *sorted(stages.rglob("*.py"))]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


class Seat:
    """It outlives the study's process, for as long as the job's worker renews it."""

    def __init__(self) -> None:
        import ray

        self._context = ray.get_runtime_context()
        self._renewed_at = time.monotonic()
        own_handle = self._context.current_actor
        threading.Thread(target=self._expire, args=(own_handle,), daemon=True).start()

    def describe(self) -> tuple[str, str | None, dict[str, str]]:
        """Return its machine's id, the digest of Arbor there, and the variables for its job."""
        if self._context.get_accelerator_ids().get("GPU"):
            variables = {name: os.environ[name] for name in _GPU_VARIABLES if name in os.environ}
        else:  # the machine's GPUs are other jobs'
            variables = dict.fromkeys(_GPU_VARIABLES, "")
        if "OMP_NUM_THREADS" in os.environ:  # Ray sets it to the number of the seat's CPUs
            variables["OMP_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"]
        return self._context.get_node_id(), code_digest(), variables

    def renew(self) -> None:
        self._renewed_at = time.monotonic()

    def _expire(self, own_handle: Any) -> None:
        import ray

        while time.monotonic() - self._renewed_at < PATIENCE:
            time.sleep(1)
        ray.kill(own_handle)
