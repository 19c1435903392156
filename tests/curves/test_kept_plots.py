"""What a study stores of its dev runs' logs and pictures, and who gets to see it."""

import json

import pytest

from arbor.curves import plots_of_run
from arbor.views.data.plots import node_plots
from arbor.views.web.export import standalone_page
from tests.support import journals, trainings
from tests.support.projects import Project, also_real

KEEP = {"eval": {"keep": ["logs"]}}
ROW = "0,0.912345,0.5"


def exported_files(session):
    page = standalone_page(session)
    data = page.partition('id="data">')[2].partition("</script>")[0]
    return json.loads(data)["files"]


@also_real
def test_dev_curves_are_drawn_beside_the_baselines_even_of_a_run_that_failed(tmp_path, tier):
    files = {"eval.sh": trainings.EVAL, "logs/last_year.csv": "step,old\n0,1\n1,2\n"}
    project = Project(tmp_path, files, task=KEEP)
    tree = project.run("echo 2 > src/a.txt", "touch src/crash")
    shown = exported_files(project.session())

    loss, val_dev = [chart["lines"][0] for chart in shown["1"]["charts"]]
    assert loss["points"] == [[0, 0.952], [1, 0.752]]
    assert loss["baseline"]["points"] == [[0, 0.95], [1, 0.75]]
    assert (val_dev["name"], val_dev["remarks"]) == ("val_dev", ["blank in 1 of 2 rows"])
    assert [picture["name"] for picture in shown["1"]["pictures"]] == ["logs/dev.svg"]
    assert tree.nodes["2"].status == "failed"
    assert shown["2"]["charts"][0]["lines"][0]["points"][-1] == [2, "NaN"]
    held_out_runs = [run for run in tree.nodes["1"].measurements if run.split == "test"]
    assert held_out_runs
    assert not any("plots.json" in run.files for run in held_out_runs)


def test_links_large_files_secrets_and_held_out_rows_stay_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "sk-0123456789abcdef")
    (tmp_path / "outside.csv").write_text("step,outside\n0,1\n")
    evaluation = f"""mkdir -p logs; ln -s {tmp_path}/outside.csv logs/link.csv
        head -c 4000001 /dev/zero > logs/large.png
        printf 'step,sk-0123456789%s\\n0,1\\n' abcdef > logs/log.csv
        printf 'step,x,y\\n%s,0.5\\n' 0,0.912345 > logs/rows.csv; echo score: 1"""
    project = Project(
        tmp_path / "repo",
        {"eval.sh": evaluation},
        ignored={"test.csv": f"id,x,y\n{ROW}\n"},
        task=KEEP | {"hidden": ["test.csv"]},
    )
    tree = project.run()
    session = project.session()

    live = node_plots(session, tree.root, tree.root)
    assert [chart["title"] for chart in live["charts"]] == ["[redacted]", "x", "y"]
    assert live["notes"] == [
        "logs/large.png: it is not drawn, since a run shows at most 12 pictures of 4 MB in all."
    ]
    exported = exported_files(session)["ROOT"]
    assert [chart["title"] for chart in exported["charts"]] == ["[redacted]"]
    assert "logs/rows.csv: it is left out, since it has held-out data." in exported["notes"]
    # If it were left out for agents too, they could test guesses of held-out rows.
    assert len(plots_of_run(session.run_files, tree.root.last_dev_run, "agents").curves) == 3


@pytest.mark.real
def test_a_secret_is_blanked_in_a_long_log(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "sk-0123456789abcdef")
    evaluation = """mkdir -p logs; seq 700000 > logs/train.log
        printf 'key sk-0123456789%s end\\n' abcdef >> logs/train.log; echo score: 1"""
    project = Project(tmp_path, {"eval.sh": evaluation}, task=KEEP)
    project.run()

    cached = [file for file in tmp_path.glob(".dvc/cache/**/*") if file.is_file()]
    log = max(cached, key=lambda file: file.stat().st_size).read_text()
    assert log.endswith("\n700000\nkey [redacted] end\n")


def test_what_a_scorer_wrote_with_the_answers_is_for_the_user_alone(tmp_path):
    task = {"answers": ["answers.txt"], "eval": {"keep": ["logs"], "produce": "true"}}
    files = {"eval.sh": trainings.EVAL, "answers.txt": "yes\n"}
    project = Project(tmp_path, files, task=task)
    run = project.run().root.last_dev_run
    sizes = {}
    for audience in ("user", "agents", "others"):
        plots = plots_of_run(project.session().run_files, run, audience)
        sizes[audience] = len(plots.curves), len(plots.pictures)
    assert sizes == {"user": (2, 1), "agents": (0, 0), "others": (0, 0)}


def test_plots_with_little_room_are_thinned_and_say_what_is_missing(tmp_path):
    rows = "".join(f"{step},{9 if step == 333 else step % 7 / 10}\n" for step in range(2000))
    files = {"log.csv": f"step,loss\n{rows}".encode(), "a.png": trainings.png() + bytes(9000)}
    journal = journals.Journal(tmp_path)
    journal.files_of = lambda score: trainings.stored(files)
    root = journal.baseline(0.5).tree.root

    small = node_plots(journal.session, root, root, limit=4000)
    assert len(json.dumps(small)) < 4000
    assert [333, 9] in small["charts"][0]["lines"][0]["points"]
    assert "leaves out 1 of its pictures" in small["notes"][0]

    (journal.session.run_files.folder(root.last_dev_run.key) / "plots.json").unlink()
    assert "not on this machine" in node_plots(journal.session, root, root)["notes"][0]
