"""The report's chart of scores."""

from xml.etree import ElementTree

from arbor.views.report.chart import chart, points
from tests.support import page_studies

SVG = "{http://www.w3.org/2000/svg}"


def steps_by_line(tree):
    """Return how often each line of scores on test changes its level."""
    paths = ElementTree.fromstring(chart(tree)).iter(f"{SVG}path")
    lines = {path.get("class"): path.get("d") for path in paths}
    return {name: path.count("V") for name, path in lines.items() if name.endswith(" test")}


def test_carried_nodes_have_their_own_mark_and_line_and_trunk_stays_level(tmp_path):
    tree = page_studies.carried(tmp_path).tree
    assert steps_by_line(tree) == {"line trunk test": 0, "line carried test": 2}
    marks = {point.node.id: point.mark for point in points(tree)}
    assert marks == {"ROOT": "merged", "1": "carried", "2": "carried", "3": "other"}


def test_trunk_never_has_the_score_of_a_node_inside_a_merged_pile(tmp_path):
    journal = page_studies.carried(tmp_path)
    page_studies.merge_what_is_carried(journal)
    assert steps_by_line(journal.tree) == {"line trunk test": 1}
    assert {point.node.id for point in points(journal.tree) if point.on_trunk} == {"ROOT", "2"}
