"""A study's state: events, the journal that stores them, and the tree that they fold into.

Nothing here uses git or a model.
"""

from arbor.tree.agent_view import AgentView, NodeView
from arbor.tree.ledger import Busy, Ledger, Listener
from arbor.tree.node import AT_THE_GATE, EDITING, Node, node_id
from arbor.tree.objective import Objective
from arbor.tree.records import *  # noqa: F403
from arbor.tree.run_files import EXAMPLES, FEEDBACK, PICTURE, MissingEvidence, RunFiles, digest
from arbor.tree.session import SESSIONS, Session, find_session, list_sessions
from arbor.tree.tree import Move, Tree
