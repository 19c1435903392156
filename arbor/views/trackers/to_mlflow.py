"""MLflow, in which a study is a parent run and its nodes are the child runs."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from arbor.lab import preflight
from arbor.views.trackers.protocol import Group, Run

_KEY = "arbor.key"
_USUAL_SERVER = "http://127.0.0.1:5000"
# Without these, MLflow opens its view for traces of language models, which lists no runs.
_FOR_TRAININGS = {"mlflow.experimentKind": "custom_model_development"}
_VIEW = {"workflowType": "machine_learning"}
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/]*@|\?.*")
_NOT_IN_NAMES = re.compile(r"[^\w./ -]")
_MAX_NAME_LENGTH = 240
_LARGEST_STEP = 2**63 - 1


class Mlflow:
    title = "MLflow"

    def __init__(self, group: Group) -> None:
        self._group = group
        self._artifacts: str | None = None  # the server's own choice
        address = os.environ.get("MLFLOW_TRACKING_URI")
        shown = _LOGIN_IN_ADDRESS.sub("", address or "")
        if not address:  # MLflow's own default would put files among the user's
            preflight.ignore_contents(group.folder)
            address = f"sqlite:///{group.folder}/mlflow.db"
            shown = f"sqlite:///{group.shown_folder}/mlflow.db"
            self._artifacts = (group.folder / "mlartifacts").as_uri()
        self._client: Any = MlflowClient(address)
        self._experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
        self._experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or group.project
        self.destination = f"{shown} {self._experiment_id or self._experiment_name}"
        self.group_url = ""
        self.command = ""
        if shown.startswith(("http://", "https://")):
            self._server = shown.rstrip("/")
        elif shown.startswith("databricks"):
            self._server = ""
        else:
            self._server = _USUAL_SERVER
            self.command = f"mlflow server --backend-store-uri {shlex.quote(shown)}"

    def send(self, run: Run) -> str:
        tags = {
            **run.labels,
            "study": self._group.name,
            "mlflow.parentRunId": self._parent,
            "mlflow.runName": run.name,
            "mlflow.note.content": run.description,
            "mlflow.source.name": self._group.project,
        }
        if run.commit:
            tags["mlflow.source.git.commit"] = run.commit
        stored = self._find_or_create(run.key, run.name, run.began, tags)
        id = stored.info.run_id
        if stored.info.lifecycle_stage == "deleted":  # by the user, who doesn't want it back
            return ""
        self._client.log_batch(id, tags=[RunTag(name, text) for name, text in tags.items()])
        if stored.info.status == "RUNNING":  # it is new, or a kill cut it short
            self._add_data(id, run, stored.data.params)
            status = "FAILED" if run.has_failed else "FINISHED"
            self._client.set_terminated(id, status, _milliseconds(run.ended))
        return self._url(f"runs/{id}", {})

    @cached_property
    def _experiment(self) -> str:
        if self._experiment_id:
            return self._experiment_id
        found = self._client.get_experiment_by_name(self._experiment_name)
        if found:
            return str(found.experiment_id)
        id = self._client.create_experiment(self._experiment_name, self._artifacts, _FOR_TRAININGS)
        return str(id)

    @cached_property
    def _parent(self) -> str:
        group = self._group
        tags = {"study": group.name, "mlflow.note.content": group.description}
        info = self._find_or_create(group.id, f"Study {group.name}", group.began, tags).info
        if info.lifecycle_stage != "deleted":  # it is never left running, as a kill would leave it
            self._client.set_terminated(info.run_id, end_time=_milliseconds(group.latest))
        nodes = {"searchFilter": f"tags.`mlflow.parentRunId` = '{info.run_id}'"}
        self.group_url = self._url("runs", nodes)
        return str(info.run_id)

    def _find_or_create(self, key: str, name: str, began: float, tags: dict[str, str]) -> Any:
        experiment = self._experiment
        found = self._client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'", ViewType.ALL, 1)
        if found:
            return found[0]
        return self._client.create_run(experiment, _milliseconds(began), tags | {_KEY: key}, name)

    def _add_data(self, id: str, run: Run, known_params: dict[str, str]) -> None:
        """Log the settings, metrics and pictures. MLflow keeps a point that it gets twice once."""
        params = []
        for name, value in zip(_valid_names(run.settings), run.settings.values(), strict=True):
            if name not in known_params:
                params.append(Param(name, str(value)))

        series = [[(0.0, value)] for value in run.metrics.values()]
        series += [curve.points for curve in run.curves]
        names = _valid_names([*run.metrics, *(curve.name for curve in run.curves)])
        time = _milliseconds(run.ended)
        metrics = []
        for name, points in zip(names, series, strict=True):
            for order, (x, value) in enumerate(points):
                step = max(-_LARGEST_STEP, min(round(x), _LARGEST_STEP))
                # The time keeps points with one step in their order.
                metrics.append(Metric(name, value, time - len(points) + order, step))
        self._client.log_batch(id, metrics=metrics, params=params)

        if run.pictures:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in run.pictures.items():
                    Path(folder, name).write_bytes(content)
                self._client.log_artifacts(id, folder)

    def _url(self, page: str, options: dict[str, str]) -> str:
        if not self._server:
            return ""
        query = urlencode(_VIEW | options, quote_via=quote)
        return f"{self._server}/#/experiments/{self._experiment}/{page}?{query}"


def _milliseconds(time: float) -> int:
    return round(time * 1000)


def _valid_names(names: Iterable[str]) -> list[str]:
    """Return a different name for each, which MLflow takes: a plain relative path."""
    valid: dict[str, None] = {}
    for name in names:
        parts = _NOT_IN_NAMES.sub("_", name)[:_MAX_NAME_LENGTH].split("/")
        new = "/".join(part.strip(". ") or "_" for part in parts)
        if new in valid:
            new += f"_{len(valid) + 1}"
        valid[new] = None
    return list(valid)
