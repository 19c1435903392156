"""Runs `arbor run -m`: one job for each combination of values, started by a Hydra launcher."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice, product
from math import ceil, prod
from pathlib import Path
from typing import Any, TypeVar

import hydra
from filelock import BaseFileLock, FileLock, Timeout
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException, MissingConfigException
from pydantic import SecretStr

from arbor.config.loading import groups, overrides
from arbor.config.loading.compose import compose
from arbor.config.loading.files import to_yaml
from arbor.config.loading.merging import hydra_session
from arbor.config.settings import LANE_VARIABLE, Invocation, Settings
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

T = TypeVar("T")
MAX_JOBS = 1000
_SPARE_MINUTES = 10
_LOCK_WAIT_SECONDS = 0.01
# Submitit pickles each job to disk, so the API keys travel in this variable instead.
_KEYS_VARIABLE = "ARBOR_SWEEP_API_KEY"


@dataclass(frozen=True)
class _Plan:
    """One job of a sweep."""

    settings: Settings
    varying: list[str]  # the overrides that differ between the jobs


def sweep(invocation: Invocation, job: Callable[[Settings, list[str]], T]) -> list[T]:
    """Run every job, and return the results in order.

    A job gets its settings and the overrides that vary.
    """
    plans = _plan_jobs(invocation)
    arguments = [text for text in invocation.overrides if overrides.is_for_hydra(text)]
    longest_seconds = max(plan.settings.config.budget.time for plan in plans)
    with hydra_session() as session:
        arguments = [*_default_arguments(arguments, invocation.cwd, longest_seconds), *arguments]
        hydra_config = _hydra_config(arguments)
        folder = Path(hydra_config.sweep.dir).absolute()
        lane_count = _count_lanes(hydra_config.launcher, len(plans))
        app = session.hydra
    assert app
    _write_settings(folder, plans)

    lane_files = [folder / f"lane-{lane}.lock" for lane in range(lane_count)]
    keyless = [_Plan(_with_api_key(plan.settings, None), plan.varying) for plan in plans]
    run_job = partial(_run_job, job, keyless, lane_files)
    arguments.append(f"job=range({len(plans)})")
    os.environ[_KEYS_VARIABLE] = json.dumps([_api_key(plan.settings) for plan in plans])
    try:
        batches = app.multirun("sweep", run_job, arguments, with_log_configuration=False)
    finally:
        del os.environ[_KEYS_VARIABLE]
    return [result.return_value for batch in batches for result in batch]


def _plan_jobs(invocation: Invocation) -> list[_Plan]:
    """Compose the settings of every combination, so that a bad one is refused before any runs."""
    last_overrides: dict[str, str] = {}
    for override in invocation.overrides:
        if not overrides.is_for_hydra(override):
            name = override.partition("=")[0]
            last_overrides.pop(name, None)  # so that the order is that of the last mention
            last_overrides[name] = override
    axes = [_expand(override, invocation.cwd) for override in last_overrides.values()]
    if prod(len(axis) for axis in axes) > MAX_JOBS:
        raise UsageError(
            f"This sweep has more than {MAX_JOBS} jobs, which is the limit. "
            "Sweep over fewer values."
        )

    plans = []
    for chosen in product(*axes):
        settings = compose(invocation.model_copy(update={"overrides": list(chosen)}))
        varying = [override for override, axis in zip(chosen, axes, strict=True) if len(axis) > 1]
        plans.append(_Plan(settings, varying))
    return plans


def _expand(override: str, cwd: Path) -> list[str]:
    """Return one override for each value that this one sweeps over."""
    parsed = overrides.parse(override)
    name = parsed.get_key_element()
    if not parsed.is_sweep_override():
        return [override]
    if "api_key" in override:
        raise UsageError(
            "A sweep can't vary the API key, because what varies is printed. Give one key."
        )
    if parsed.is_interval_sweep():
        raise UsageError(
            f"{name}: an interval has no list of values. Write a,b,c or range(start,stop,step)."
        )
    pattern = parsed.value()
    if isinstance(pattern, Glob):
        values = pattern.filter(list(groups.options(name, cwd)))
    else:
        values = list(islice(parsed.sweep_string_iterator(), MAX_JOBS + 1))
    if not values:
        raise UsageError(f"{one_line(override)} gives no values to sweep over.")
    return [f"{name}={value}" for value in values]


def _hydra_config(arguments: list[str]) -> Any:
    """Return Hydra's own settings: those of conf/sweep.yaml, with the arguments on top."""
    try:
        return hydra.compose("sweep", arguments, return_hydra_config=True).hydra
    except MissingConfigException as error:
        missing = str(error.missing_cfg_file)
        advice = did_you_mean(missing.rpartition("/")[2], error.options or [])
        raise UsageError(
            f"Hydra has no {missing}. {advice} "
            "The joblib and submitit launchers come with an extra. In Arbor's checkout: "
            "pip install '.[cluster]'"
        ) from None
    except HydraException as error:
        raise UsageError(one_line(str(error), 300)) from None


