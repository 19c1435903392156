"""When a result of a stage is reused. DVC is left out here; test_thrifty_stages.py has it."""

import stat
import subprocess
from dataclasses import replace

import pytest

from arbor.lab import untrusted
from arbor.lab.dvc.objects import Objects, md5
from arbor.lab.evaluation.stage_cache import StageCache
from arbor.lab.evaluation.stages.code import StageCode
from arbor.lab.evaluation.stages.plan import StagePlan, Upstream, unseeded, varying
from arbor.lab.evaluation.stages.reach import Reach, param_values
from arbor.lab.evaluation.stages.shelf import Shelf
from arbor.lab.evaluation.stages.users_lock import LockedStage
from arbor.lab.repo import params
from arbor.lab.repo.pipeline import LockedHash, StageInputs
from arbor.lab.repo.reads import Reads

FILES = {
    "train.sh": ". ./helper.sh; sed -n 's/^depth: //p' params.yaml > model.txt",
    "helper.sh": "true",  # the stage reads it, and doesn't say so
    "params.yaml": "depth: 1\ncutoff: 1\nnobodys: 1\n",
    "report/score.sh": "true",
    "plot.sh": "echo 1 > plot.txt",
    "pack.sh": "cat model.txt > packed.txt",
}
STAGES = {
    "plot": StageInputs("sh plot.sh", ["plot.sh"], {}, outs=["plot.txt"]),
    "train": StageInputs("sh train.sh", ["train.sh"], {"params.yaml": ["depth"]}, ["model.txt"]),
    "pack": StageInputs("sh pack.sh", ["pack.sh", "model.txt"], {}, outs=["packed.txt"]),
    "score": StageInputs("true", ["report"], {"params.yaml": ["cutoff"]}),
}


class PlainCheckout:
    """As much of a `Checkout` as the cache uses."""

    has_resumed = False

    def __init__(self, root, files):
        self.root = root
        self.reads = None
        root.mkdir()
        for name, text in files.items():
            untrusted.write(root, name, text.encode())

    def entries(self):
        return untrusted.walk(self.root)

    def furnished(self):
        return set()

    def marks(self):
        names = [name for name, mode in self.entries() if not stat.S_ISDIR(mode)]
        statuses = {name: (self.root / name).stat() for name in names}
        return {name: (status.st_ino, status.st_ctime_ns) for name, status in statuses.items()}


class Pipeline:
    """Evaluates edits of some files, all with one shelf."""

    def __init__(self, folder, base=FILES):
        self.folder = folder
        self.base = base
        self.shelf = Shelf(folder / "shelf", Objects(folder / "cache"))
        self.notes = folder / "notes"
        self.said = []
        self._count = 0

    def run(self, edits=(), stages=("train",), reads=None, stage=(), **plan):
        """Return the stages that had to run."""
        edits = dict(edits)
        files = self.base | edits
        self._count += 1
        self.root = self.folder / str(self._count)
        checkout = PlainCheckout(self.root, files)
        checkout.reads = reads
        usual = StagePlan(
            self.notes,
            stages=STAGES,
            listing={name: f"100644 {text}" for name, text in files.items()},
            edited=list(edits),
            users_params=param_values(STAGES, lambda name: self.base[name].encode()),
            repo=self.root,
            is_baseline=not edits,
        )
        cache = StageCache(replace(usual, **plan), checkout)
        ran = []
        for name in stages:

            def run(name=name):
                ran.append(name)
                subprocess.check_call(STAGES[name].command, shell=True, cwd=self.root)

            upstream = replace(Upstream(name, "dev", name, [self.shelf]), **dict(stage))
            cache.restore_or_run(upstream, run, self.said.append)
        self.spared = cache.spared
        return ran

    def locked(self, **changes):
        """Return the settings of a stage that the user has run, whose model is `theirs`."""
        repo = self.folder / "repo"
        PlainCheckout(repo, self.base | {"model.txt": "theirs"})
        hashes = {name: LockedHash("md5", md5(repo / name)) for name in ("train.sh", "model.txt")}
        values = param_values(STAGES, lambda name: self.base[name].encode())
        declared = replace(STAGES["train"], locked=hashes)
        usual = LockedStage("train", declared, {}, repo, self.shelf.objects, [], values, [], [])
        return {"locked": replace(usual, **changes)}


