"""A study's state: events, the journal that stores them, and the tree that they fold into. No git, no model."""

from arbor.tree.agent_view import AgentView, NodeView
from arbor.tree.ledger import Busy, Ledger, Listener
from arbor.tree.node import AT_THE_GATE, EDITING, Node, node_id
from arbor.tree.objective import Objective
from arbor.tree.records import *  # noqa: F403
from arbor.tree.session import SESSIONS, MissingEvidence, Session, find_session, list_sessions
from arbor.tree.tree import Tree
