//! Settings of a type that is chosen by name.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::value::{self, MapDeserializer, UnitDeserializer};
use serde::de::{self, DeserializeOwned, VariantAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use thorndike_envs::EnvConfig;
use thorndike_envs::wrappers::WrapperConfig;

use super::sorted::SortedSettings;
use super::{Entry, Registry, serde_name};
use crate::identifier::Identifier;

/// A struct that derives `Serialize` and `Deserialize`. Give it `#[serde(default)]` to make its
/// fields optional.
pub trait Settings: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<C: Serialize + DeserializeOwned + Send + Sync + 'static> Settings for C {}

/// The settings of some env, wrapper, agent or layer, with the name that a file knows it by.
/// `T` is the kind: `dyn EnvConfig`, `dyn WrapperConfig`, `dyn AgentConfig` or `dyn LayerConfig`.
pub struct Named<T: ?Sized> {
    name: &'static str,
    config: Arc<T>,
    /// The same value again, unless it has no fields to write.
    fields: Option<Arc<dyn erased_serde::Serialize + Send + Sync>>,
    /// Adds the value's type to a registry.
    register: fn(Registry) -> Registry,
}

/// A kind of which `C` is one.
pub trait Kind<C>: 'static {
    fn erase(config: Arc<C>) -> Arc<Self>;
}

macro_rules! kinds {
    ($($kind:ident),*) => {$(
        impl<C: $kind> Kind<C> for dyn $kind {
            fn erase(config: Arc<C>) -> Arc<Self> {
                config
            }
        }
    )*};
}

kinds!(EnvConfig, WrapperConfig);

impl<T: ?Sized> Named<T> {
    /// These settings, under their type's name.
    pub fn new<C: Settings>(config: C) -> Self
    where
        T: Kind<C>,
    {
        let config = Arc::new(config);
        let fields = unit::<C>().is_none().then(|| Arc::new(SortedSettings(config.clone())) as _);
        let (name, register) = (serde_name::of::<C>(), Registry::with::<T, C>);
        Self { name, config: T::erase(config), fields, register }
    }

    /// The name, such as `CartPole`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The settings, for whatever must own them, as [`VecEnv::of`](thorndike_envs::VecEnv::of) does.
    pub fn shared(&self) -> Arc<T> {
        Arc::clone(&self.config)
    }
}

/// The one value of a type that has no fields, such as `Relu`.
pub(super) fn unit<C: Settings>() -> Option<C> {
    if size_of::<C>() > 0 {
        return None;
    }
    let no_fields = MapDeserializer::<_, value::Error>::new(std::iter::empty::<((), ())>());
    C::deserialize(UnitDeserializer::<value::Error>::new())
        .or_else(|_| C::deserialize(no_fields))
        .ok()
}

impl<T: ?Sized> Deref for Named<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.config
    }
}

impl<T: ?Sized> Clone for Named<T> {
    fn clone(&self) -> Self {
        Self { config: self.config.clone(), fields: self.fields.clone(), ..*self }
    }
}

impl<T: ?Sized> fmt::Debug for Named<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        match self.fields.as_deref().map(serde_json::to_string) {
            Some(Ok(fields)) => write!(f, "({fields})"),
            _ => Ok(()),
        }
    }
}

impl<T: ?Sized> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Registry::gather(self.register);
        match &self.fields {
            Some(fields) => serializer.serialize_newtype_variant("Named", 0, self.name, &**fields),
            None => serializer.serialize_unit_variant("Named", 0, self.name),
        }
    }
}

/// To a deserializer, a kind looks like an enum with a variant for each registered name.
impl<'de, T: ?Sized + 'static> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let registry = Registry::in_scope::<T>();
        let names = intern(registry.of_kind::<T>().map(|entry| entry.name).collect());
        deserializer.deserialize_enum("Named", names, Lookup { registry, names, kind: PhantomData })
    }
}

/// Serde wants a `'static` list of variants. Each distinct list is leaked once.
fn intern(names: Vec<&'static str>) -> &'static [&'static str] {
    static LISTS: Mutex<Vec<&[&str]>> = Mutex::new(Vec::new());
    let mut lists = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
    lists.iter().copied().find(|list| *list == names).unwrap_or_else(|| {
        let list = &*names.leak();
        lists.push(list);
        list
    })
}

struct Lookup<T: ?Sized> {
    registry: Registry,
    names: &'static [&'static str],
    kind: PhantomData<T>,
}

impl<'de, T: ?Sized + 'static> de::Visitor<'de> for Lookup<T> {
    type Value = Named<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a registered name")
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, access: A) -> Result<Named<T>, A::Error> {
        let (Identifier(name), variant) = access.variant()?;
        let Some(entry) = self.registry.of_kind::<T>().find(|entry| entry.name == name) else {
            let allowed = match self.names.join("`, `") {
                none if none.is_empty() => "none is built in, so add it to the `Registry`".into(),
                names => format!("allowed: `{names}`"),
            };
            return Err(de::Error::custom(format!("unknown name `{name}`; {allowed}")));
        };
        match (entry.unit)() {
            Some(unit) => variant.unit_variant().map(|()| unit),
            None => variant.newtype_variant_seed(entry),
        }
    }
}

impl<'de, T: ?Sized> de::DeserializeSeed<'de> for &Entry<T> {
    type Value = Named<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Named<T>, D::Error> {
        (self.read)(&mut <dyn erased_serde::Deserializer<'_>>::erase(deserializer))
            .map_err(de::Error::custom)
    }
}