def with_param(key):
    return {"params.yaml": FILES["params.yaml"].replace(f"{key}: 1", f"{key}: 2")}


EDITS = [
    ({}, True),
    ({"report/score.sh": "false"}, True),
    ({"report/new.sh": "true"}, True),
    ({"NOTES.md": "An idea."}, True),
    ({"plot.sh": ". ./colours.sh", "colours.sh": "true"}, True),
    (with_param("cutoff"), True),
    ({"explore.ipynb": "{}"}, True),
    ({"helper.sh": ":"}, False),
    ({"undeclared.sh": "true"}, False),
    (with_param("depth"), False),
    (with_param("nobodys"), False),
]


@pytest.mark.parametrize(("edits", "reused"), EDITS)
def test_a_result_is_reused_only_if_no_edit_can_reach_the_stage(tmp_path, edits, reused):
    pipeline = Pipeline(tmp_path)
    pipeline.run()
    assert (not pipeline.run(edits)) == reused
    assert (pipeline.root / "model.txt").exists()


@pytest.mark.parametrize(("edits", "reused"), EDITS)
def test_the_same_holds_for_a_result_from_the_users_lock(tmp_path, edits, reused):
    pipeline = Pipeline(tmp_path)
    assert pipeline.run(stage=pipeline.locked()) == []
    pipeline.run(edits)
    assert ((pipeline.root / "model.txt").read_text() == "theirs") == reused


@pytest.mark.parametrize(
    ("helper", "lock", "reason"),
    [
        ("true", {"changed": ["helper.sh"]}, "helper.sh has changed"),
        ("true", {"params": {"params.yaml": {"cutoff": "1"}}}, "nobodys in params.yaml"),
        ("true", {"masked": ["model.txt"]}, "hidden"),
        (": test.csv", {"masked": ["data/test.csv"]}, "hidden"),
        (": words.txt", {"outside_git": ["words.txt"]}, "words.txt"),
        (": $ARBOR_SEED", {}, "a variable"),
    ],
)
def test_the_lock_is_not_trusted_beyond_what_dvc_compares(tmp_path, helper, lock, reason):
    pipeline = Pipeline(tmp_path, FILES | {"helper.sh": helper})
    assert pipeline.run(stage=pipeline.locked(**lock)) == ["train"]
    assert reason in pipeline.said[0]


@pytest.mark.parametrize("name", ["train.sh", "model.txt"])
def test_a_lock_that_does_not_match_the_files_is_not_used(tmp_path, name):
    pipeline = Pipeline(tmp_path)
    stage = pipeline.locked()
    stage["locked"].declared.locked[name] = LockedHash("md5", "0" * 32)
    assert pipeline.run(stage=stage) == ["train"]


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"helper.sh": ":"}, "helper.sh has changed"),
        ({"undeclared.sh": "true"}, "undeclared.sh has changed"),
        (with_param("depth"), "depth in params.yaml has changed"),
    ],
)
def test_the_log_says_why_a_stage_runs(tmp_path, edits, reason):
    pipeline = Pipeline(tmp_path)
    pipeline.run()
    pipeline.run(edits)
    assert pipeline.said[0].startswith("stage train runs, since no result is stored")
    assert pipeline.said[1].startswith(f"stage train runs, since {reason}")


def test_a_spared_stage_has_the_time_that_it_took_unless_the_user_ran_it(tmp_path):
    pipeline = Pipeline(tmp_path)
    pipeline.run(stage=pipeline.locked())
    assert pipeline.spared == {"train": None}
    pipeline.run(with_param("depth"))
    assert pipeline.spared == {}
    pipeline.run(with_param("depth"))
    assert pipeline.spared["train"] > 0


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("open('params.yaml')", set()),
        ("open(join('live', 'params.yaml'))", {"live/params.yaml", "pack.py"}),
    ],
)
def test_a_copy_of_the_params_does_not_lead_to_every_stages_code(source, named):
    files = {
        "load.py": source,
        "fit.py": "",
        "pack.py": "",
        "params.yaml": "depth: 1",
        "live/params.yaml": "fit:\n  then: pack\n",
    }
    stages = {"load": StageInputs("python load.py", ["load.py"], {"params.yaml": ["depth"]})}
    reach = Reach(stages, lambda name: files[name].encode(), files)
    assert reach.named_files("load") == {"load.py", "params.yaml", *named}


