"""What goes to a Ray worker, and which workers are taken. No cluster is needed for these."""

import asyncio
import os
import socket
from contextlib import closing
from itertools import chain, repeat
from unittest.mock import DEFAULT, Mock

import pytest
from pydantic import ValidationError

from arbor.config import Config
from arbor.errors import LabError, UsageError
from arbor.lab.compute import ray
from arbor.lab.compute.ray import Machine
from arbor.lab.compute.ray_seat import code_digest
from arbor.lab.ray import files, project_copy
from arbor.lab.ray.files import Entry, FileChanged, Outbox, Store, batches, changes, sizes_in
from arbor.lab.ray.messages import Fitness, Terms
from arbor.lab.ray.placing import Placer
from arbor.lab.ray_worker import closing_off, fitness
from tests.conformance.test_seams import open_lab
from tests.support.projects import Project, needs_sandbox


def send(outbox, store, listing):
    """Send what the store lacks, and return how many bytes that took."""
    sizes = sizes_in(listing)
    sent = 0
    for pieces in batches({digest: sizes[digest] for digest in store.missing(sizes)}):
        contents = outbox.read(pieces)
        store.write(pieces, contents)
        sent += sum(map(len, contents))
    return sent


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", tmp_path / "drafts")


@pytest.fixture
def here(tmp_path):
    (tmp_path / "here").mkdir()
    return tmp_path / "here"


def test_a_folder_arrives_whole_in_pieces_and_no_file_travels_twice(
    here, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "_BATCH_BYTES", 4)
    (here / "a/empty").mkdir(parents=True)
    for name, text in {
        "a/long": "0123456789",
        "twin": "0123456789",
        "none": "",
        "run": "x",
    }.items():
        (here / name).write_text(text)
    (here / "run").chmod(0o755)
    (here / "link").symlink_to(tmp_path)
    os.mkfifo(here / "pipe")
    outbox = Outbox()
    listing = outbox.add_folder(here)
    assert sorted(listing) == ["a", "a/empty", "a/long", "link", "none", "run", "twin"]
    assert (send(outbox, store, listing), send(outbox, store, listing)) == (11, 0)

    there = tmp_path / "there"
    there.mkdir()
    store.lay_out(there, [], listing)
    assert Outbox().add_folder(there) == listing

    (here / "twin").unlink()
    (here / "none").write_text("now")
    later = outbox.add_folder(here)
    assert send(outbox, store, later) == 3
    store.lay_out(there, *changes(listing, later))
    assert Outbox().add_folder(there) == later


@pytest.mark.parametrize("becomes_link", [False, True])
def test_a_file_that_is_replaced_on_its_way_is_not_stored(here, store, tmp_path, becomes_link):
    (here / "a").write_text("first")
    outbox = Outbox()
    listing = outbox.add_folder(here)
    (here / "a").rename(tmp_path / "elsewhere")
    if becomes_link:
        (here / "a").symlink_to(tmp_path / "elsewhere")
    else:
        (here / "a").write_text("other")
    with pytest.raises(FileChanged):
        send(outbox, store, listing)
    assert store.missing(sizes_in(listing)) == [listing["a"].content]


def test_nothing_is_laid_out_beyond_its_folder(here, store, tmp_path):
    with pytest.raises(LabError, match="leads out"):
        store.lay_out(here, [], {"../beside": Entry("folder")})
    store.lay_out(here, [], {"way": Entry("link", str(tmp_path)), "way/beside": Entry("folder")})
    assert not (tmp_path / "beside").exists()


def data_of(project):
    with closing(open_lab(project)) as lab:
        return project_copy.data_of(lab.project, lab.seal, Outbox()).listing


def linked_to_outside(tmp_path, **task):
    outside = Project(tmp_path / "outside", ignored={"d/dev.csv": "1", "d/test.csv": "2"}).path
    ignored = {"data/a": "3", "data/.env": "KEY=1", ".venv/pyvenv.cfg": "", "held.csv": "4"}
    project = Project(tmp_path / "repo", {".gitignore": "/arbor.yaml\n/data\n"}, ignored, task=task)
    (project.path / "data/far").symlink_to(outside / "d")
    (project.path / "data/near").symlink_to(project.path / "held.csv")
    return project


def test_data_is_sent_without_secrets_and_environments_and_with_what_links_lead_to(tmp_path):
    listing = data_of(linked_to_outside(tmp_path, hidden=["held.csv", "data/far/test.csv"]))
    sent = sorted(name for name, entry in listing.items() if entry.kind == "file")
    assert sent == ["data/a", "data/far/dev.csv", "data/far/test.csv", "held.csv"]
    assert listing["data/near"] == Entry("link", "../held.csv")


def test_a_held_out_file_is_never_copied_under_a_name_that_is_not_held_out(tmp_path):
    project = linked_to_outside(tmp_path, hidden=[str(tmp_path / "outside/d/test.csv")])
    with pytest.raises(UsageError, match=r"data/far/test\.csv is ") as refusal:
        data_of(project)
    assert "test.csv" not in refusal.value.public


def test_files_in_git_lfs_are_refused(tmp_path):
    project = Project(tmp_path, {".gitattributes": "*.bin filter=lfs\n", "model.bin": "weights"})
    with closing(open_lab(project)) as lab, pytest.raises(UsageError, match=r"LFS.*model\.bin"):
        project_copy.base_of(lab.project)


