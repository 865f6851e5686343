//! Training: what an agent is, the parts that it is made of, and the trainer that runs it.

mod advantage;
mod agent;
mod agent_state;
mod check;
mod device;
mod extra;
mod learner;
pub mod losses;
mod off_policy;
mod optimizer;
pub(crate) mod rollout;
mod self_play;
mod setup;
mod trainer;

pub use advantage::generalized_advantages;
pub use agent::{Agent, AgentConfig};
pub use agent_state::AgentState;
pub use check::check_agent;
pub use device::Device;
pub use extra::{
    ActorPass, AddedLosses, ExtraContext, ExtraLoss, ExtraLossConfig, ExtraLosses, ExtraReward,
    ExtraRewardConfig, ExtraRewards, ExtraUpdate,
};
pub use learner::{Learner, LossGradients, loss_gradients};
pub use off_policy::{Cadence, Due, Replay, ReplayBatch, ReplaySampler, Target};
pub use optimizer::{AdamSettings, OptimizerConfig, RmsPropSettings, SgdSettings};
pub use rollout::{HiddenState, Minibatch, Rollout, Selection};
pub use self_play::{SelfPlay, SnapshotInterval};
pub use setup::{NetworkSummary, Plan, Setup};
pub use trainer::{EndedEpisode, Metric, Trainer, TrainerSettings};
