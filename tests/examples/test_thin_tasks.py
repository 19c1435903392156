"""The thin tasks' own commands, through the real stage script.

Stand-ins for the external programs print the documented formats.
"""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from arbor.bundled import EXAMPLES
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.gate.rule import violations
from arbor.lab.repo.scaffold import compiled_stage


class Checkout:
    """A user's checkout, with stand-in programs first on the PATH."""

    def __init__(self, folder, task):
        self.root, self.stage, self.bin = folder / "my checkout", folder / "stage", folder / "bin"
        for path in (self.root, self.stage, self.bin):
            path.mkdir()
        for path, content in compiled_stage().items():
            (self.stage / Path(path).name).write_bytes(content)
        (self.bin / "python3").symlink_to(sys.executable)
        self.task = compose(Invocation(cwd=self.root, overrides=[f"task={task}"])).config.task
        self.vars = dict(self.task.vars)

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def program(self, path, source):
        self.write(self.bin / path, f"#!{sys.executable}\nimport json, os, pathlib, sys\n{source}")
        (self.bin / path).chmod(0o755)

    def step(self, step, split="dev"):
        task = self.task
        commands = {
            "prepare": task.prepare,
            "produce": task.eval.produce,
            "score": task.eval.command(split),
        }
        spec = {"split": split, "stage": "full", "metric": task.metric.name, "vars": self.vars}
        spec["commands"] = {name: command for name, command in commands.items() if command}
        (self.stage / "eval.json").write_text(json.dumps(spec))
        (self.stage / "params.json").write_text('{"node": "n1", "seed": 0}')
        env = os.environ | {"ARBOR_EXAMPLES": str(EXAMPLES), "PATH": f"{self.bin}:{os.defpath}"}
        command = [sys.executable, "-I", "-S", self.stage / "stage.py", step]
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)

    def succeeds(self, step, split="dev"):
        done = self.step(step, split)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def failure(self, step, split="dev"):
        done = self.step(step, split)
        assert done.returncode and "Traceback" not in done.stderr, done.stderr
        assert step != "score" or not (self.stage / "metrics.json").exists()
        return done.stderr

    def metrics(self, split="dev"):
        self.succeeds("produce", split)
        self.succeeds("score", split)
        return json.loads((self.stage / "metrics.json").read_text())


def test_autoresearch_says_what_is_missing_in_turn(tmp_path, home):
    checkout = Checkout(tmp_path, "autoresearch")
    assert "checkout of karpathy/autoresearch" in checkout.failure("prepare")
    checkout.write("train.py")
    checkout.write("prepare.py")
    assert "uv sync" in checkout.failure("prepare")
    checkout.program(checkout.root / ".venv/bin/python", "")
    assert "uv run prepare.py" in checkout.failure("prepare")
    (home / ".cache/autoresearch/tokenizer").mkdir(parents=True)
    assert "rest on dev" in checkout.succeeds("prepare")


@pytest.mark.parametrize(
    ("bpb", "seconds", "broken"), [(0.9979, 300.1, 0), (0, 300.1, 1), (0.9, 600, 1)]
)
def test_autoresearch_reads_the_summary_and_distrusts_a_zero_or_a_longer_run(
    tmp_path, bpb, seconds, broken
):
    checkout = Checkout(tmp_path, "autoresearch")
    progress = "".join(
        f"\rstep {step:05} (1.0%) | loss: 3.1 | remaining: 2s    " for step in range(3)
    )
    summary = (
        f"\n---\nval_bpb:          {bpb:.6f}\n"
        f"training_seconds: {seconds}\npeak_vram_mb:     45060.2"
    )
    checkout.program(
        checkout.root / ".venv/bin/python",
        f"assert sys.argv[1] == 'train.py'\nprint({progress + summary!r})",
    )
    metrics = checkout.metrics()
    assert metrics == {
        "val_bpb": bpb,
        "training_seconds": seconds,
        "peak_vram_mb": 45060.2,
        "loss": 3.1,
    }
    assert len(violations(checkout.task.guards, metrics)) == broken


@pytest.fixture
def nanogpt(tmp_path):
    checkout = Checkout(tmp_path, "nanogpt")

    def trains(losses, status=0):
        # The log quotes the source.
        lines = ['    # print0(f"step:1/2 val_loss:0.00000 train_time:0s")']
        for step, loss in losses.items():
            lines += [
                f"step:{step}/3375 val_loss:{loss} train_time:1.5s step_avg:9ms",
                f"step:{step + 1}/3375 train_time:2s",
            ]
        source = (
            f"assert sys.argv[-1] == {checkout.task.editable[0]!r}\n"
            f"print(*{lines}, sep='\\n')\n"
            f"sys.exit({status})"
        )
        checkout.program("torchrun", source)
        return checkout

    return trains


