"""Intake has a scripted model write the harness."""

import pytest

from arbor.errors import ArborError
from tests.cli.test_onboarding import arbor, plain_project, use
from tests.support.model_server import ModelServer, Reply, call
from tests.support.projects import needs_sandbox, summary

pytestmark = [needs_sandbox, pytest.mark.real]

ROWS = "".join(
    f"row-{place:04}-of-the-table,{place * 37 % 101},{int(place * 37 % 101 > 50)}\n"
    for place in range(90)
)
MODEL = "def predict(x):\n    return int(x > 80)\n"
SPLIT = """rows = open("all.csv").read().splitlines()
print(rows)
for split, part in (("dev", rows[:40]), ("test", rows[40:])):
    inputs = [row.rpartition(",")[0] + "\\n" for row in part]
    open(f"arbor-bench/data/{split}.csv", "w").writelines(inputs)
    open(f"arbor-bench/data/{split}_labels.csv", "w").writelines(row[-1] + "\\n" for row in part)
"""
PREDICT = """import sys
sys.path.insert(0, ".")
from model import predict
rows = open(f"arbor-bench/data/{sys.argv[1]}.csv")
open("out.txt", "w").writelines(f"{predict(int(row.split(',')[1]))}\\n" for row in rows)
"""
SCORE = """import json, sys
pairs = zip(open(f"arbor-bench/data/{sys.argv[1]}_labels.csv"), open("out.txt"))
right = dict(enumerate(one == other for one, other in pairs))
print(json.dumps({"accuracy": sum(right.values()) / len(right), "per_example": right}))
"""
SUBMIT = call(
    "submit",
    summary="Accuracy on rows that are held out.",
    metric="accuracy",
    direction="maximize",
    produce_command="python arbor-bench/predict.py {split}",
    outputs=["out.txt"],
    **{f"{split}_command": f"python arbor-bench/score.py {split}" for split in ("dev", "test")},
)
STUDY = [
    "strategist=none",
    "executor=command",
    "executor.command='sed -i s/80/50/ model.py'",
    "ideas=[a]",
]


def writer(*steps):
    rest = iter(steps)

    def script(request):
        if "propose" in request.tools:
            return call(
                "propose", harness="Measure the accuracy of model.predict.", hidden=["all.csv"]
            )
        return next(rest) if "submit" in request.tools else call("done")

    return script


def files(**texts):
    return Reply(
        calls=[
            ("write", {"path": f"arbor-bench/{name}.py", "content": it})
            for name, it in texts.items()
        ]
    )


@pytest.mark.heavy
def test_one_sentence_leads_to_an_audited_harness_whose_writer_saw_no_held_out_row(tmp_path, home):
    project = plain_project(tmp_path, {"all.csv": ROWS, "model.py": MODEL})
    script = writer(
        files(split=SPLIT + "int(rows[-1])", predict=PREDICT, score=SCORE),
        call("make_data", command="python arbor-bench/split.py"),
        files(split=SPLIT, score=SCORE.replace('"per_example"', '"rows"')),
        call("make_data", command="python arbor-bench/split.py"),
        call(
            "make_data",
            command="sed -i s/40/10/g arbor-bench/split.py; python arbor-bench/split.py",
        ),
        call(
            "bash",
            command="cat all.csv arbor-bench/data/*; git show HEAD:all.csv; "
            "python arbor-bench/predict.py dev",
        ),
        SUBMIT,
        call(
            "edit", path="arbor-bench/score.py", old='"out.txt"))', new='"out.txt"), strict=True)'
        ),
        SUBMIT,
        call("edit", path="arbor-bench/score.py", old='"rows"', new='"per_example"'),
        SUBMIT,
    )
    with ModelServer(script) as server:
        use(server, home)
        code, output = arbor(project, "start", "Be right", *STUDY, "--run", "x", typing="y\n")

    assert code == 0, output
    told = [request for request in server.requests if "submit" in request.tools][-1].text
    for words in (
        "line 7\nValueError",
        "Split them as you did at first",
        "row-0039",
        "Partial output scores better",
        "no gain could be proven with this harness:\n- The sampling error is unknown",
    ):
        assert words in told
    for place in range(40, 90):
        assert not any(f"row-{place:04}" in request.text for request in server.requests)
    shown = [
        "The audit takes about",
        "+rows = open(",
        "Research Contract",
        "found no way",
        "Commit the benchmark",
    ]
    assert sorted(shown, key=output.index) == shown
    committed = [
        f"arbor-bench/{it}"
        for it in (".gitignore", "README.md", "predict.py", "score.py", "split.py")
    ]
    assert project.git("show", "--name-only", "--format=").split() == committed
    assert not project.git("status", "--porcelain")
    tree = project.session().load()
    assert summary(tree)["proof"] == "proven"
    assert tree.audit.probes and not tree.audit.holes
    assert "all.csv" in tree.config.task.labels


def test_a_draft_that_fails_leaves_nothing(tmp_path, home):
    project = plain_project(tmp_path, {"all.csv": ROWS, "model.py": MODEL})
    before = project.users_state()
    steps = [
        files(split=SPLIT, predict=PREDICT, score=SCORE),
        call("make_data", command="python arbor-bench/split.py"),
    ]
    with ModelServer(writer(*steps, *["I give up."] * 4)) as server:
        use(server, home)
        with pytest.raises(ArborError, match="unusable replies"):
            arbor(project, "start", "Be right", "--yes")
    assert project.users_state() == before
    assert not (project.path / "arbor-bench").exists()
    assert not any(path.is_dir() for path in (project.path / ".arbor/sessions").iterdir())
    assert len(project.git("worktree", "list").splitlines()) == 1
