"""The envs that an experiment file can name.

Written by `.ci/python --generate`. The manual's settings page gives meanings and defaults.
"""

from .settings import (
    Acrobot,
    CartPole,
    Catch,
    FrozenLake,
    Gymnasium,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
    Taxi,
)

__all__ = [
    "Acrobot",
    "CartPole",
    "Catch",
    "FrozenLake",
    "Gymnasium",
    "MountainCar",
    "MountainCarContinuous",
    "Pendulum",
    "Taxi",
]