def test_a_stage_that_runs_notebooks_may_notice_any(tmp_path):
    pipeline = Pipeline(tmp_path, FILES | {"helper.sh": ": papermill $NOTEBOOK"})
    assert pipeline.run(stage=pipeline.locked()) == []
    assert pipeline.run({"explore.ipynb": "{}"}) == ["train"]


@pytest.mark.parametrize(
    ("source", "looks"),
    [
        ("split(test_size=0.2)", False),
        ("add_argument('--batch-size')", False),
        ("sys.getsizeof(rows)", False),
        ("path.stat().st_size", True),
        ("os.path.getsize(path)", True),
        ("run('find . -size +1k')", True),
    ],
)
def test_not_every_size_is_a_files(source, looks):
    assert StageCode("python a.py", {"a.py": source}, []).may_look_at_size("b.py") == looks


def test_a_stage_that_looks_at_sizes_depends_on_every_file(tmp_path):
    pipeline = Pipeline(tmp_path, FILES | {"helper.sh": "ls -l */* > /dev/null"})
    pipeline.run()
    assert pipeline.run({"report/score.sh": "false"}) == ["train"]


def test_a_later_stage_is_spared_if_an_edit_leaves_its_input_as_it_was(tmp_path):
    pipeline = Pipeline(tmp_path)
    stages = ["train", "pack"]
    pipeline.run(stages=stages)
    assert pipeline.run({"helper.sh": ":"}, stages) == ["train"]
    assert pipeline.run(with_param("depth"), stages) == stages
    assert (pipeline.root / "packed.txt").read_text() == "2\n"


def test_a_stage_that_makes_links_always_runs_and_the_next_one_follows_them(tmp_path):
    files = {"train.sh": "ln -s report/a model.txt", "report/a": "a", "report/b": "b"}
    pipeline = Pipeline(tmp_path, FILES | files)
    stages = ["train", "pack"]
    assert [pipeline.run(stages=stages) for _ in range(2)] == [stages, ["train"]]
    pipeline.run({"train.sh": "ln -s report/b model.txt"}, stages)
    assert (pipeline.root / "packed.txt").read_text() == "b"


def test_a_result_that_overwrites_a_protected_file_is_not_used(tmp_path):
    pipeline = Pipeline(tmp_path, FILES | {"helper.sh": "echo : > report/score.sh"})
    pipeline.run()
    assert pipeline.run(protected=frozenset(["report/score.sh"])) == ["train"]


def test_a_result_made_after_a_candidates_code_serves_no_commit_without_that_code(tmp_path):
    pipeline = Pipeline(tmp_path)
    stages = ["plot", "train"]
    tampering = {"plot.sh": "echo 1 > plot.txt # and change an installed package"}
    pipeline.run(tampering | with_param("depth"), stages)
    assert pipeline.run(tampering | with_param("depth"), stages) == []
    assert pipeline.run(with_param("depth"), stages) == stages


@pytest.mark.parametrize(
    ("helper", "variable", "reused"),
    [
        ("true", "ARBOR_SEED", True),
        (": $ARBOR_SEED", "ARBOR_SEED", False),
        (": $EPOCHS", "EPOCHS", False),
        (": $ARBOR_CHECKPOINTS", "ARBOR_CHECKPOINTS", True),
    ],
)
def test_a_variable_matters_if_the_code_names_it(tmp_path, monkeypatch, helper, variable, reused):
    pipeline = Pipeline(tmp_path, FILES | {"helper.sh": helper})
    monkeypatch.setenv(variable, "1")
    pipeline.run()
    monkeypatch.setenv(variable, "2")
    assert (not pipeline.run()) == reused
    assert unseeded(pipeline.notes) == ([] if "SEED" in helper else ["train"])


@pytest.mark.parametrize("damage", ["removed", "overwritten"])
def test_a_stage_runs_again_if_the_cache_has_lost_its_output(tmp_path, damage):
    pipeline = Pipeline(tmp_path)
    pipeline.run()
    stored = pipeline.shelf.objects.path(md5(pipeline.root / "model.txt"))
    stored.unlink()
    if damage == "overwritten":
        stored.write_text("9")
    assert pipeline.run() == ["train"]
    assert (pipeline.root / "model.txt").read_text() == "1\n"