def test_nanogpt_scores_the_first_step_at_or_below_the_target(nanogpt):
    checkout = nanogpt({0: "10.82584", 3125: "3.28001", 3250: "3.28000", 3375: "3.27000"})
    assert checkout.metrics() == {"steps": 3250, "val_loss": 3.28}
    assert nanogpt({3250: "3.29", 3375: "3.28100"}).metrics() == {"steps": 3425, "val_loss": 3.281}


@pytest.mark.parametrize(
    ("losses", "status", "message"),
    [
        ({0: "10.8", 125: "3.30", 250: "nan"}, 0, "lowest was 3.3"),
        ({9: "3.0"}, 1, "exited with 1"),
        ({}, 0, "no line"),
    ],
)
def test_nanogpt_gives_no_score_to_a_run_that_misses_or_crashes(nanogpt, losses, status, message):
    assert message in nanogpt(losses, status).failure("score")


def test_nanogpt_says_what_is_missing_in_turn(nanogpt):
    checkout = nanogpt({})
    assert "checkout of modded-nanogpt" in checkout.failure("prepare")
    checkout.write(checkout.vars["NANOGPT_SCRIPT"])
    assert "cached_fineweb10B.py" in checkout.failure("prepare")
    checkout.write("data/fineweb10B/fineweb_val_000000.bin")
    assert "3.28" in checkout.succeeds("prepare")


HARBOR = """
flags = dict(zip(sys.argv[2::2], sys.argv[3::2]))
assert sys.argv[1] == "run"
assert flags["--agent"] == "agent:Agent" and flags["--model"] == "some/model"
import agent
names = sorted(os.listdir(flags["--path"]))
crashed, failed, *solved = [name[:32].rstrip("_-") + "__Ab3dEf7" for name in names]
stats = {
    "n_trials": len(names) - 1, "n_errors": 1, "metrics": [{"mean": len(solved) / len(names)}],
    "reward_stats": {"reward": {"1.0": solved, "0.0": [failed]}},
    "exception_stats": {"RuntimeError": [crashed]},
}
result = {"finished_at": "2026-01-01T00:00:00", "n_total_trials": len(names)}
result["stats"] = {"evals": {"a__m__dev": stats}}
%s
job = pathlib.Path(flags["--jobs-dir"], flags["--job-name"])
job.mkdir()
(job / "result.json").write_text(json.dumps(result))
print("score: 1")
"""


@pytest.fixture
def terminal(tmp_path):
    checkout = Checkout(tmp_path, "terminal_bench")
    for number in range(89):
        name = f"task-{number:02}-with-a-name-longer-than-harbor-keeps"
        checkout.write(tmp_path / "tasks" / name / "task.toml")
    checkout.write("agent.py")
    checkout.program("harbor", HARBOR % "")
    checkout.program("docker", "")
    checkout.vars |= {"TB_TASKS": str(tmp_path / "tasks"), "TB_MODEL": "some/model"}
    return checkout


def test_terminal_bench_scores_disjoint_splits_of_36_and_53_task_by_task(terminal):
    terminal.succeeds("prepare")
    seen = set()
    for split, size in {"dev": 36, "test": 53}.items():
        assert terminal.metrics(split) == {"score": (size - 2) / size, "errors": 1}
        examples = json.loads((terminal.stage / "examples.json").read_text())
        assert list(dict(sorted(examples.items())).values()) == [0, 0] + [1] * (size - 2)
        seen |= set(examples)
    assert len(seen) == 89


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("result['finished_at'] = None", "did not finish"),
        (
            "stats.update(n_trials=0, reward_stats={}, metrics=[{'mean': 0}])",
            "RuntimeError. Is Docker running?",
        ),
        ("sys.exit(0)", "no result"),
    ],
)
def test_terminal_bench_gives_no_score_to_a_job_that_broke(terminal, fault, message):
    terminal.succeeds("prepare")
    terminal.program("harbor", HARBOR % fault)
    assert message in terminal.failure("score")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TB_TASKS", "", "harbor datasets download"),
        ("TB_AGENT", "my.own:Agent", "TB_AGENT"),
        ("TB_DEV_SIZE", "89", "89"),
    ],
)
def test_terminal_bench_says_which_setting_is_wrong(terminal, name, value, message):
    terminal.vars[name] = value
    assert message in terminal.failure("prepare")


