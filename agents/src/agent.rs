//! What an agent is.

use crate::error::Result;
use crate::{Collector, Metrics, Policy, Setup};

/// A learning algorithm. It owns one iteration; whoever runs it owns stopping, evaluation and logs.
pub trait Agent {
    /// Steps the envs at least once, and learns whatever is due.
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()>;

    /// A snapshot of the greedy policy.
    fn policy(&self, collector: &Collector) -> Result<Policy>;
}

/// The settings of an agent.
pub trait AgentConfig: Send + Sync + 'static {
    /// The agent, or the reason why these settings cannot serve these envs.
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>>;
}
