"""The settings of a study, as pydantic models.

Nearly every command imports this package, so it imports neither Hydra nor a YAML reader.
Those are needed only by `arbor.config.loading`.
"""

from arbor.config.schema.agents import Backend, LlmSettings, ScoutSettings
from arbor.config.schema.config import Config, ConvergenceSettings, Limits, UiSettings
from arbor.config.schema.section import OnResume, Scalar
from arbor.config.schema.task import DvcStage, Guard, Split, Task
from arbor.config.settings import Invocation, Settings
