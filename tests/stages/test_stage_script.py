"""The stand-alone script that DVC runs: its reader in process, and all of it as a command."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

SCRIPT = Path(__file__).parents[2] / "stages" / "stage.py"
stage = runpy.run_path(str(SCRIPT))
Failure = stage["Failure"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def reports_in(output, metric="score", regex=None, piece=1 << 20, unit=None):
    data = output.encode() if isinstance(output, str) else output
    reader = stage["Reader"](metric, regex, unit)
    for start in range(0, len(data), piece):
        reader.feed(data[start : start + piece])
        reader.parse()
    reader.parse(final=True)
    return reader.reports


def read(*arguments, **options):
    reports = reports_in(*arguments, **options)
    reports.check("the output")
    return reports.metrics()


def advised_regex(refusal):
    return str(refusal.value).partition("task.metric.regex: ")[2].strip("'")


class Project:
    def __init__(self, root):
        self.root = root
        self.folder = root / ".arbor-eval"
        self.folder.mkdir(parents=True)
        shutil.copy(SCRIPT, self.folder)

    def command(self, step, commands, params=None, **spec):
        spec = {"split": "dev", "stage": "full", "metric": "score", "commands": commands, **spec}
        (self.folder / "eval.json").write_text(json.dumps(spec))
        (self.folder / "params.json").write_text(
            json.dumps({"node": "n1.2", "seed": 7, **(params or {})})
        )
        return [sys.executable, "-I", "-S", ".arbor-eval/stage.py", step]

    def run(self, step, commands, **spec):
        return subprocess.run(
            self.command(step, commands, **spec), cwd=self.root, capture_output=True, text=True
        )

    def score(self, command, **spec):
        return self.run("score", {"score": command}, **spec)

    def file(self, name):
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "repo")


@pytest.mark.parametrize("piece", [1, 1 << 20])
@pytest.mark.parametrize(
    "output",
    [
        '{"score": 0.001}',
        '{"score": "0.001"}',
        "score: 1e-3",
        "  score   :\t .001  \n",
        "\ufeffscore: 0.001\r\n",
        "\x1b[1;32mscore\x1b[0m: \x1b[1m0.001\x1b[m\n",
        "score: 9\rscore: 5\rscore: 0.001\ndone\n",
        'score: nan\n{\r\n  "score": 0.001,\r\n  "by_class": {\r\n    "score": 9\r\n  }\r\n}\r\n',
        '{"score": 9}\nscore: 0.001\n{"note": "merge this"}\n',
        'score: 9\nINFO result {"score": 0.001}\n',
        'score: 0.001\n[\n{"score": 9},\n{"score": 8}]\n',
        'score: 0.001\nbest score: 9\n{"train": {"score": 9}}\n',
        'cut off {"abc\nscore: 0.001\nsaid "done"\n',
        "score: 9\n{'lr': 0.1}\n\n  score: 0.001\n",
        'score: 0.001\n{\n  "a": nan,\n  "b": 1\n}\n',
        "score = 0.001",
        "score: 9\nscore=0.001",
        "SCORE: 0.001",
        '{"Score": 0.001}',
        "score: 0.001\nScore: 9",
        "score: 0.001, loss: 3",
        "score: np.float64(0.001)",
        "score: tensor(0.0010, device='cuda:0')",
        "score: 9\nINFO:root:score: 0.001",
        "score: 9\n2026-01-02 10:11:12,345 - pkg.eval - INFO - score: 0.001",
        "score: 9\n[2026-01-02 10:11:12,345][__main__][INFO] - score = 0.001",
        "score: 9\n2026-01-02 10:11:12.345 | INFO     | __main__:main:12 - score: 0.001",
        "score: 9\n[10:11:12] score: 0.001",
        "score: 9\n 67%|█▋ | 2/3 [00:00<00:00,  4.99it/s]score: 0.001\n"
        "100%|███| 3/3 [00:00<00:00, 5it/s, score=7]",
        "score: 9\nEval [=====>  ] 70%score: 0.001",
        "score: 9\n....score: 0.001",
        "epoch 1 loss=2 score=9\nepoch 2 loss=1 score=0.001 val_score=5",
        "10/10 - 1s - loss: 0.3 - score: 0.0010 - val_score: 0.5",
        "score: 0.001\nepoch 3, score: 9\n[train] score: 8\nval_score: 7",
        "score: 0.001\nby_class:\n  score: 9",
        "Results:\n  score: 0.001",
        "step 0: train score 4.4, score 9.5\nstep 60: train score 3.3, score 0.001\nbest score 7.5",
        "| End of training | score  0.001 | ppl 8.00",
        "┃ Test metric ┃ DataLoader 0 ┃\n│    score    │    0.001     │\n"
        "│    loss     │    2.2       │",
        "| score | 9 |\n| score | 0.001 |\n| score | 7 | 8 |",
        '{"split": "val", "score": 0.001}\n{"split": "train", "score": 9}',
        "score: 0.001\nfolds:\n- score: 8\n- score: 9",
        "score: 0.001\ntop-5 score: 9",
        "score: 9\n{'loss': nan, 'score': np.float64(0.001), 'ok': True, 'n': 3}",
        "{'by_class': {'score': 9},\n 'score': 0.001}\n",
        b"\xff\xfe caf\xe9\nscore: 0.001\n",
    ],
)
def test_the_last_report_is_read_however_it_is_printed(output, piece):
    assert next(iter(read(output, piece=piece).items())) == ("score", 0.001)


@pytest.mark.parametrize(
    "last",
    [
        f"score: {value}"
        for value in (
            "nan",
            "-inf",
            "1e999",
            "true",
            "",
            "0,83",
            "83%",
            "1_000",
            "3/4",
            "0.8 ± 0.1",
        )
    ]
    + [
        f'{{"score": {value}}}'
        for value in ("NaN", "Infinity", "null", "true", "[1]", "0,83", "nan", "9" * 5000)
    ]
    + [
        "{'score': nan}",
        "{'score': f(x)}",
        '{"score": 0.8, "more": {"score": 1}',
        '{"score": 1, "a": ' + "[" * 200_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_last_report_fails_and_does_not_fall_back(last):
    with pytest.raises(Failure, match=r'the last (report of )?"score"'):
        read(f"score: 0.5\n{last}\n")


@pytest.mark.parametrize("piece", [1, 1 << 20])
def test_no_part_of_broken_json_passes_for_a_report(piece):
    with pytest.raises(Failure, match="not valid JSON"):
        read('score: 1\n{\n  "a": nan,\n  "train": {"score": 9},\n  "score": 2\n}\n', piece=piece)


def test_a_missing_score_lists_what_was_reported():
    with pytest.raises(Failure, match=r'no "score". It has "val.acc".*task.metric.name'):
        read('{"val": {"acc": 0.9}}')


@pytest.mark.parametrize(
    "output",
    ["val:\n  acc: 0.4\ntrain:\n  acc: 0.99\n", "[val]\nacc = 0.4\n\n[train]\nacc = 0.99\n"],
    ids=["yaml", "toml"],
)
def test_a_nested_key_is_read_by_its_dotted_name_and_is_ambiguous_without_it(output):
    metrics = read(output, "val.acc")
    assert (metrics["val.acc"], metrics["train.acc"]) == (0.4, 0.99)
    with pytest.raises(Failure, match=r"differs under 'val', 'train'.*task.metric.name.*val.acc"):
        read(output, "acc")


@pytest.mark.parametrize(
    "output", ["[train] score: 1\n[val] score: 2", "score: 1\nFinal results:\n  score: 2"]
)
def test_reports_that_disagree_under_different_labels_are_refused(output):
    with pytest.raises(Failure, match="not one value"):
        read(output)


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ('{"results": [{"mean": 9}, {"mean": 0.3, "times": [1, 2]}]}', "results.1.mean"),
        ('{"benchmarks": [{"stats": {"min": 0.3}}]}', "benchmarks[0].stats.min"),
        ('[{"mean": 0.3}]', "0.mean"),
        ('{"losses": [2, 0.3]}', "losses.1"),
        ("Test accuracy: 0.3", "test accuracy"),
    ],
)
def test_a_name_reaches_into_lists_and_may_have_spaces(output, name):
    assert next(iter(read(output, name).items())) == (name, 0.3)


@pytest.mark.parametrize(
    "line", ["The final score is 0.83 on 300 rows", "score: 83%", "score -> 0.83"]
)
def test_a_refusal_shows_the_line_and_a_regex_that_reads_it(line):
    with pytest.raises(Failure) as refusal:
        read(f"loading\n{line}\ndone\n")
    assert repr(line) in str(refusal.value)
    assert read(line, regex=advised_regex(refusal))["score"] in (0.83, 83)


def test_an_advised_regex_does_not_skip_a_last_report_that_is_no_number():
    with pytest.raises(Failure) as refusal:
        read("the score is 0.83")
    with pytest.raises(Failure, match="N/A"):
        read("the score is 0.83\nthe score is N/A", regex=advised_regex(refusal))


def test_a_section_about_training_does_not_pass_for_the_result():
    with pytest.raises(Failure, match="not one value"):
        read("***** eval metrics *****\n  score = 0.5\n***** train metrics *****\n  score = 0.9")


def test_a_name_is_not_found_inside_a_longer_one():
    with pytest.raises(Failure, match=r"'val_accuracy: 0.9'.*task.metric.name.*val_accuracy"):
        read("val_accuracy: 0.9", "accuracy")
    assert read("accuracy: 0.5 - val_accuracy: 0.9", regex=r"accuracy: (\S+)")["score"] == 0.5
    with pytest.raises(Failure, match="differs under"):
        read("train_acc=0.9 val_acc=0.5", regex=r"acc=(\S+)")


@pytest.mark.parametrize(
    ("line", "regex"),
    [
        ("t 0.83", r".*(\d+)"),
        ("t -0.5", r"(\d\.\d)"),
        ("t 1,234.5", r"([\d.]+)$"),
        ("t 1e-3", r"(\d+)$"),
        ("t 1 234.5", r"t (\S+)"),
        ("t 0:01:02", r"t (\d+)"),
        ("t \u22120.5", r"(\d\.\d)"),
        ("t 0.83 s", r"t (\d).*"),
    ],
)
def test_a_regex_that_takes_the_head_or_the_tail_of_a_number_fails(line, regex):
    with pytest.raises(Failure, match="only a part"):
        read(line, regex=regex)


@pytest.mark.parametrize(
    ("text", "unit", "score"),
    [
        ("1.2 ± 0.1 s", "ms", 1200),
        ("2 (s)", "ms", 2000),
        ("1.5 days", "hours", 36),
        ("1.2 s ± 1", "ms", 1200),
        ("300ms", "s", 0.3),
        ("2 GB/s", "MB/s", 2000),
        ("1.5K", "", 1500),
        ("7 on dev", "", 7),
    ],
)
def test_a_score_is_given_in_the_baselines_unit(text, unit, score):
    assert read(f"took {text}", regex=r"took ([\d.]+)", unit=unit)["score"] == score


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("2 s/it", "it/s"),
        ("1m30s", "s"),
        ("1 min 50 s", "min"),
        ("2 GFLOPS", "MFLOPS"),
        ("5", "ms"),
    ],
)
def test_a_unit_that_cannot_be_converted_is_refused(text, unit):
    with pytest.raises(Failure, match="in the unit"):
        read(f"took {text}", regex=r"took ([\d.]+)", unit=unit)


def test_standard_error_is_read_only_where_standard_output_has_no_score(project):
    project.score("echo score: 1 >&2")
    assert project.file("metrics") == {"score": 1}
    project.score("echo score: 2; echo score: 1 >&2")
    assert project.file("metrics") == {"score": 2}


def test_a_dotted_name_reaches_into_nesting_and_other_numbers_come_along():
    metrics = read(
        '{"ok": true, "name": "x", "bad": NaN, "val": {"acc": 0.9}, "per_example": {"a": 1}}',
        "val.acc",
    )
    assert list(metrics.items()) == [("val.acc", 0.9), ("ok", True)]


def test_named_lines_keep_the_latest_value_of_each_name():
    assert read("ms: 1\nmb: 2\nsome log\nscore: 3\nms: 4\nmb: nan\n", piece=1) == {
        "score": 3,
        "ms": 4,
    }


def test_at_most_fifty_metrics_are_kept_with_the_score_among_them():
    metrics = read("score: 1\n" + "".join(f"step {n}: {n}\n" for n in range(500)))
    assert (len(metrics), metrics["score"]) == (50, 1)


def test_an_oversized_report_is_refused():
    with pytest.raises(Failure, match="longer than 16 MB"):
        read('score: 1\n{"text": "' + "x" * (18 << 20) + '", "score": 2}\n', piece=6 << 20)


def test_a_regex_takes_its_last_match():
    assert read("loss=3\nloss=2 loss=1.5\r\nms: 4\nscore: 9\n", regex=r"loss=(\S+)$") == {
        "score": 1.5,
        "loss": 1.5,
        "ms": 4,
    }


@pytest.mark.parametrize("line", ["loss=0,83", "loss=1e-3", "other"])
def test_a_regex_that_cuts_a_number_or_never_matches_fails(line):
    with pytest.raises(Failure, match=r"task\.metric\.regex"):
        read(line, regex=r"loss=([\d.]+)")


@pytest.mark.parametrize("examples", ["[1, 0]", '{"a": null}', '{"a": NaN}'])
def test_unusable_per_example_scores_are_refused(examples):
    with pytest.raises(Failure, match="per_example"):
        reports_in(f'{{"score": 1, "per_example": {examples}}}').examples()


def test_groups_are_saved_beside_the_examples_and_are_no_metrics(project):
    report = {"score": 1, "per_example": {"a": 1, "b": 0, "c": 1}, "groups": {"a": 7, "b": "x"}}
    project.score(f"echo '{json.dumps(report)}'")
    assert project.file("groups") == {"a": "7", "b": "x"}
    assert project.file("metrics") == {"score": 1}


@pytest.mark.parametrize("groups", ["[1]", '{"b": 1}', '{"a": 1.5}', '{"a": true}', '{"a": null}'])
def test_unusable_groups_are_refused(groups):
    with pytest.raises(Failure, match="groups"):
        reports_in(f'{{"score": 1, "per_example": {{"a": 1}}, "groups": {groups}}}').groups()


FORMS = [
    "score: {!r}".format,
    "\x1b[32mscore:   {!r}\x1b[0m".format,
    lambda score: json.dumps({"score": score}),
    lambda score: json.dumps({"inner": {"score": 1}, "score": score}, indent=2),
]


@seeded
@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.sampled_from(FORMS),
            st.text("ab é}]:,%0\t"),
            st.sampled_from(["\n", "\r\n", "\r"]),
        ),
        min_size=1,
        max_size=5,
    ),
    st.integers(1, 60),
)
def test_the_last_of_any_reports_wins_wherever_the_stream_is_cut(reports, piece):
    output = "".join(form(score) + end + chatter + end for score, form, chatter, end in reports)
    assert read(output, piece=piece)["score"] == reports[-1][0]


@seeded
@given(
    st.lists(st.sampled_from([*"{}[]\":,'\n\r 1.e-\x1b", "score", '"score"', "score: ", "NaN"])),
    st.integers(1, 9),
)
def test_any_output_gives_a_finite_score_or_a_message(tokens, piece):
    try:
        metrics = read("".join(tokens), piece=piece)
    except Failure as failure:
        assert "score" in str(failure) and "\n" not in str(failure)
    else:
        assert type(metrics["score"]) is float and json.dumps(metrics, allow_nan=False)


def test_a_score_is_saved_and_both_streams_are_echoed(project):
    result = project.score("cat; echo warning >&2; echo score: -1")
    assert (result.returncode, result.stdout, result.stderr) == (0, "score: -1\n", "warning\n")
    assert project.file("metrics") == {"score": -1}


def test_the_metrics_file_beats_standard_output(project):
    report = '{"score": 2, "per_example": {"a": true, "b": 0.5}}'
    project.score(f"""echo '{report}' > "$ARBOR_METRICS"; echo score: 1""")
    assert (project.file("metrics"), project.file("examples")) == ({"score": 2}, {"a": 1, "b": 0.5})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo score: 1; printf oops >&2; exit 3", "exited with code 3"),
        ("echo score: 1; kill -9 $$", "killed by signal 9"),
        ("""echo '{"score": 1}' > .arbor-eval/metrics.json""", 'has no "score"'),
        ("echo score: 1", "left no 'out-dev.csv'"),
    ],
)
def test_a_failure_leaves_no_score_and_ends_with_its_cause(project, command, cause):
    for name in ("metrics", "examples", "partial"):
        (project.folder / f"{name}.json").write_text('{"score": 99}')
    result = project.score(command, required_outputs=["out-{split}.csv"])
    last = result.stderr.splitlines()[-1]
    assert result.returncode == 1 and last.startswith("arbor: ") and cause in last
    assert project.file("metrics") is project.file("examples") is None
    assert project.file("partial") != {"score": 99}


def test_the_command_gets_its_variables(project):
    command = "echo $ARBOR_SPLIT $ARBOR_STAGE $ARBOR_SEED $ARBOR_NODE $ARBOR_MAX_STEPS $MODE "
    command += "{node_id} ${N:-1} ${cwd} {x}"
    result = project.run(
        "produce", {"produce": command}, params={"max-steps": 5}, vars={"MODE": "fast", "cwd": "c"}
    )
    assert result.stdout == "dev full 7 1.2 5 fast 1.2 1 c {x}\n"


def test_an_awkward_path_survives_any_quoting(tmp_path):
    project = Project(tmp_path / 'it\'s "a" $HOME `x` \\ {split}')
    forms = ["{cwd}", '"{cwd}"', "'{cwd}'", '"$(printf %s {cwd})"', "\"$(printf %s '{cwd}')\""]
    command = "# don't\n: \\' \"it's\" ${#N}; printf '%s\\n' " + " ".join(forms)
    lines = project.run("produce", {"produce": command}).stdout.splitlines()
    assert lines == [str(project.root)] * len(forms)


def test_prepare_runs_only_outside_a_study(project, monkeypatch):
    assert project.run("prepare", {"prepare": "echo made"}).stdout == "made\n"
    monkeypatch.setenv("ARBOR_STUDY", "x")
    assert project.run("prepare", {"prepare": "echo made"}).stdout == ""


def test_added_dependencies_reach_the_candidate_but_not_a_separate_scorer(project):
    setup = 'mkdir -p "$PIP_PREFIX"/{bin,lib/python3.9/site-packages}'
    commands = dict.fromkeys(("produce", "score"), 'echo "$PYTHONPATH $PATH"')
    project.run("setup", {"setup": setup})
    assert project.run("produce", commands).stdout.count(".arbor-deps") == 2
    assert project.run("score", commands).stdout.count(".arbor-deps") == 0
    assert project.score(commands["score"]).stdout.count(".arbor-deps") == 2


def test_a_detached_child_that_holds_the_pipe_is_not_waited_for(project):
    project.score("sleep 600 & echo pid: $!; echo score: 1")
    metrics = project.file("metrics")
    os.kill(int(metrics["pid"]), signal.SIGKILL)
    assert metrics["score"] == 1


def test_a_killed_run_leaves_its_last_report_as_partial_evidence(project):
    command = project.command(
        "score", {"score": "echo score: 1; sleep 0.05; echo score: 2; sleep 600"}
    )
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        deadline = time.monotonic() + 60
        while project.file("partial") != {"score": 2} and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert (project.file("partial"), project.file("metrics")) == ({"score": 2}, None)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.heavy  # it prints 200 MB
def test_200_mb_of_progress_is_read_in_flat_memory(project):
    progress = f"yes 'score: 0.1 [{'#' * 60}]' | head -c 200000000 | tr '\\n' '\\r'"
    peak = "awk '/VmHWM/ {print \"peak_kb:\", $2}' /proc/$PPID/status"
    command = project.command("score", {"score": f"{progress}; echo; echo score: 0.9; {peak}"})
    subprocess.run(command, cwd=project.root, stdout=subprocess.DEVNULL, check=True)
    assert project.file("metrics")["score"] == 0.9
    assert project.file("metrics")["peak_kb"] < 60_000
