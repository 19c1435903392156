"""What every view says of a study, as data and as phrases."""

from arbor.views.data.budgets import gauges
from arbor.views.data.closing_text import closing, outcome_lines
from arbor.views.data.follow import POLL_SECONDS, Follower, load_now
from arbor.views.data.node_details import current_activity, details, gate_verdict
from arbor.views.data.progress import describe
from arbor.views.data.summary import find_node, gate_split, node_kind, node_summary, score, scores
