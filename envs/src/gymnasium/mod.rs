//! Envs written in Python, for Gymnasium 1.x and for PettingZoo.
//!
//! Each chunk of a [`VecEnv`](crate::VecEnv) has one Python process, run by the interpreter that
//! `THORNDIKE_PYTHON` names, or else by `python3` (`python` on Windows). Nothing links to Python.
//! Under the Python package, a chunk on the caller's thread steps in the caller's interpreter.

mod argument;
mod batch;
mod games;
mod goals;
mod history;
mod host;
mod launch;
mod petting_zoo;
mod pool;
mod process;
mod remote;
mod resuming;
mod server;
mod wire;

pub use argument::Argument;
pub use petting_zoo::PettingZoo;
// For the Python package.
#[doc(hidden)]
pub use {
    host::{Host, hosted_by},
    process::MODULES,
    wire::Exception,
};

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};

use crate::{BatchEnv, Copies, Env, EnvConfig, SettingError};
use argument::{into_keywords, keywords_to_json};

/// Any env that `gymnasium.make` can make, or any subclass of `gymnasium.Env`.
///
/// ```no_run
/// use thorndike_envs::gymnasium::{Argument, Gymnasium};
/// use thorndike_envs::VecEnv;
///
/// let lander = Gymnasium::new("LunarLander-v3")
///     .arg("gravity", Argument::Float(-5.0))
///     .wrapper("FrameStackObservation", [("stack_size", Argument::Integer(2))]);
/// let envs = VecEnv::of(std::sync::Arc::new(lander)).num_envs(8).start()?;
/// # Ok::<(), thorndike_envs::Fault>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gymnasium {
    #[serde(default)]
    id: Option<String>,
    #[serde(default)]
    entry_point: Option<String>,
    /// Stands for a function or an object that the host has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    maker: Option<String>,
    #[serde(default, deserialize_with = "argument::keywords")]
    args: BTreeMap<String, Argument>,
    #[serde(default)]
    wrappers: Vec<Wrapper>,
    #[serde(default = "yes")]
    mask: bool,
    #[serde(default)]
    index_arg: Option<String>,
    #[serde(default)]
    channels: Option<Channels>,
    #[serde(default)]
    vectorized: bool,
    #[serde(skip)]
    pool: pool::Pool,
}

fn yes() -> bool {
    true
}

/// Which axis of an image or a grid holds its channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Channels {
    /// The one before the height and the width, as in PyTorch.
    First,
    /// The last, as in a picture.
    Last,
}

/// A wrapper's class. A file has `"Name"`, or `("Name", {"argument": 1})`.
#[derive(Clone, Debug)]
struct Wrapper {
    name: String,
    args: BTreeMap<String, Argument>,
}

