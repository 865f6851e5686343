"""A fast, reproducible reinforcement-learning trainer.

import thorndike as td

run = td.train("CartPole-v1", td.Ppo(), steps=50_000)
action, state = run.policy.predict(observation)
"""

from . import _bridge  # noqa: F401  # The others import the modules that it loads.

# isort: split
from . import envs as envs
from ._errors import RunError as RunError
from ._errors import RunWarning as RunWarning
from ._errors import SettingError as SettingError
from ._native import VERSION as _VERSION
from ._policy import Policy as Policy
from ._policy import load as load
from ._run import Run as Run
from ._run import train as train
from ._sb3 import from_sb3 as from_sb3
from .settings import *  # noqa: F403

__version__ = _VERSION
# Pickles and tracebacks name them by this.
Policy.__module__ = Run.__module__ = __name__