def _default_arguments(arguments: list[str], cwd: Path, longest_seconds: float) -> list[str]:
    """Return the launcher's time limit, and a new folder for the sweep unless one is given."""
    defaults = []
    is_submitit = "submitit_folder" in _hydra_config(arguments).launcher
    if is_submitit:
        # Its own limit of an hour would cut a study short.
        minutes = ceil(longest_seconds / 60) + _SPARE_MINUTES
        defaults.append(f"hydra.launcher.timeout_min={minutes}")
    if any(argument.startswith("hydra.sweep.dir=") for argument in arguments):
        return defaults
    if is_submitit and re.search(r"\$\{|%[jtAa]", str(cwd)):
        raise UsageError(
            f"Submitit would expand the ${{ or % in {cwd}. Add hydra.sweep.dir=ANOTHER_FOLDER."
        )
    escaped_folder = str(_make_sweep_folder(cwd)).replace("${", "\\${")
    defaults.append(overrides.quoted("hydra.sweep.dir", escaped_folder))
    return defaults


def _make_sweep_folder(cwd: Path) -> Path:
    sweeps = cwd / ".arbor" / "sweeps"
    sweeps.mkdir(parents=True, exist_ok=True)
    (sweeps / ".gitignore").write_text("*\n")
    return Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=sweeps))


def _write_settings(folder: Path, plans: list[_Plan]) -> None:
    for number, plan in enumerate(plans):
        job_folder = folder / str(number)
        job_folder.mkdir(parents=True, exist_ok=True)
        config = plan.settings.config.without_secrets()
        (job_folder / "config.yaml").write_text(to_yaml(config), encoding="utf-8")
        (job_folder / "overrides.yaml").write_text(to_yaml(plan.varying), encoding="utf-8")


def _count_lanes(launcher: Any, job_count: int) -> int:
    """Return how many jobs run at once on this machine. A cluster gives each GPUs of its own."""
    if "n_jobs" in launcher:
        from joblib import effective_n_jobs

        return min(job_count, int(effective_n_jobs(launcher.n_jobs)))
    if launcher["_target_"].endswith("LocalLauncher"):
        return job_count
    return 1


def _run_job(
    job: Callable[[Settings, list[str]], T], plans: list[_Plan], lane_files: list[Path], config: Any
) -> T:
    """Run the job that the launcher names in `config`."""
    plan = plans[config.job]
    api_keys = json.loads(os.environ[_KEYS_VARIABLE])
    settings = _with_api_key(plan.settings, api_keys[config.job])
    if len(lane_files) == 1:
        return job(settings, plan.varying)
    with _hold_lane(lane_files):
        return job(settings, plan.varying)


@contextmanager
def _hold_lane(lane_files: list[Path]) -> Iterator[None]:
    """Take a free lane, and name it in the environment, from which the job gets its GPUs."""
    lane, lock = _wait_for_lane(lane_files)
    os.environ[LANE_VARIABLE] = f"{lane}/{len(lane_files)}"
    try:
        yield
    finally:
        del os.environ[LANE_VARIABLE]
        lock.release()


def _wait_for_lane(lane_files: list[Path]) -> tuple[int, BaseFileLock]:
    locks = [FileLock(file) for file in lane_files]
    while True:
        for lane, lock in enumerate(locks):
            with suppress(Timeout):
                lock.acquire(timeout=_LOCK_WAIT_SECONDS)
                return lane, lock


def _api_key(settings: Settings) -> str | None:
    key = settings.config.llm.api_key
    return key.get_secret_value() if key else None


def _with_api_key(settings: Settings, key: str | None) -> Settings:
    """Return the settings with this key, and with no secret in their invocation."""
    secret = SecretStr(key) if key else None
    llm = settings.config.llm.model_copy(update={"api_key": secret})
    config = settings.config.model_copy(update={"llm": llm})
    invocation = settings.invocation
    if invocation:
        invocation = Invocation(**invocation.without_secrets())
    return replace(settings, config=config, invocation=invocation)
