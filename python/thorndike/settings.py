"""Every setting: a class for each named part, and a dict for each other.

Written by `.ci/python --generate`. The manual's settings page gives meanings and defaults.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from os import PathLike
from types import ModuleType
from typing import Any, Literal, NoReturn, TypeAlias, TypedDict

from gymnasium import Env as GymnasiumEnv
from gymnasium.vector import VectorEnv

from ._parts import DEFAULT, Part, PettingZooEnv, part
from ._policy import Policy

__all__ = [
    "F32",
    "F64",
    "ActionRepeat",
    "Adam",
    "Agent",
    "AtEnd",
    "Auto",
    "AvgPool",
    "BatchNorm",
    "Blas",
    "Checkpoint",
    "ClipReward",
    "Conv",
    "Conv1d",
    "Copy",
    "Cpu",
    "Cuda",
    "Dqn",
    "Dropout",
    "Env",
    "Evaluation",
    "First",
    "Fixed",
    "Flatten",
    "Gelu",
    "Gru",
    "HideObservation",
    "Hindsight",
    "Huber",
    "Last",
    "Layer",
    "LayerNorm",
    "Linear",
    "Lstm",
    "MaxPool",
    "Mse",
    "Never",
    "Normalize",
    "Optimizer",
    "Polyak",
    "Ppo",
    "Pqn",
    "Prioritized",
    "Ramp",
    "Random",
    "Relu",
    "Residual",
    "RmsProp",
    "Sac",
    "Seconds",
    "SelfPlay",
    "Settings",
    "Sgd",
    "Sigmoid",
    "Steps",
    "Stop",
    "Support",
    "Tanh",
    "Td3",
    "TimeLimit",
    "Uniform",
    "Wrapper",
]


@part
class Cpu(Part):
    """`Cpu` of an experiment file."""


@part
class Blas(Part):
    """`Blas` of an experiment file."""


@part
class Cuda(Part, is_unnamed=True):
    """`Cuda(..)` of an experiment file."""

    value: int


@part
class F32(Part):
    """`F32` of an experiment file."""


@part
class F64(Part):
    """`F64` of an experiment file."""


@part
class CartPole(Part):
    """`CartPole(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    sutton_barto_reward: bool = DEFAULT


@part
class Acrobot(Part):
    """`Acrobot(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT


@part
class MountainCar(Part):
    """`MountainCar(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    goal_velocity: float = DEFAULT


@part
class MountainCarContinuous(Part):
    """`MountainCarContinuous(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    goal_velocity: float = DEFAULT


@part
class Pendulum(Part):
    """`Pendulum(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    g: float = DEFAULT


@part
class FrozenLake(Part):
    """`FrozenLake(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    map_name: str | None = DEFAULT
    desc: Sequence[str] | None = DEFAULT
    is_slippery: bool = DEFAULT
    success_rate: float | None = DEFAULT


@part
class Taxi(Part):
    """`Taxi(..)` of an experiment file."""

    _: KW_ONLY
    max_episode_steps: int | None = DEFAULT
    mask: bool = DEFAULT


@part
class Catch(Part):
    """`Catch(..)` of an experiment file."""

    _: KW_ONLY
    rows: int = DEFAULT
    columns: int = DEFAULT


@part
class BitFlipping(Part):
    """`BitFlipping(..)` of an experiment file."""

    _: KW_ONLY
    bits: int = DEFAULT
    continuous: bool = DEFAULT


@part
class TicTacToe(Part):
    """`TicTacToe` of an experiment file."""


@part
class ConnectFour(Part):
    """`ConnectFour` of an experiment file."""


@part
class Gymnasium(Part):
    """`Gymnasium(..)` of an experiment file."""

    id: str | None = DEFAULT
    _: KW_ONLY
    entry_point: str | None = DEFAULT
    maker: Maker | None = DEFAULT
    args: Mapping[str, Any] = DEFAULT
    wrappers: Sequence[str | tuple[str, Mapping[str, Any]]] = DEFAULT
    mask: bool = DEFAULT
    index_arg: str | None = DEFAULT
    channels: First | Last | Literal["First", "Last"] | None = DEFAULT
    vectorized: bool = DEFAULT


@part
class First(Part):
    """`First` of an experiment file."""


@part
class Last(Part):
    """`Last` of an experiment file."""


@part
class PettingZoo(Part):
    """`PettingZoo(..)` of an experiment file."""

    id: str | None = DEFAULT
    _: KW_ONLY
    module: str | None = DEFAULT
    entry_point: str | None = DEFAULT
    maker: Maker | None = DEFAULT
    args: Mapping[str, Any] = DEFAULT
    parallel: bool | None = DEFAULT
    wrappers: Sequence[str | tuple[str, Mapping[str, Any]]] = DEFAULT
    mask: bool = DEFAULT
    index_arg: str | None = DEFAULT
    channels: First | Last | Literal["First", "Last"] | None = DEFAULT


@part
class TimeLimit(Part, is_unnamed=True):
    """`TimeLimit(..)` of an experiment file."""

    value: int


@part
class ActionRepeat(Part, is_unnamed=True):
    """`ActionRepeat(..)` of an experiment file."""

    value: int


@part
class ClipReward(Part, is_unnamed=True):
    """`ClipReward(..)` of an experiment file."""

    value: float


@part
class HideObservation(Part, is_unnamed=True):
    """`HideObservation(..)` of an experiment file."""

    value: Sequence[int]


@part
class Ramp(Part, name="Linear"):
    """`Linear(..)` of an experiment file."""

    start: float
    end: float
    _: KW_ONLY
    fraction: float | None = DEFAULT
    steps: int | None = DEFAULT


@part
class Steps(Part, is_unnamed=True):
    """`Steps(..)` of an experiment file."""

    value: int


@part
class Dqn(Part):
    """`Dqn(..)` of an experiment file."""

    _: KW_ONLY
    network: Sequence[Layer] = DEFAULT
    optimizer: Optimizer = DEFAULT
    gamma: float = DEFAULT
    batch_size: int = DEFAULT
    max_grad_norm: float | None = DEFAULT
    replay: Uniform | Prioritized | Hindsight = DEFAULT
    learning_starts: int = DEFAULT
    train_every: int = DEFAULT
    gradient_steps: int = DEFAULT
    target: Copy | Polyak = DEFAULT
    n_step: int = DEFAULT
    epsilon: float | Ramp = DEFAULT
    loss: Huber | Mse | Literal["Huber", "Mse"] = DEFAULT
    double: bool = DEFAULT
    dueling: bool = DEFAULT
    quantiles: int | None = DEFAULT
    noisy: bool = DEFAULT


@part
class Linear(Part, is_unnamed=True):
    """`Linear(..)` of an experiment file."""

    value: int


@part
class Relu(Part):
    """`Relu` of an experiment file."""


@part
class Tanh(Part):
    """`Tanh` of an experiment file."""


@part
class Sigmoid(Part):
    """`Sigmoid` of an experiment file."""


@part
class Gelu(Part):
    """`Gelu` of an experiment file."""


@part
class LayerNorm(Part):
    """`LayerNorm` of an experiment file."""


@part
class BatchNorm(Part):
    """`BatchNorm(..)` of an experiment file."""

    _: KW_ONLY
    momentum: float = DEFAULT


@part
class Dropout(Part, is_unnamed=True):
    """`Dropout(..)` of an experiment file."""

    value: float


@part
class Residual(Part, is_unnamed=True):
    """`Residual(..)` of an experiment file."""

    value: Sequence[Layer]


@part
class Conv(Part):
    """`Conv(..)` of an experiment file."""

    channels: int
    kernel: int
    _: KW_ONLY
    stride: int = DEFAULT
    padding: int = DEFAULT


@part
class Conv1d(Part):
    """`Conv1d(..)` of an experiment file."""

    channels: int
    kernel: int
    _: KW_ONLY
    stride: int = DEFAULT
    padding: int = DEFAULT


@part
class MaxPool(Part):
    """`MaxPool(..)` of an experiment file."""

    kernel: int
    _: KW_ONLY
    stride: int | None = DEFAULT
    padding: int = DEFAULT


@part
class AvgPool(Part):
    """`AvgPool(..)` of an experiment file."""

    kernel: int
    _: KW_ONLY
    stride: int | None = DEFAULT
    padding: int = DEFAULT


@part
class Flatten(Part):
    """`Flatten` of an experiment file."""


@part
class Gru(Part, is_unnamed=True):
    """`Gru(..)` of an experiment file."""

    value: int


@part
class Lstm(Part, is_unnamed=True):
    """`Lstm(..)` of an experiment file."""

    value: int


@part
class Adam(Part):
    """`Adam(..)` of an experiment file."""

    _: KW_ONLY
    lr: float | Ramp = DEFAULT
    betas: tuple[float, float] = DEFAULT
    eps: float = DEFAULT
    weight_decay: float = DEFAULT


@part
class Sgd(Part):
    """`Sgd(..)` of an experiment file."""

    _: KW_ONLY
    lr: float | Ramp = DEFAULT
    momentum: float = DEFAULT
    nesterov: bool = DEFAULT
    weight_decay: float = DEFAULT


@part
class RmsProp(Part):
    """`RmsProp(..)` of an experiment file."""

    _: KW_ONLY
    lr: float | Ramp = DEFAULT
    alpha: float = DEFAULT
    eps: float = DEFAULT
    momentum: float = DEFAULT
    centered: bool = DEFAULT
    weight_decay: float = DEFAULT


@part
class Uniform(Part):
    """`Uniform(..)` of an experiment file."""

    capacity: int


@part
class Prioritized(Part):
    """`Prioritized(..)` of an experiment file."""

    capacity: int
    _: KW_ONLY
    alpha: float = DEFAULT
    beta: float | Ramp = DEFAULT


@part
class Hindsight(Part):
    """`Hindsight(..)` of an experiment file."""

    capacity: int
    _: KW_ONLY
    goals: int = DEFAULT


@part
class Copy(Part):
    """`Copy(..)` of an experiment file."""

    every: int


@part
class Polyak(Part):
    """`Polyak(..)` of an experiment file."""

    tau: float


@part
class Huber(Part):
    """`Huber` of an experiment file."""


@part
class Mse(Part):
    """`Mse` of an experiment file."""


@part
class Ppo(Part):
    """`Ppo(..)` of an experiment file."""

    _: KW_ONLY
    network: Sequence[Layer] = DEFAULT
    critic_network: Sequence[Layer] | None = DEFAULT
    shared: bool = DEFAULT
    optimizer: Optimizer = DEFAULT
    critic_optimizer: Optimizer | None = DEFAULT
    gamma: float = DEFAULT
    batch_size: int = DEFAULT
    max_grad_norm: float | None = DEFAULT
    rollout_steps: int = DEFAULT
    epochs: int = DEFAULT
    gae_lambda: float = DEFAULT
    clip: float | Ramp = DEFAULT
    value_clip: float | None = DEFAULT
    entropy_coef: float | Ramp = DEFAULT
    value_coef: float = DEFAULT
    target_kl: float | None = DEFAULT
    normalize_advantage: bool = DEFAULT
    initial_std: float = DEFAULT
    sequence_length: int | None = DEFAULT
    extra_rewards: Sequence[NoReturn] = DEFAULT
    extra_losses: Sequence[NoReturn] = DEFAULT


@part
class Sac(Part):
    """`Sac(..)` of an experiment file."""

    _: KW_ONLY
    network: Sequence[Layer] = DEFAULT
    critic_network: Sequence[Layer] | None = DEFAULT
    categorical: Support | None = DEFAULT
    optimizer: Optimizer = DEFAULT
    critic_optimizer: Optimizer | None = DEFAULT
    gamma: float = DEFAULT
    batch_size: int = DEFAULT
    max_grad_norm: float | None = DEFAULT
    replay: Uniform | Prioritized | Hindsight = DEFAULT
    learning_starts: int = DEFAULT
    train_every: int = DEFAULT
    gradient_steps: int = DEFAULT
    policy_delay: int = DEFAULT
    target: Copy | Polyak = DEFAULT
    n_step: int = DEFAULT
    alpha: Auto | Fixed | Literal["Auto"] = DEFAULT
    noise_correlation: float = DEFAULT
    extra_rewards: Sequence[NoReturn] = DEFAULT
    extra_losses: Sequence[NoReturn] = DEFAULT


@part
class Auto(Part):
    """`Auto(..)` of an experiment file."""

    _: KW_ONLY
    initial: float = DEFAULT
    target_entropy: float | None = DEFAULT


@part
class Fixed(Part, is_unnamed=True):
    """`Fixed(..)` of an experiment file."""

    value: float


@part
class Td3(Part):
    """`Td3(..)` of an experiment file."""

    _: KW_ONLY
    network: Sequence[Layer] = DEFAULT
    critic_network: Sequence[Layer] | None = DEFAULT
    optimizer: Optimizer = DEFAULT
    critic_optimizer: Optimizer | None = DEFAULT
    gamma: float = DEFAULT
    batch_size: int = DEFAULT
    max_grad_norm: float | None = DEFAULT
    replay: Uniform | Prioritized | Hindsight = DEFAULT
    learning_starts: int = DEFAULT
    train_every: int = DEFAULT
    gradient_steps: int = DEFAULT
    target: Copy | Polyak = DEFAULT
    n_step: int = DEFAULT
    policy_delay: int = DEFAULT
    exploration_noise: float | Ramp = DEFAULT
    target_noise: float = DEFAULT
    target_noise_clip: float = DEFAULT


@part
class Pqn(Part):
    """`Pqn(..)` of an experiment file."""

    _: KW_ONLY
    network: Sequence[Layer] = DEFAULT
    optimizer: Optimizer = DEFAULT
    gamma: float = DEFAULT
    batch_size: int = DEFAULT
    max_grad_norm: float | None = DEFAULT
    rollout_steps: int = DEFAULT
    epochs: int = DEFAULT
    epsilon: float | Ramp = DEFAULT
    q_lambda: float = DEFAULT


@part
class AtEnd(Part):
    """`AtEnd` of an experiment file."""


@part
class Never(Part):
    """`Never` of an experiment file."""


@part
class Random(Part):
    """`Random` of an experiment file."""


@part
class Seconds(Part, is_unnamed=True):
    """`Seconds(..)` of an experiment file."""

    value: float


NamedEnv: TypeAlias = (
    CartPole
    | Acrobot
    | MountainCar
    | MountainCarContinuous
    | Pendulum
    | FrozenLake
    | Taxi
    | Catch
    | BitFlipping
    | TicTacToe
    | ConnectFour
    | Gymnasium
    | PettingZoo
)
Wrapper: TypeAlias = TimeLimit | ActionRepeat | ClipReward | HideObservation
Agent: TypeAlias = Dqn | Ppo | Sac | Td3 | Pqn
Layer: TypeAlias = (
    Linear
    | Relu
    | Tanh
    | Sigmoid
    | Gelu
    | LayerNorm
    | BatchNorm
    | Dropout
    | Residual
    | Conv
    | Conv1d
    | MaxPool
    | AvgPool
    | Flatten
    | Gru
    | Lstm
)
Optimizer: TypeAlias = Adam | Sgd | RmsProp

EnvObject: TypeAlias = GymnasiumEnv[Any, Any] | VectorEnv | PettingZooEnv
Maker: TypeAlias = Callable[..., EnvObject] | EnvObject
Env: TypeAlias = str | NamedEnv | Maker | ModuleType


class Normalize(TypedDict, total=False):
    observations: bool
    rewards: bool


class SelfPlay(TypedDict, total=False):
    snapshots: int
    every: Steps
    latest: float
    epsilon: float


class Support(TypedDict, total=False):
    low: float
    high: float
    atoms: int


class Evaluation(TypedDict, total=False):
    every: Steps | AtEnd | Never | Literal["AtEnd", "Never"]
    episodes: int
    max_episode_steps: int
    env: Env | None
    wrappers: Sequence[Wrapper] | None
    parameters: Mapping[str, float | Ramp] | None
    num_envs: int | None
    sample: bool
    best_by: str
    opponent: Random | Policy | Literal["Random"] | None
    opening_moves: int


class Stop(TypedDict, total=False):
    at_least: float | None
    patience: int | None
    seconds: float | None


class Checkpoint(TypedDict, total=False):
    every: Auto | Seconds | Steps | AtEnd | Literal["Auto", "AtEnd"]
    keep: int


class Settings(TypedDict, total=False):
    seed: int
    device: Cpu | Blas | Cuda | Literal["Cpu", "Blas"]
    dtype: F32 | F64 | Literal["F32", "F64"]
    num_envs: int
    wrappers: Sequence[Wrapper]
    parameters: Mapping[str, float | Ramp]
    normalize: Normalize
    frame_stack: int
    critic_only: Sequence[str]
    self_play: SelfPlay | None
    start_from: str | PathLike[str] | Policy | None
    workers: int | None
    threads: int | None
    env_timeout: float | None
    env_restarts: int
    evaluation: Evaluation
    stop: Stop
    checkpoint: Checkpoint
