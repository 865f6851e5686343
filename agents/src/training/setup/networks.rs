//! Building an agent's networks, with the weights of an earlier policy if the run fine-tunes one.

use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use super::{NetworkSummary, Setup};
use crate::error::Result;
use crate::experience::Features;
use crate::network::{Network, NetworkSpec};

impl Setup {
    /// Builds the network that the policy will act with. When fine-tuning, it has the old weights.
    /// It takes all features, and itself leaves out those that are `critic_only`.
    pub fn policy_network(&mut self, field: &str, spec: NetworkSpec) -> Result<Network> {
        let mut network = self.build_network(field, spec, self.encoder.policy_features())?;
        self.footprint.acting(&network, &mut self.budget);
        if let Some(start) = &mut self.start_from {
            start.give_weights(&mut network);
        }
        Ok(network)
    }

    /// Builds any other network that reads observations. `field` is the setting that lists its layers,
    /// for errors to name, or `""` if none does.
    pub fn network(&mut self, field: &str, spec: NetworkSpec) -> Result<Network> {
        self.has_critic |= self.scope.is_empty();
        self.build_network(field, spec, self.encoder.features())
    }

    /// Refuses `critic_only` if nothing would read those parts.
    pub(crate) fn check_critic_only(&self) -> Result<(), SettingError> {
        if self.has_critic || self.encoder.critic_only().is_empty() {
            return Ok(());
        }
        let problem = "the agent has no separate critic to read these parts; `Sac` and `Td3` have, and so \
                       has `Ppo` unless it is `shared`";
        Err(SettingError::new("critic_only", problem))
    }

    fn build_network(
        &mut self,
        field: &str,
        spec: NetworkSpec,
        features: Features,
    ) -> Result<Network> {
        let network = Network::build(spec, features, &self.device, &mut self.budget);
        let network = network.map_err(|error| error.within(field))?;
        let summary =
            NetworkSummary { field: self.scoped(field), layers: network.summary().into() };
        self.fixed.add_network(&summary);
        self.networks.push(summary);
        self.batch_norms += usize::from(network.has_batch_statistics());
        Ok(network)
    }

    /// When fine-tuning, gives `part` the values that [`Policy::keeping`](crate::Policy::keeping)
    /// stored under `name`. If they are missing or do not fit, it warns and leaves `part` as it is.
    #[doc(alias = "warm start")]
    pub fn restore(&mut self, name: &str, part: &mut dyn TensorCollection) {
        if self.start_from.as_ref().is_some_and(|start| !start.give_kept(name, part)) {
            self.warn(
                "",
                format!("`start_from` has no {name} of this form, so training begins without"),
            );
        }
    }

    /// Whether the run starts from an earlier policy. A resumed run does not read that policy
    /// again, so [`Agent::state`](crate::Agent::state) must name all that came from it, frozen or not.
    pub fn is_fine_tuning(&self) -> bool {
        self.start_from.is_some() || self.resumes_fine_tuning
    }
}
