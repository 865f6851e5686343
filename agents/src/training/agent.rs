//! What an agent is.

use thorndike_envs::State;

use crate::error::Result;
use crate::{Collector, Metrics, Policy, Setup};

/// A learning algorithm. It owns one iteration; whoever runs it owns stopping, evaluation and logs.
#[doc(alias = "algorithm")]
pub trait Agent {
    /// Steps the envs at least once, and learns whatever is due.
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()>;

    /// A snapshot of the greedy policy.
    fn policy(&self, collector: &Collector) -> Result<Policy>;

    /// Names all that one iteration hands on to the next: models, learners and generators. The
    /// collector sees to its own state, and has loaded it before this is called.
    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<()>;

    /// Whether it learns nothing from the steps for which [`Collector::is_idle`] holds. If not, as
    /// by default, the user is warned when there is one.
    fn skips_idle_steps(&self) -> bool {
        false
    }
}

/// The settings of an agent.
pub trait AgentConfig: Send + Sync + 'static {
    /// The agent, or the reason why these settings cannot serve these envs.
    ///
    /// It is called twice. The first is a [dry run](Setup::is_dry_run) that adds up memory, and its
    /// networks have no weights.
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>>;
}
