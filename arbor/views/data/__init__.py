"""What every view says of a study, as data and as phrases."""

from arbor.views.data.follow import POLL_SECONDS, Follower
from arbor.views.data.node_details import details, doing, gate_verdict
from arbor.views.data.progress import answers, closing, describe, gauges, outcome
from arbor.views.data.summary import (
    find_node,
    gate_split,
    kind,
    node_summary,
    overview,
    score,
    scores,
    summary,
)