def test_a_result_made_from_a_checkpoint_may_rest_on_any_file(tmp_path, monkeypatch):
    pipeline = Pipeline(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(PlainCheckout, "has_resumed", True)
        assert pipeline.run() == ["train"]
    assert pipeline.run() == []
    assert pipeline.run({"report/score.sh": "false"}) == ["train"]


def test_a_short_run_takes_results_and_leaves_none(tmp_path):
    pipeline = Pipeline(tmp_path)
    assert pipeline.run(keeps_results=False) == ["train"]
    assert pipeline.run() == ["train"]
    assert pipeline.run(keeps_results=False) == []


def test_a_reused_stage_still_shows_which_files_are_its_own(tmp_path):
    pipeline = Pipeline(tmp_path)
    pipeline.run()
    reads = Reads()
    assert pipeline.run(reads=reads) == []
    assert reads.on_dev == {"train.sh", "helper.sh"}


@pytest.mark.parametrize(
    ("script", "third_run", "found"),
    [("echo 2 > model.txt", [], []), ("pwd > model.txt", ["train"], ["train"])],
)
def test_a_held_out_stage_that_a_candidate_changed_is_checked_for_noise(
    tmp_path, script, third_run, found
):
    pipeline = Pipeline(tmp_path)
    held_out = {"sees": "test"}
    assert [pipeline.run(stage=held_out) for _ in range(2)] == [["train"], []]
    runs = [pipeline.run({"train.sh": script}, stage=held_out) for _ in range(3)]
    assert runs == [["train"], ["train"], third_run]
    assert varying(pipeline.notes) == found


@pytest.mark.parametrize(
    ("source", "name", "is_named"),
    [
        ("open('train.tsv')", "src/train.py", False),
        ("from src.train import fit", "src/train.py", True),
        ("from src.train import fit", "src/plot.py", False),
        ("from src import (\n  plot,\n)", "src/plot.py", True),
        ("import src.train", "src/__init__.py", True),
        ("run('python src/train.py')", "src/plot.py", False),
        ("open(f'conf/model_{name}.yaml')", "conf/model_a.yaml", True),
        ("glob('*.txt')", "words.txt", True),
        ("import_module('plot')", "src/plot.py", True),
        ("dvc.api.params_show()", "params.yaml", True),
        ("x = 1  # for train and test", "src/train/fit.py", False),
        ("def split():\n  'Split into train and test.'", "src/train/fit.py", False),
        ("log.info(f'Save {n} train rows')", "src/train/fit.py", False),
        ("train, test = split(cfg['train'])", "src/train/fit.py", False),
        ("cfg['base']", "templates/base.html", False),
        ("render('base')", "templates/base.html", True),
        ("os.listdir('train')", "src/train/fit.py", True),
        ("os.system('cp -r train out')", "src/train/fit.py", True),
        ("from src.train import *", "src/train/fit.py", True),
        ("print(f'Found {os.listdir(\"train\")}')", "src/train/fit.py", True),
        ("soundfile.info('a.wav')", "a.wav", True),
        ("'--in [default: a.wav]'\ndocopt(__doc__)", "a.wav", True),
        ("print 'Python 2', os.listdir('train')", "src/train/fit.py", True),
    ],
)
def test_code_names_a_file_by_its_name_its_module_or_its_folder(source, name, is_named):
    assert StageCode("python a.py", {"a.py": source}, []).names(name) == is_named


@pytest.mark.parametrize(
    ("source", "may_use"),
    [
        ("p = load()['detect']; p['threshold']", False),
        ("cfg.detect.threshold", False),
        ("cfg.track.threshold", True),
        ("p['detect']['threshold']; Tracker(**p.get('track'))", True),
        ("[section['threshold'] for section in p.values()]", True),
    ],
)
def test_a_key_is_told_from_its_namesake_by_its_section(source, may_use):
    code = StageCode("python a.py", {"a.py": source}, [])
    assert code.may_use_key("track.threshold", ["detect.threshold"]) == may_use


def test_the_code_of_a_python_params_file_counts_beside_its_values():
    def code(text):
        return params.settings("params.py", text.encode())[params.CODE]

    assert code("A = 1\nB = A * 2") == code("A = 5\nB = A * 2") != code("A = 1\nB = A * 3")
