"""What is said of one node."""

from arbor.views.data.node_details import details
from tests.support.journals import Journal


def test_a_first_run_that_differs_from_its_repeats_is_named(tmp_path):
    journal = Journal(tmp_path, task={"eval": {"dev": "sh eval.sh"}}).baseline(1)
    journal.run(journal.propose("Train longer"), dev=2.5)
    node = journal.tree.nodes["1"]
    first = node.last_dev_run
    node.replace_run(first, first.model_copy(update={"resumed": True}))
    journal.measure("1", "dev", [2, 2], "contest")
    expected = "the first, which went on from a checkpoint, gave 2.5, and each repeat 2;"
    assert expected in dict(details(journal.tree, node))["Dev"]

    journal.measure("1", "dev", [3], "contest")
    assert "mean of 4 runs, standard deviation 0.48" in dict(details(journal.tree, node))["Dev"]
