"""Synthetic studies that are hard for the web page to show."""

from arbor.tree import events as ev
from arbor.tree.records import Contest, Verdict
from tests.support.journals import Journal

LONG_METRIC = "validation_macro_averaged_f1_score_on_the_rare_classes_at_threshold_050"
FEATURES = ["hour", "weather", "day_rate", "rates_by_route_and_carrier"]


def carried(repo):
    """Return a study in which two changes are carried, one loses to them, and nothing merges."""
    journal = Journal(repo, run="carried").baseline(0.7, [0.69, 0.7, 0.71])
    journal.run(journal.propose("Add the hour of day"), 0.74, [0.705, 0.715], carry=True)
    journal.run(journal.propose("Add the weather"), 0.76, [0.715, 0.725], carry=True)
    journal.run(journal.propose("Encode each day"), 0.75)
    return journal


def merge_what_is_carried(journal):
    """Let the carried changes pass the gate together."""
    tip = journal.tree.tip.id
    verdict = Verdict(merge=True, reason="Together they beat trunk.", gain=0.02)
    contest = Contest(runs={}, allowance=None)
    journal.add(ev.Tried(node=tip, verdict=verdict, contest=contest, is_last=True, sheds=False))
    journal.add(ev.PileMerged(node=tip))


def trade(repo):
    """Return a study that gives up 1% of its accuracy for 40% of its latency, under a guard."""
    task = {
        "goal": "Make the classifier faster, and keep its accuracy",
        "metric": {"name": "accuracy", "tolerance": "2%", "exact": True},
        "objectives": {"latency_ms": "minimize"},
        "guards": {"memory_mb": {"max": 300}},
    }
    journal = Journal(repo, run="trade", task=task)
    costs = {0.9: (100, 200), 0.891: (60, 210), 0.8: (130, 200)}
    journal.metrics_of = lambda score: {"latency_ms": costs[score][0], "memory_mb": costs[score][1]}
    journal.baseline(0.9, [0.9, 0.9])
    winner = journal.propose("Quantise the weights")
    journal.run(winner, 0.891, [0.891, 0.891], merge=True, won_in="latency_ms")
    journal.run(journal.propose("Distil into a wider, shallower network"), 0.8)
    return journal.stop()


def wordy(repo):
    """Return a study with a long metric name, titles that start alike, and a node at the gate."""
    task = {"metric": {"name": LONG_METRIC}, "goal": f"Raise {LONG_METRIC} on unseen days."}
    journal = Journal(repo, run="a-study-with-a-rather-long-name-20261231-221715", task=task)
    journal.baseline(0.512074, [0.508531, 0.508531])
    direction = journal.propose("Search the choices of features", is_direction=True)
    ids = [
        journal.propose(f"Use features.{name}=true in place of false", direction)
        for name in FEATURES
    ]
    journal.run(ids[0], 0.642104, [0.631841, 0.631841], merge=True)
    journal.run(ids[1], 0.662601, [0.641852, 0.641852], carry=True)
    journal.run(ids[2], None, said="ModuleNotFoundError: No module named 'torch'")
    journal.bring_to_the_gate(ids[3], 0.665026)
    return journal
