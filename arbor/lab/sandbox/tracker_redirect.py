"""Leads MLflow and W&B to a command's private logs, even where its code names a server.

Each command gets a copy of this file as `sitecustomize.py`, so it runs at the start of every Python
3, whatever its version. It imports nothing that Python hasn't loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

MLFLOW_STORE = "ARBOR_MLFLOW_STORE"
WANDB_STORE = "ARBOR_WANDB_STORE"


def _fix_mlflow_address(module: "Any") -> None:
    store = os.environ[MLFLOW_STORE]
    set_tracking_uri = module.set_tracking_uri
    module.set_tracking_uri = lambda uri: set_tracking_uri(store)
    module.get_tracking_uri = lambda: store
    module._resolve_tracking_uri = lambda tracking_uri=None: store  # for `MlflowClient(uri)`


def _drop_unknown_mlflow_ids(module: "Any") -> None:
    """Begin a new run where the code names a run or an experiment of the user's own tracker."""
    from functools import wraps

    start_run = module.start_run

    def if_known(look_up: "Callable[[str], object]", id: "str | None") -> "str | None":
        try:
            return id if id and look_up(id) else None
        except module.MlflowException:
            return None

    @wraps(start_run)
    def start(
        run_id: "Any" = None, experiment_id: "Any" = None, *args: "Any", **kw: "Any"
    ) -> "Any":
        run_id = if_known(module.get_run, run_id)
        experiment_id = if_known(module.get_experiment, experiment_id and str(experiment_id))
        return start_run(run_id, experiment_id, *args, **kw)

    module.start_run = start


def _keep_wandb_offline(module: "Any") -> None:
    from functools import wraps

    store = os.environ[WANDB_STORE]
    init = module.init

    @wraps(init)
    def init_offline(*args: "Any", **options: "Any") -> "Any":
        mode = options.get("mode") or os.environ.get("WANDB_MODE")
        options["mode"] = "disabled" if mode == "disabled" else "offline"
        if "dir" in options or not args:
            options["dir"] = store
        return init(*args, **options)

    module.init = init_offline


def _skip_wandb_login(module: "Any") -> None:
    module.login = lambda *args, **options: True


class _Patcher:
    """A finder of modules, which changes each of the given ones as soon as it has been loaded."""

    def __init__(self, patches: "dict[str, Callable[[Any], None]]") -> None:
        self._patches = patches

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        patch = self._patches.get(name)
        if not patch:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if not spec:
            return None
        loader: Any = spec.loader
        load = loader.exec_module

        def load_and_patch(module: "Any") -> None:
            load(module)
            if module.__name__ == name:  # one loader may serve a whole archive
                patch(module)

        loader.exec_module = load_and_patch
        return spec


def _install() -> None:
    patches: dict[str, Callable[[Any], None]] = {}
    if MLFLOW_STORE in os.environ:
        patches["mlflow.tracking._tracking_service.utils"] = _fix_mlflow_address
        patches["mlflow.tracking.fluent"] = _drop_unknown_mlflow_ids
    if WANDB_STORE in os.environ:
        patches["wandb.sdk.wandb_init"] = _keep_wandb_offline
        patches["wandb.sdk.wandb_login"] = _skip_wandb_login
    sys.meta_path.insert(0, _Patcher(patches))


def _run_the_installations_own() -> None:
    """Leave the search path as it would be without this file, and run the one that it shadows."""
    sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


if __name__ == "sitecustomize":
    _install()
    _run_the_installations_own()
