"""The envs that an experiment file can name.

Written by `.ci/python --generate`. The manual's settings page gives meanings and defaults.
"""

from .settings import (
    Acrobot,
    BitFlipping,
    CartPole,
    Catch,
    ConnectFour,
    FrozenLake,
    Gymnasium,
    MountainCar,
    MountainCarContinuous,
    Pendulum,
    PettingZoo,
    Taxi,
    TicTacToe,
)

__all__ = [
    "Acrobot",
    "BitFlipping",
    "CartPole",
    "Catch",
    "ConnectFour",
    "FrozenLake",
    "Gymnasium",
    "MountainCar",
    "MountainCarContinuous",
    "Pendulum",
    "PettingZoo",
    "Taxi",
    "TicTacToe",
]
