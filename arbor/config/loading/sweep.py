"""`arbor run -m`: one job for each combination of values, started by a Hydra launcher."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import cycle, islice, product
from math import ceil, prod
from pathlib import Path
from typing import Any, TypeVar

import hydra
from filelock import FileLock, Timeout
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException, MissingConfigException
from pydantic import SecretStr

from arbor.config.loading import groups, overrides
from arbor.config.loading.compose import compose, hydra_session
from arbor.config.loading.files import to_yaml
from arbor.config.settings import LANE, Invocation, Settings
from arbor.errors import UsageError
from arbor.text import did_you_mean, one_line

T = TypeVar("T")
MAX_JOBS = 1000
_SPARE_MINUTES = 10
_KEYS_VARIABLE = "ARBOR_SWEEP_API_KEY"


def sweep(invocation: Invocation, job: Callable[[Settings, list[str]], T]) -> list[T]:
    """Every job's result, in order. A job gets its settings and the overrides that vary."""
    plans = [
        (compose(invocation.model_copy(update={"overrides": chosen})), varying)
        for chosen, varying in _combinations(invocation)
    ]
    api_keys = [
        key and key.get_secret_value()
        for key in (settings.config.llm.api_key for settings, _ in plans)
    ]
    arguments = [*filter(overrides.is_for_hydra, invocation.overrides)]
    longest = max(settings.config.budget.time for settings, _ in plans)
    with hydra_session() as session:
        arguments = [*_defaults(arguments, invocation.cwd, longest), *arguments]
        own = hydra.compose("sweep", arguments, return_hydra_config=True).hydra
        folder, lanes = Path(own.sweep.dir).absolute(), _side_by_side(own.launcher, len(plans))
        app = session.hydra
    assert app
    _write_settings(folder, plans)
    keyless = [(_with_key(settings, None), varying) for settings, varying in plans]
    jobs = partial(_launched, job, keyless, [folder / f"lane-{lane}.lock" for lane in range(lanes)])
    os.environ[_KEYS_VARIABLE] = json.dumps(api_keys)
    try:
        batches = app.multirun(
            "sweep", jobs, [*arguments, f"job=range({len(plans)})"], with_log_configuration=False
        )
    finally:
        del os.environ[_KEYS_VARIABLE]
    return [result.return_value for batch in batches for result in batch]


def _side_by_side(launcher: Any, jobs: int) -> int:
    """How many run at once on this machine. A cluster gives each job GPUs of its own."""
    if "n_jobs" in launcher:
        from joblib import effective_n_jobs

        return min(jobs, int(effective_n_jobs(launcher.n_jobs)))
    return jobs if launcher["_target_"].endswith("LocalLauncher") else 1


def _launched(
    job: Callable[[Settings, list[str]], T],
    plans: list[tuple[Settings, list[str]]],
    lanes: list[Path],
    config: Any,
) -> T:
    """What the launcher calls. Submitit pickles it to disk, so API keys travel in the environment instead."""
    settings, varying = plans[config.job]
    with _free_lane(lanes) if len(lanes) > 1 else nullcontext():
        return job(_with_key(settings, json.loads(os.environ[_KEYS_VARIABLE])[config.job]), varying)


@contextmanager
def _free_lane(lanes: list[Path]) -> Iterator[None]:
    for number, lock in cycle(enumerate(map(FileLock, lanes))):
        with suppress(Timeout):
            lock.acquire(timeout=0.01)
            os.environ[LANE] = f"{number}/{len(lanes)}"
            break
    try:
        yield
    finally:
        del os.environ[LANE]
        lock.release()


def _with_key(settings: Settings, key: str | None) -> Settings:
    llm = settings.config.llm.model_copy(update={"api_key": SecretStr(key) if key else None})
    invocation = settings.invocation and Invocation(**settings.invocation.without_secrets())
    return replace(
        settings, config=settings.config.model_copy(update={"llm": llm}), invocation=invocation
    )


def _combinations(invocation: Invocation) -> Iterator[tuple[list[str], list[str]]]:
    """Each job's overrides, and those of them that vary."""
    ours = [override for override in invocation.overrides if not overrides.is_for_hydra(override)]
    last = {override.partition("=")[0]: index for index, override in enumerate(ours)}
    axes = [_values(ours[index], invocation.cwd) for index in sorted(last.values())]
    if prod(map(len, axes)) > MAX_JOBS:
        raise UsageError(
            f"This sweep has more than {MAX_JOBS} jobs, which is the limit. Sweep over fewer values."
        )
    for chosen in product(*axes):
        yield (
            list(chosen),
            [value for value, axis in zip(chosen, axes, strict=True) if len(axis) > 1],
        )


def _values(override: str, cwd: Path) -> list[str]:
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
    if isinstance(pattern := parsed.value(), Glob):
        values = pattern.filter(list(groups.options(name, cwd)))
    else:
        values = list(islice(parsed.sweep_string_iterator(), MAX_JOBS + 1))
    if not values:
        raise UsageError(f"{one_line(override)} gives no values to sweep over.")
    return [f"{name}={value}" for value in values]


def _defaults(arguments: list[str], cwd: Path, seconds: float) -> list[str]:
    try:
        launcher = hydra.compose("sweep", arguments, return_hydra_config=True).hydra.launcher
    except MissingConfigException as error:
        wanted = str(error.missing_cfg_file)
        raise UsageError(
            f"Hydra has no {wanted}. {did_you_mean(wanted.rpartition('/')[2], error.options or [])} "
            "The joblib and submitit launchers come with: pip install 'arbor-dvc[cluster]'"
        ) from None
    except HydraException as error:
        raise UsageError(one_line(str(error), 300)) from None
    defaults = []
    by_submitit = "submitit_folder" in launcher
    if by_submitit:  # its own limit of an hour would cut a study short
        defaults.append(f"hydra.launcher.timeout_min={ceil(seconds / 60) + _SPARE_MINUTES}")
    if not any(argument.startswith("hydra.sweep.dir=") for argument in arguments):
        if by_submitit and re.search(r"\$\{|%[jtAa]", str(cwd)):
            raise UsageError(
                f"Submitit would expand the ${{ or % in {cwd}. Add hydra.sweep.dir=ANOTHER_FOLDER."
            )
        defaults.append(
            overrides.quoted("hydra.sweep.dir", str(_new_folder(cwd)).replace("${", "\\${"))
        )
    return defaults


def _new_folder(cwd: Path) -> Path:
    sweeps = cwd / ".arbor" / "sweeps"
    sweeps.mkdir(parents=True, exist_ok=True)
    (sweeps / ".gitignore").write_text("*\n")
    return Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=sweeps))


def _write_settings(folder: Path, plans: list[tuple[Settings, list[str]]]) -> None:
    for number, (settings, varying) in enumerate(plans):
        (folder / str(number)).mkdir(parents=True, exist_ok=True)
        for name, data in (
            ("config.yaml", settings.config.without_secrets()),
            ("overrides.yaml", varying),
        ):
            (folder / str(number) / name).write_text(to_yaml(data), encoding="utf-8")
