"""Logs as their libraries write them, read into curves."""

import csv
import math
import random
import struct

import pytest
from tensorboardX import SummaryWriter

from arbor.curves import charts, read_curves, read_picture, remarks
from arbor.curves.reader import MAX_CURVES, MAX_POINTS
from tests.support.trainings import event_file, png

KERAS = "epoch,loss,val_loss\r\n0,0.9,NA\r\n1,0.7,0.8\r\n2,nan,NA\r\n3,inf,0.6\r\n"
LIGHTNING = """epoch,lr-SGD,step,train_loss_epoch,train_loss_step,val_loss
,0.02,0,,,
0,,1,,23.5,
0,,3,,16.25,
0,,3,,,20.5
0,,3,25.0,,
,0.01,4,,,
1,,7,,11.5,
1,,7,,,14.5
"""
CLEAN = "epoch,loss,acc\n1,0.9,0.25\n2,0.75,0.5\n"


def read(content, path="log.csv"):
    return read_curves({path: content.encode() if isinstance(content, str) else content})


def series(plots):
    return {curve.name: (curve.axis, curve.points) for curve in plots.curves}


def test_keras_log_keeps_a_skipped_validation_apart_from_a_nan():
    loss, val_loss = read(KERAS).curves
    assert (loss.axis, str(loss.points)) == (
        "epoch",
        "[(0.0, 0.9), (1.0, 0.7), (2.0, nan), (3.0, inf)]",
    )
    assert remarks(loss) == ["NaN at epoch 2", "infinite at epoch 3"]
    assert val_loss.points == [(1, 0.8), (3, 0.6)]
    assert remarks(val_loss) == ["blank in 2 of 4 rows"]


def test_lightning_log_has_each_metric_at_its_own_steps_and_one_chart_for_the_losses():
    plots = read(LIGHTNING)
    assert series(plots) == {
        "lr-SGD": ("step", [(0, 0.02), (4, 0.01)]),
        "train_loss_epoch": ("step", [(3, 25)]),
        "train_loss_step": ("step", [(1, 23.5), (3, 16.25), (7, 11.5)]),
        "val_loss": ("step", [(3, 20.5), (7, 14.5)]),
    }
    arranged = charts(plots.curves, [])
    assert [(chart.title, len(chart.lines)) for chart in arranged] == [("lr-SGD", 1), ("loss", 3)]


def test_dvclive_logs_are_named_as_they_were_logged():
    files = {
        "dvclive/plots/metrics/train/loss.tsv": b"timestamp\tstep\tloss\n1798717422027\t0\t0.9\n",
        "dvclive/plots/metrics/head/loss.tsv": b"step\tloss\r\n0\t1.5\r\n",
    }
    assert series(read_curves(files)) == {
        "head/loss": ("step", [(0, 1.5)]),
        "train/loss": ("step", [(0, 0.9)]),
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ,  "),
        f"My run\n\n# seed 1\n{CLEAN},,\n",
        "epoch,loss,acc\n,nats,%\n1,0.9,0.25\nepoch,loss,acc\n2,0.75,0.5",
        ",epoch,loss,acc,phase\n0,1,0.9,0.25,warm\n1,2,0.75,0.5,main\n",
    ],
)
def test_a_table_gives_the_same_curves_however_it_was_saved(content):
    assert read(content) == read(CLEAN)
    assert series(read(content))["loss"] == ("epoch", [(1, 0.9), (2, 0.75)])


