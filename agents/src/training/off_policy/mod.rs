//! What off-policy agents share: sampling from the replay buffer, and what is due when.

mod cadence;
mod hindsight;
mod priorities;
mod replay;
mod sum_tree;

pub use cadence::{Cadence, Due, Target};
pub use replay::{Replay, ReplayBatch, ReplaySampler};