impl Gymnasium {
    /// The env as it is registered. `id` is as in `"Hopper-v5"`, or `"module:Name-v0"` to import
    /// the module that registers it.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::unnamed() }
    }

    /// A subclass of `gymnasium.Env`, named as in `"module:Class"`. It need not be registered.
    pub fn from_entry_point(class: impl Into<String>) -> Self {
        Self { entry_point: Some(class.into()), ..Self::unnamed() }
    }

    fn unnamed() -> Self {
        let (id, entry_point, maker, args, wrappers, index_arg, channels, pool) =
            Default::default();
        let (mask, vectorized) = (true, false);
        Self { id, entry_point, maker, args, wrappers, mask, index_arg, channels, vectorized, pool }
    }

    /// Sets a keyword argument of `gymnasium.make`.
    #[must_use]
    pub fn arg(mut self, name: &str, value: Argument) -> Self {
        self.args.insert(name.into(), value);
        self.clone()
    }

    /// Adds a wrapper, with its keyword arguments, around those before it. `name` is a class in
    /// `gymnasium.wrappers`, or any other as in `"module:Class"`.
    #[must_use]
    pub fn wrapper<'a>(
        mut self,
        name: &str,
        args: impl IntoIterator<Item = (&'a str, Argument)>,
    ) -> Self {
        self.wrappers.push(Wrapper::new(name, args));
        self.clone()
    }

    /// Whether to obey an `action_mask` in `info` or the observation, or an `action_masks()`
    /// method; true by default.
    #[must_use]
    pub fn mask(self, mask: bool) -> Self {
        Self { mask, ..self.clone() }
    }

    /// Gives each copy its [index](Copies::index) by this keyword.
    #[must_use]
    pub fn index_arg(self, keyword: &str) -> Self {
        Self { index_arg: Some(keyword.into()), ..self.clone() }
    }

    /// Which axis of images and grids holds their channels. By default it is guessed.
    #[must_use]
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels: Some(channels), ..self.clone() }
    }

    /// Whether to use the id's vector entry point, so that one vector env holds all the copies.
    #[must_use]
    pub fn vectorized(self, vectorized: bool) -> Self {
        Self { vectorized, ..self.clone() }
    }

    fn batch(&self, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        let names = [("id", &self.id), ("entry_point", &self.entry_point), ("maker", &self.maker)];
        let name = only_name(&names, &self.pool, r#"Gymnasium(entry_point: "module:Class")"#)?;
        let settings = json!({
            "is_game": false,
            "id": self.id,
            "entry_point": self.entry_point,
            "maker": self.maker,
            "args": keywords_to_json(&self.args),
            "wrappers": Vec::from_iter(self.wrappers.iter().map(Wrapper::to_json)),
            "mask": self.mask,
            "index_arg": self.index_arg,
            "channels": self.channels,
            "vectorized": self.vectorized,
        });
        Ok(Box::new(batch::PythonBatch::make(name, &settings, copies, &self.pool)?))
    }
}

/// The one that is given of the settings that can name an env.
fn only_name<'a>(
    settings: &[(&str, &'a Option<String>)],
    pool: &pool::Pool,
    example: &str,
) -> Result<&'a str, SettingError> {
    let mut given = settings.iter().filter_map(|&(setting, name)| Some((setting, name.as_ref()?)));
    match (given.next(), given.next()) {
        (None, _) => {
            // Only the Python package gives `maker`.
            let names = settings.iter().map(|setting| setting.0).filter(|&name| name != "maker");
            let mut names = Vec::from_iter(names);
            let (last, others) = (names.pop().unwrap_or_default(), names.join("`, `"));
            Err(SettingError::new("", format!("it needs `{others}` or `{last}`")))
        }
        (Some((first, _)), Some((second, _))) => {
            Err(SettingError::new(second, format!("give this or `{first}`, not both")))
        }
        (Some(("maker", _)), None) if pool.host.is_none() => Err(no_code(example)),
        (Some((_, name)), None) => Ok(name),
    }
}

impl EnvConfig for Gymnasium {
    /// Copies that are made in this way take a message each for a step. [`VecEnv::of`] makes
    /// batches, which take one for all.
    ///
    /// [`VecEnv::of`]: crate::VecEnv::of
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Copies::single(|copies| self.batch(copies))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        self.batch(copies)
    }

    fn is_divisible(&self) -> bool {
        !self.vectorized
    }

    /// People's envs often go through their cases in order, and each fresh copy would begin again.
    fn evaluation_copies(&self) -> usize {
        1
    }
}

/// For a `maker` outside the Python program that gave it. `example` names an env in its place.
fn no_code(example: &str) -> SettingError {
    let problem = format!(
        "this env was a function or an object of a Python program, and a run stores no code; go \
         on from Python, or name another env, as in `--set 'env={example}'`"
    );
    SettingError::new("maker", problem)
}

impl Wrapper {
    fn new<'a>(name: &str, args: impl IntoIterator<Item = (&'a str, Argument)>) -> Self {
        let args = args.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { name: name.into(), args }
    }

    fn to_json(&self) -> Value {
        json!({"name": self.name, "args": keywords_to_json(&self.args)})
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
