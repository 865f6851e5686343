//! Maps the names in an experiment file to envs, wrappers, agents and layers.

mod envs;
mod named;
mod ron_text;
mod serde_name;
mod sorted;

pub(crate) use named::Kind;
pub use named::{Named, Settings};
pub(crate) use ron_text::from_ron;
pub use ron_text::to_ron;

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::thread::LocalKey;

use serde::Serialize;
use thorndike_envs::EnvConfig;
use thorndike_envs::wrappers::WrapperConfig;

/// The envs, wrappers, agents and layers that experiment files may name.
///
/// Each is registered as the type of its [`Settings`], and goes by that type's name, or by its
/// `#[serde(rename)]`. A later one replaces an earlier one of the same kind and name.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    /// Each is an `Entry<T>`, for some kind `T`.
    entries: Vec<Arc<dyn Any + Send + Sync>>,
}

struct Entry<T: ?Sized> {
    name: &'static str,
    read: fn(&mut dyn erased_serde::Deserializer<'_>) -> erased_serde::Result<Named<T>>,
    /// The settings, if they have no fields and so are written as the name alone.
    unit: fn() -> Option<Named<T>>,
}

// Derived serde code has no argument to carry a registry to a nested layer.
thread_local! {
    static IN_SCOPE: RefCell<Option<Registry>> = const { RefCell::new(None) };
    static GATHERING: RefCell<Option<Registry>> = const { RefCell::new(None) };
}

impl Registry {
    pub(crate) fn empty() -> Self {
        Self { entries: Vec::new() }
    }

    /// Adds an env.
    pub fn env<C: EnvConfig + Settings>(self) -> Self {
        self.with::<dyn EnvConfig, C>()
    }

    /// Adds a wrapper.
    pub fn wrapper<C: WrapperConfig + Settings>(self) -> Self {
        self.with::<dyn WrapperConfig, C>()
    }

    /// A copy that also knows the type of each [`Named`] part anywhere within `settings`, so that
    /// it can read back what they write.
    pub fn including(&self, settings: &impl Serialize) -> Self {
        // Settings that cannot be written are refused where their text is needed.
        let walk = || drop(to_ron(settings));
        within(&GATHERING, self.clone(), || (walk(), GATHERING.take()).1)
            .unwrap_or_else(|| self.clone())
    }

    /// The names of one kind, such as `dyn EnvConfig`, in the order of their registration.
    pub fn names<T: ?Sized + 'static>(&self) -> Vec<&'static str> {
        self.of_kind::<T>().map(|entry| entry.name).collect()
    }

    /// Runs `read`, within which a [`Named`] deserialises to this registry's types.
    /// Outside any such call, it deserialises to the standard ones.
    pub fn reading<R>(&self, read: impl FnOnce() -> R) -> R {
        within(&IN_SCOPE, self.clone(), read)
    }

    fn in_scope<T: ?Sized + 'static>() -> Self {
        IN_SCOPE.with_borrow(Clone::clone).unwrap_or_else(Self::standard_for::<T>)
    }

    /// Applies `register` to the registry that [`Self::including`] is making, if it is.
    fn gather(register: fn(Self) -> Self) {
        GATHERING.set(GATHERING.take().map(register));
    }

    pub(crate) fn with<T: Kind<C> + ?Sized + 'static, C: Settings>(mut self) -> Self {
        let name = serde_name::of::<C>();
        let same = |entry: &Entry<T>| entry.name.eq_ignore_ascii_case(name);
        self.entries.retain(|entry| !entry.downcast_ref().is_some_and(same));
        let read = |from: &mut dyn erased_serde::Deserializer<'_>| {
            erased_serde::deserialize::<C>(from).map(Named::new)
        };
        self.entries.push(Arc::new(Entry::<T> {
            name,
            read,
            unit: || named::unit::<C>().map(Named::new),
        }));
        self
    }

    fn of_kind<T: ?Sized + 'static>(&self) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter().filter_map(|entry| entry.downcast_ref())
    }
}

type Slot = LocalKey<RefCell<Option<Registry>>>;

/// Runs `work` with `registry` in `slot`.
fn within<R>(slot: &'static Slot, registry: Registry, work: impl FnOnce() -> R) -> R {
    struct Restore(&'static Slot, Option<Registry>);

    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1.take());
        }
    }

    let _restore = Restore(slot, slot.replace(Some(registry)));
    work()
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}