def test_a_worker_is_told_neither_the_models_key_nor_the_notifications():
    config = Config(llm={"model": "m", "api_key": "sk-123456789"}, notify=["json://token@x"])
    terms = project_copy.terms_for(config)
    assert (terms.config.llm.api_key, terms.config.notify, terms.variables) == (None, [], {})


@pytest.mark.parametrize(
    "compute", [{"address": "http://head:8265"}, {"address": "head"}, {"resources": {"GPU": 1}}]
)
def test_settings_that_ray_would_misread_are_refused(compute):
    with pytest.raises(ValidationError):
        Config(compute={"kind": "ray", **compute})


def test_an_address_at_which_nothing_listens_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        cluster = ray.RayCluster(Config(compute={"kind": "ray", "address": address}), "study")
        with pytest.raises(UsageError, match=f"at {address}.*compute=local"):
            cluster.connect()
        cluster.cancel_all()  # `arbor clean` goes on


@needs_sandbox
def test_a_worker_is_unfit_if_commands_could_use_ray_or_read_its_store(home):
    def problem(asks_for_token=True, **sandbox):
        return fitness.examine(Config(sandbox=sandbox), home / "w", asks_for_token).problem

    assert "no token" in problem(asks_for_token=False)
    assert "held-out data" in problem(readable=["~"])
    assert problem(asks_for_token=False, mode="off") == problem(readable=["~/data"]) == ""


def test_the_users_own_checkout_is_closed_but_for_the_environment_that_ray_runs_in(here):
    for name in ("data/test", ".git", "envs/ray/lib", "envs/old"):
        (here / name).mkdir(parents=True)
    assert list(closing_off.all_but(here, needed=[])) == [here]
    closed = closing_off.all_but(here, needed=[here / "envs/ray"])
    assert list(closed) == [here / ".git", here / "data", here / "envs/old"]


class Cluster:
    """Stands in for Ray, which here puts a seat on the first machine that it may."""

    def __init__(self, **fitness):
        self.fitness = fitness
        self.code = dict.fromkeys(fitness, code_digest())

    def machines(self):
        return {id: Machine(id, id, id, {"CPU": 4}, "") for id in self.fitness}

    def machine(self, id):
        return self.machines()[id]

    def job_resources(self):
        return {"CPU": 1}

    def request_seat(self, request):
        id = request.only_on or next(id for id in self.fitness if id not in request.not_on)
        return Mock(request=request, **{"describe.remote.return_value": (id, self.code[id], {})})

    def worker(self, id, version):
        return Mock(**{"admit.remote.return_value": self.fitness[id]})


@pytest.fixture
def placer_of(tmp_path, monkeypatch):
    monkeypatch.setattr(ray, "answer", lambda value: asyncio.sleep(0, value))
    monkeypatch.setattr(ray, "end", Mock())
    return lambda cluster, **task: Placer(cluster, Terms(Config(task=task), {}), tmp_path / "kept")


def place(placer, is_evaluation=True):
    return asyncio.run(placer.place(is_evaluation, lambda seconds: None))


def test_unfit_machines_are_passed_over_and_named_if_no_other_is_left(placer_of):
    cluster = Cluster(bare=Fitness("it has no sandbox"), old=Fitness(), good=Fitness())
    cluster.code["old"] = "another"
    placer = placer_of(cluster)
    assert place(placer).machine.id == "good"
    del cluster.fitness["good"]
    with pytest.raises(UsageError, match=r"bare: it has no sandbox.\nold: it has other code"):
        place(placer)


def test_a_machine_with_other_packages_serves_only_once_it_sets_a_new_standard(placer_of):
    new = Fitness(packages=["torch-2"])
    old = Fitness(packages=["torch-1"])
    assert place(placer_of(Cluster(first=old))).machine.id == "first"
    cluster = Cluster(second=new, first=old)
    resumed = placer_of(cluster)
    assert (place(resumed).machine.id, resumed.standard.packages) == ("first", ["torch-1"])
    del cluster.fitness["first"]
    assert (place(resumed).machine.id, resumed.standard.packages) == ("second", ["torch-2"])


def test_an_exclusive_evaluation_takes_all_of_one_machine_also_after_a_resume(placer_of):
    place(placer_of(Cluster(first=Fitness()), eval={"exclusive": True}))
    resumed = placer_of(Cluster(second=Fitness(), first=Fitness()), eval={"exclusive": True})
    assert place(resumed).seat.request == ray.SeatRequest({"CPU": 4}, only_on="first")
    assert place(resumed, is_evaluation=False).seat.request == ray.SeatRequest({"CPU": 1})


def test_a_seat_that_is_refused_because_the_timings_machine_has_gone_is_no_loss(placer_of):
    cluster = Cluster(first=Fitness(), second=Fitness())
    placer = placer_of(cluster, metric={"timing": True})
    assert place(placer).machine.id == "first"

    gone = Mock(**{"describe.remote.side_effect": ray.WorkerLost})
    cluster.request_seat = Mock(
        wraps=cluster.request_seat, side_effect=chain([gone], repeat(DEFAULT))
    )
    cluster.forget_listing = lambda: cluster.fitness.pop("first")
    assert (place(placer).machine.id, placer.standard.timed_on) == ("second", "second")