def test_a_step_that_starts_again_in_each_epoch_is_no_axis():
    plots = read("epoch,step,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n")
    assert series(plots) == {"loss": ("row", [(1, 4), (2, 3), (3, 2), (4, 1)])}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("acc,f1\n0.9,0.8\n", "only one row"),
        ("step,loss\n1,\n2,\n", "loss is blank in every row"),
        ("step,loss\n1,tensor(0.5)\n2,tensor(0.4)\n", "'tensor(0.5)' are no numbers"),
        ('step,tokens\n1,"1,234"\n2,"2,468"\n', "decimals or thousands"),
        ("step,loss\n1,2\n2,3,4\n", "more cells than its header"),
        ("step,loss\n1,2\nstep,acc\n2,0.5\n", "its header changes"),
        ("step,loss\n1,2\n2," + "9" * 200_000, "can't be read past row 1"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_drawn_gets_a_note_with_its_cause(content, cause):
    csv.field_size_limit(131_072)  # Python's own, which `arbor bench table` lifts for its process
    plots = read(content)
    assert any(cause in str(note) for note in plots.notes)
    assert [curve.points for curve in plots.curves] in ([], [[(1, 2)]])


def test_thinning_keeps_every_spike_the_ends_and_a_lone_nan():
    values = [1.0] * 20_000
    values[7], values[7777], values[12_345], values[15_001] = 0.5, 90.0, -3.0, math.nan
    (curve,) = read("step,loss\n" + "".join(f"{i},{v}\n" for i, v in enumerate(values))).curves
    assert len(curve.points) <= MAX_POINTS
    assert {(0, 1), (7, 0.5), (7777, 90), (12_345, -3), (19_999, 1)} <= set(curve.points)
    assert remarks(curve) == ["NaN at step 15001", "thinned from 20000 points, with its spikes"]


def test_series_past_the_limit_are_counted():
    names = [f"m{number}" for number in range(MAX_CURVES + 5)]
    plots = read(f"step,{','.join(names)}\n0{',1' * len(names)}\n")
    assert len(plots.curves) == MAX_CURVES
    assert "5 of its series are left out" in str(plots.notes[0])


def test_event_files_of_a_real_writer_meet_the_baselines_whatever_their_folder_is_called(tmp_path):
    def train(folder, loss):
        with SummaryWriter(str(tmp_path / folder / "train")) as writer:
            writer.add_scalar("loss", loss, 10)
            writer.add_text("remark", "no number", 10)
        paths = (tmp_path / folder).glob("*/*")
        return read_curves({str(path): path.read_bytes() for path in paths}).curves

    (chart,) = charts(train("Jan02_host", 0.7), train("Jan01_host", 0.9))
    ((curve, baseline),) = chart.lines
    assert (curve.name, curve.points, baseline.points) == ("train/loss", [(10, 0.7)], [(10, 0.9)])


def test_scalars_in_tensors_are_read_and_a_cut_off_file_is_read_up_to_there():
    def packed(value):
        return {"tag": "packed", "tensor": {"dtype": 1, "tensor_content": struct.pack("<f", value)}}

    double = {"tag": "double", "tensor": {"dtype": 2, "double_val": [0.123456789012]}}
    shape = {"dim": [{"size": 2}]}
    vector = {"tag": "bins", "tensor": {"dtype": 1, "float_val": [1, 2], "tensor_shape": shape}}
    content = event_file({0: [packed(0.9), double, vector], 5: [packed(math.inf)], 6: [packed(1)]})
    plots = read(content[:-9], "tb/events.out.tfevents.1.host.v2")
    assert series(plots) == {
        "packed": ("step", [(0, 0.9), (5, math.inf)]),
        "double": ("step", [(0, 0.123456789012)]),
    }
    assert "cut off" in str(plots.notes[0])


def test_a_name_that_two_files_have_gets_the_part_of_the_path_that_differs():
    plots = read_curves({f"out/fold_{fold}/log.csv": b"step,loss\n0,1\n" for fold in (0, 1)})
    assert list(series(plots)) == ["loss (fold_0)", "loss (fold_1)"]


def test_a_picture_is_known_by_its_content():
    assert read_picture("a.svg", png()).media_type == "image/png"
    assert read_picture("a.svg", b'<?xml version="1.0"?>\n<svg/>').media_type == "image/svg+xml"
    assert read_picture("a.png", b"<html><script>") is None


def test_damaged_logs_give_curves_or_a_note_and_never_an_error():
    rng = random.Random(0)
    events = event_file({step: [{"tag": "loss", "simple_value": step}] for step in range(1, 5)})
    for path, whole in [("a.csv", LIGHTNING.encode()), ("a.tfevents.1", events)] * 300:
        content = bytearray(whole)
        for _ in range(rng.randint(1, 12)):
            content[rng.randrange(len(content))] = rng.choice(b'\0\xff\n\r",;e-9\x12')
        plots = read(bytes(content), path)
        assert plots.curves or plots.notes
        assert all(math.isfinite(x) for curve in plots.curves for x, _ in curve.points)
        assert plots.model_dump_json()
