//! The registry of everything that is built in.

use std::any::TypeId;
use std::sync::Arc;

use crate::network::LayerConfig;
use crate::registry::Kind;
use crate::{AgentConfig, Registry, Settings, dqn, ppo, pqn, sac, td3};

impl Registry {
    /// Everything that is built in.
    pub fn standard() -> Self {
        let parts = Self::standard_layers().with_standard_envs();
        parts
            .agent::<dqn::Dqn>()
            .agent::<ppo::Ppo>()
            .agent::<sac::Sac>()
            .agent::<td3::Td3>()
            .agent::<pqn::Pqn>()
    }

    /// Adds an agent.
    pub fn agent<C: AgentConfig + Settings>(self) -> Self {
        self.with::<dyn AgentConfig, C>()
    }

    /// A registry with all built-in names of the kind `T`. The compiler decides the branch, so a
    /// program that reads only layers links no agent and no env.
    pub(crate) fn standard_for<T: ?Sized + 'static>() -> Self {
        if TypeId::of::<T>() == TypeId::of::<dyn LayerConfig>() {
            Self::standard_layers()
        } else {
            Self::standard()
        }
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::standard()
    }
}

impl<C: AgentConfig> Kind<C> for dyn AgentConfig {
    fn erase(config: Arc<C>) -> Arc<Self> {
        config
    }
}
