"""A model, and the one loop in which it calls tools."""

from arbor.agents.llm.client import Client, Unmetered
from arbor.agents.llm.connection import connect, connect_in_study
from arbor.agents.llm.file_tools import outline, read_tool, search_tool, write_tools
from arbor.agents.llm.loop import MAX_REPAIRS, Agent, OutOfTurns, Unusable
from arbor.agents.llm.models import Model, Role, check_models, model_for, models_for
from arbor.agents.llm.tools import Arguments, AskAgain, Tool, json_object
from arbor.agents.llm.transcript import Transcript
