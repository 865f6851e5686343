//! Maps the names in an experiment file to envs, wrappers, agents and layers.

mod envs;
mod named;
mod serde_name;

pub use named::{Named, Settings};

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use thorndike_envs::EnvConfig;
use thorndike_envs::wrappers::WrapperConfig;

use crate::network::{self, LayerConfig};
use crate::{AgentConfig, dqn, ppo, sac};
use named::Kind;

/// The envs, wrappers, agents and layers that experiment files may name.
///
/// Each is registered as the type of its [`Settings`], and goes by that type's name, or by its
/// `#[serde(rename)]`. A later one replaces an earlier one of the same kind and name.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    /// Each is an `Entry<T>`, for one of the four kinds `T`.
    entries: Vec<Arc<dyn Any + Send + Sync>>,
}

struct Entry<T: ?Sized> {
    name: &'static str,
    read: fn(&mut dyn erased_serde::Deserializer<'_>) -> erased_serde::Result<Named<T>>,
}

// Derived `Deserialize` has no argument to carry a registry down to a nested layer.
thread_local!(static IN_SCOPE: RefCell<Option<Registry>> = const { RefCell::new(None) });

impl Registry {
    /// Everything that is built in.
    pub fn standard() -> Self {
        Self { entries: Vec::new() }
            .with_standard_envs()
            .agent::<dqn::Dqn>()
            .agent::<ppo::Ppo>()
            .agent::<sac::Sac>()
            .layer::<network::Linear>()
            .layer::<network::Relu>()
            .layer::<network::Tanh>()
            .layer::<network::Sigmoid>()
            .layer::<network::Gelu>()
            .layer::<network::LayerNorm>()
            .layer::<network::BatchNorm>()
            .layer::<network::Dropout>()
            .layer::<network::Residual>()
            .layer::<network::Conv>()
            .layer::<network::Conv1d>()
            .layer::<network::MaxPool>()
            .layer::<network::AvgPool>()
            .layer::<network::Flatten>()
            .layer::<network::Gru>()
            .layer::<network::Lstm>()
    }

    /// Adds an env.
    pub fn env<C: EnvConfig + Settings>(self) -> Self {
        self.with::<dyn EnvConfig, C>()
    }

    /// Adds a wrapper.
    pub fn wrapper<C: WrapperConfig + Settings>(self) -> Self {
        self.with::<dyn WrapperConfig, C>()
    }

    /// Adds an agent.
    pub fn agent<C: AgentConfig + Settings>(self) -> Self {
        self.with::<dyn AgentConfig, C>()
    }

    /// Adds a layer.
    pub fn layer<C: LayerConfig + Settings>(self) -> Self {
        self.with::<dyn LayerConfig, C>()
    }

    /// The names of one kind, such as `dyn EnvConfig`, in the order of their registration.
    pub fn names<T: ?Sized + 'static>(&self) -> Vec<&'static str> {
        self.of_kind::<T>().map(|entry| entry.name).collect()
    }

    /// Runs `read`, within which a [`Named`] deserialises to this registry's types.
    /// Outside any such call, it deserialises to the standard ones.
    pub fn reading<R>(&self, read: impl FnOnce() -> R) -> R {
        struct Restore(Option<Registry>);

        impl Drop for Restore {
            fn drop(&mut self) {
                IN_SCOPE.set(self.0.take());
            }
        }

        let _restore = Restore(IN_SCOPE.replace(Some(self.clone())));
        read()
    }

    fn in_scope() -> Self {
        IN_SCOPE.with_borrow(Clone::clone).unwrap_or_default()
    }

    fn with<T: Kind<C> + ?Sized + 'static, C: Settings>(mut self) -> Self {
        let name = serde_name::of::<C>();
        let same = |entry: &Entry<T>| entry.name.eq_ignore_ascii_case(name);
        self.entries.retain(|entry| !entry.downcast_ref().is_some_and(same));
        let read = |from: &mut dyn erased_serde::Deserializer<'_>| {
            erased_serde::deserialize::<C>(from).map(Named::new)
        };
        self.entries.push(Arc::new(Entry::<T> { name, read }));
        self
    }

    fn of_kind<T: ?Sized + 'static>(&self) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter().filter_map(|entry| entry.downcast_ref())
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::standard()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}
