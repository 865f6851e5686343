//! Envs written in Python, for Gymnasium 1.x.
//!
//! Each chunk of a [`VecEnv`](crate::VecEnv) has one Python process, run by the interpreter that
//! `THORNDIKE_PYTHON` names, or else by `python3`. Nothing links to Python.

mod argument;
mod env;
mod history;
mod pool;
mod process;
mod wire;

pub use argument::Argument;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::json;

use crate::vector::Watch;
use crate::{Env, EnvConfig, SettingError};
use argument::{into_keywords, keywords_to_json};

/// Any env that `gymnasium.make` can make.
///
/// ```no_run
/// use thorndike_envs::gymnasium::{Argument, Gymnasium};
/// use thorndike_envs::{EnvConfig, VecEnv};
///
/// let lander = Gymnasium::new("LunarLander-v3")
///     .arg("gravity", Argument::Float(-5.0))
///     .wrapper("FrameStackObservation", [("stack_size", Argument::Integer(2))]);
/// let envs = VecEnv::builder(move || lander.build()).num_envs(8).start()?;
/// # Ok::<(), thorndike_envs::Fault>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Gymnasium {
    id: String,
    #[serde(default, deserialize_with = "argument::keywords")]
    args: BTreeMap<String, Argument>,
    #[serde(default)]
    wrappers: Vec<Wrapper>,
    #[serde(default = "yes")]
    mask: bool,
    #[serde(skip)]
    pool: Arc<pool::Pool>,
}

fn yes() -> bool {
    true
}

/// A class in `gymnasium.wrappers`. A file has `"Name"`, or `("Name", {"argument": 1})`.
#[derive(Clone, Debug)]
struct Wrapper {
    name: String,
    args: BTreeMap<String, Argument>,
}

impl Gymnasium {
    /// The env as it is registered. `id` is as in `"Hopper-v5"`, or `"module:Name-v0"` to import
    /// the module that registers it.
    pub fn new(id: impl Into<String>) -> Self {
        let (args, wrappers, pool) = Default::default();
        Self { id: id.into(), args, wrappers, mask: true, pool }
    }

    /// Sets a keyword argument of `gymnasium.make`.
    #[must_use]
    pub fn arg(mut self, name: &str, value: Argument) -> Self {
        self.args.insert(name.into(), value);
        self.clone()
    }

    /// Adds a class in `gymnasium.wrappers`, with its keyword arguments, around those before it.
    #[must_use]
    pub fn wrapper<'a>(
        mut self,
        name: &str,
        args: impl IntoIterator<Item = (&'a str, Argument)>,
    ) -> Self {
        let args = args.into_iter().map(|(name, value)| (name.into(), value)).collect();
        self.wrappers.push(Wrapper { name: name.into(), args });
        self.clone()
    }

    /// Whether to obey an `action_mask` in `info` or the observation, or an `action_masks()`
    /// method; true by default.
    #[must_use]
    pub fn mask(self, mask: bool) -> Self {
        Self { mask, ..self.clone() }
    }
}

/// A copy starts processes of its own. Setters give one, since what was learnt of the old env need
/// not hold for the new.
impl Clone for Gymnasium {
    fn clone(&self) -> Self {
        let (args, wrappers) = (self.args.clone(), self.wrappers.clone());
        Self { args, wrappers, mask: self.mask, ..Self::new(&self.id) }
    }
}

impl EnvConfig for Gymnasium {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        let wrapper = |wrapper: &Wrapper| json!({"name": wrapper.name, "args": keywords_to_json(&wrapper.args)});
        let settings = json!({
            "id": self.id,
            "args": keywords_to_json(&self.args),
            "wrappers": Vec::from_iter(self.wrappers.iter().map(wrapper)),
            "mask": self.mask,
            "rendering": Watch::current().is_some_and(|watch| watch.is_rendering),
        });
        Ok(Box::new(env::PythonEnv::make(&self.id, &settings, &self.pool)?))
    }
}

impl Serialize for Wrapper {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, &self.args).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Wrapper {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parts = match Argument::deserialize(deserializer)? {
            Argument::Tuple(parts) | Argument::List(parts) => parts,
            other => vec![other],
        };
        match &parts[..] {
            [Argument::Text(name)] => Ok(Self { name: name.clone(), args: BTreeMap::new() }),
            [Argument::Text(name), args] => {
                Ok(Self { name: name.clone(), args: into_keywords(args.clone())? })
            }
            _ => Err(de::Error::custom(r#"expected `"Name"` or `("Name", {"argument": 1})`"#)),
        }
    }
}
