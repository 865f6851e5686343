//! Short experiments that between them use every agent, native env and wrapper, and all that has state.

use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC};

pub const RAINBOW: [&str; 8] = [
    "env=Catch",
    "frame_stack=2",
    "agent.network=[Conv(channels: 3, kernel: 3, stride: 2, padding: 1), Relu, Flatten, Linear(9), Relu]",
    "agent.dueling=true",
    "agent.noisy=true",
    "agent.quantiles=3",
    "agent.n_step=3",
    "agent.replay=Prioritized(capacity: 300)",
];
pub const RECURRENT: [&str; 2] =
    ["agent.network=[Gru(6), Lstm(5)]", "normalize=(observations: true, rewards: true)"];

/// Each is a file and its `--set`s.
pub fn all() -> Vec<(&'static str, Vec<&'static str>)> {
    let limited = "wrappers=[TimeLimit(9)]";
    vec![
        (SHORT, vec!["num_envs=7", limited, "agent.n_step=3", "agent.replay.capacity=250"]),
        (SHORT, [&RAINBOW[..], &["num_envs=7", "wrappers=[TimeLimit(7)]"]].concat()),
        (SHORT, vec!["num_envs=7", "env=FrozenLake", "agent.optimizer=Sgd(momentum: 0.9)"]),
        (
            SHORT,
            vec![
                "num_envs=7",
                "env=Acrobot",
                "dtype=F64",
                "agent.target=Polyak(tau: 0.1)",
                "wrappers=[ActionRepeat(2), HideObservation([0]), ClipReward(0.5), TimeLimit(11)]",
            ],
        ),
        (
            SHORT,
            vec![
                "num_envs=7",
                "env=Catch",
                "agent.batch_size=20",
                "agent.network=[Conv(channels: 2, kernel: 2), MaxPool(kernel: 2, stride: 1), LayerNorm, AvgPool(kernel: 2), Flatten, Residual([Linear(8), Gelu])]",
                "agent.optimizer=RmsProp(lr: 1e-3, momentum: 0.5, centered: true)",
            ],
        ),
        (SHORT_PPO, vec!["num_envs=7", "steps=1400", "env=Taxi", limited]),
        (SHORT_PPO, [&RECURRENT[..], &["num_envs=7", "steps=1400", limited]].concat()),
        (
            SHORT_PPO,
            vec![
                "num_envs=7",
                "steps=1400",
                "env=MountainCar",
                limited,
                "frame_stack=3",
                "agent.critic_optimizer=Adam(lr: Linear(start: 0.01, end: 0))",
            ],
        ),
        (SHORT_SAC, vec!["num_envs=7", limited, "normalize=(observations: true, rewards: true)"]),
        (
            SHORT_SAC,
            vec![
                "num_envs=7",
                "env=MountainCarContinuous",
                limited,
                "agent.n_step=2",
                "agent.noise_correlation=0.9",
                "agent.categorical=(low: -10, high: 10)",
                "agent.replay=Prioritized(capacity: 1000)",
            ],
        ),
    ]
}
