"""Settings: the pydantic schema, and how Hydra composes it from groups, files and the command line."""

from arbor.config.schema.agents import Backend, LlmSettings, ScoutSettings
from arbor.config.schema.config import Config, ConvergenceSettings, Limits, UiSettings
from arbor.config.schema.section import OnResume, Scalar
from arbor.config.schema.task import DvcStage, Guard, Split, Task
from arbor.config.settings import Invocation, Settings