def test_preparing_leaves_git_status_and_a_folder_of_the_users_alone(terminal):
    terminal.write("arbor-data/mine.txt")
    assert "Move it away" in terminal.failure("prepare")
    (terminal.root / "arbor-data").rename(terminal.root / "moved")
    subprocess.run(["git", "init", "-q"], cwd=terminal.root, check=True)
    terminal.succeeds("prepare")
    status = subprocess.check_output(["git", "status", "-s"], cwd=terminal.root)
    assert status == b"?? agent.py\n?? moved/\n"


MLEBENCH = """
import csv, logging
log_format = "[%(asctime)s] [%(filename)s:%(lineno)d] %(message)s"
logging.basicConfig(level=logging.INFO, format=log_format)
_, command, submission, name, _, folder = sys.argv
assert command == "grade-sample"
def read(path): return {row["id"]: float(row["y"]) for row in csv.DictReader(open(path))}
answers, score = read(f"{folder}/{name}/prepared/private/test.csv"), None
if os.path.exists(submission) and (given := read(submission)).keys() == answers.keys():
    score = sum(abs(given[id] - answers[id]) for id in answers) / len(answers)
else:
    logging.warning("Invalid submission: other ids")
kinds = ["any_medal", "gold_medal", "silver_medal", "bronze_medal", "above_median"]
medals = dict.fromkeys(kinds, score == 0)
report = {"competition_id": name, "score": score, "gold_threshold": 0.1, **medals}
report["is_lower_better"] = True
logging.info("Competition report:")
logging.info(json.dumps(report | {"valid_submission": score is not None}, indent=4))
"""
SOLUTION = """
import csv, sys
rows = csv.DictReader(open(sys.argv[1] + "/test.csv"))
lines = [f"{row['id']},{2 * int(row['x']) + %s}\\n" for row in rows]
open("submission.csv", "w").write("id,y\\n" + "".join(lines))
"""


@pytest.fixture
def kaggle(tmp_path, home):
    checkout = Checkout(tmp_path, "mle_bench")
    checkout.prepared = prepared = home / ".cache/mle-bench/data/doubling/prepared"
    checkout.write(prepared / "public/description.md", "Double x.")
    checkout.write(
        prepared / "public/train.csv",
        "id,x,y\n" + "".join(f"r{x},{x},{2 * x}\n" for x in range(1, 51)),
    )
    checkout.write(prepared / "public/test.csv", "id,x\nfinal,99\n")
    checkout.write(prepared / "public/sample_submission.csv", "id,y\nfinal,0\n")
    checkout.write(prepared / "private/test.csv", "id,x,y\nfinal,99,198\n")
    checkout.write("solution.py", SOLUTION % 0)
    checkout.program("mlebench", MLEBENCH)
    checkout.vars["MLE_COMPETITION"] = "doubling"
    return checkout


def test_mle_bench_grades_every_split_and_gives_medals_on_final_only(kaggle):
    kaggle.succeeds("prepare")
    assert kaggle.metrics("test") == {"score": 0, "is_lower_better": True}
    assert kaggle.metrics("final")["gold_medal"] is True
    kaggle.write("solution.py", SOLUTION % 3)
    assert kaggle.metrics("dev") == {"score": 3, "is_lower_better": True}


def test_mle_bench_keeps_held_out_labels_where_the_solution_cannot_read(kaggle):
    kaggle.succeeds("prepare")
    private = [*kaggle.task.answers, *kaggle.task.labels]
    files = [path.relative_to(kaggle.root) for path in kaggle.root.rglob("*.csv")]
    readable = [
        path for path in files if not any(path.is_relative_to(Path(folder)) for folder in private)
    ]
    rows = [
        row
        for path in readable
        for row in csv.DictReader((kaggle.root / path).read_text().splitlines())
    ]
    assert len({row["id"] for row in rows}) == 51
    assert len({row["id"] for row in rows if int(row.get("y", 0))}) == 40


def test_mle_bench_does_not_take_a_null_score_or_an_old_submission(kaggle):
    kaggle.succeeds("prepare")
    kaggle.metrics()
    kaggle.write("solution.py")
    kaggle.succeeds("produce")
    assert "Invalid submission" in kaggle.failure("score")


def test_mle_bench_refuses_a_competition_that_it_cannot_split(kaggle):
    kaggle.write(kaggle.prepared / "public/sample_submission.csv", "id,cat,dog\nfinal,0,1\n")
    assert "['cat', 'dog']" in kaggle.failure("prepare")
    kaggle.vars["MLE_COMPETITION"] = "other"
    assert "mlebench prepare -c other" in kaggle.failure("prepare")
