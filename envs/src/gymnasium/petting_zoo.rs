//! The settings of a PettingZoo env.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::argument::{self, keywords_to_json};
use super::batch::PythonBatch;
use super::games::PythonGames;
use super::pool::Pool;
use super::{Argument, Channels, Wrapper, only_name, yes};
use crate::game::{self, GameBatch};
use crate::{Copies, Env, EnvConfig, SettingError};

/// A [game](crate::game) written in Python for PettingZoo, with its AEC or its parallel API.
///
/// ```no_run
/// use thorndike_envs::gymnasium::{Argument, PettingZoo};
/// use thorndike_envs::VecEnv;
///
/// let spread = PettingZoo::from_module("mpe2.simple_spread_v4").arg("N", Argument::Integer(4));
/// let envs = VecEnv::of(std::sync::Arc::new(spread)).num_envs(8).start()?;
/// # Ok::<(), thorndike_envs::Fault>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PettingZoo {
    #[serde(default)]
    id: Option<String>,
    #[serde(default)]
    module: Option<String>,
    #[serde(default)]
    entry_point: Option<String>,
    /// Stands for a function or an object that the host has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    maker: Option<String>,
    #[serde(default, deserialize_with = "argument::keywords")]
    args: BTreeMap<String, Argument>,
    #[serde(default)]
    parallel: Option<bool>,
    #[serde(default)]
    wrappers: Vec<Wrapper>,
    #[serde(default = "yes")]
    mask: bool,
    #[serde(default)]
    index_arg: Option<String>,
    #[serde(default)]
    channels: Option<Channels>,
    #[serde(skip)]
    pool: Pool,
}

impl PettingZoo {
    /// The env as it is registered. `id` is as in `"classic/tictactoe-v3"`, or `"module:name-v0"`
    /// to import the module that registers it.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::unnamed() }
    }

    /// The env that a module's `parallel_env` or `env` makes.
    pub fn from_module(module: impl Into<String>) -> Self {
        Self { module: Some(module.into()), ..Self::unnamed() }
    }

    /// A subclass of `AECEnv` or `ParallelEnv`, named as in `"module:Class"`.
    pub fn from_entry_point(class: impl Into<String>) -> Self {
        Self { entry_point: Some(class.into()), ..Self::unnamed() }
    }

    fn unnamed() -> Self {
        let (id, module, entry_point, maker, args, parallel, wrappers, index_arg, channels, pool) =
            Default::default();
        let mask = true;
        Self {
            id,
            module,
            entry_point,
            maker,
            args,
            parallel,
            wrappers,
            mask,
            index_arg,
            channels,
            pool,
        }
    }

    /// Sets a keyword argument of the env.
    #[must_use]
    pub fn arg(mut self, name: &str, value: Argument) -> Self {
        self.args.insert(name.into(), value);
        self.clone()
    }

    /// Whether to use the parallel API, and not the AEC one. By default it is used if the env has it.
    #[must_use]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel: Some(parallel), ..self.clone() }
    }

    /// Adds a wrapper, with its keyword arguments, around those before it. `name` is a class in
    /// `pettingzoo.utils.wrappers`, or any other as in `"module:Class"`.
    #[must_use]
    pub fn wrapper<'a>(
        mut self,
        name: &str,
        args: impl IntoIterator<Item = (&'a str, Argument)>,
    ) -> Self {
        self.wrappers.push(Wrapper::new(name, args));
        self.clone()
    }

    /// Whether to obey an `action_mask` in a seat's `info` or observation; true by default.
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

    fn name(&self) -> Result<&str, SettingError> {
        let settings = [
            ("id", &self.id),
            ("module", &self.module),
            ("entry_point", &self.entry_point),
            ("maker", &self.maker),
        ];
        only_name(&settings, &self.pool, r#"PettingZoo(module: "my_game")"#)
    }
}

impl EnvConfig for PettingZoo {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Err(game::not_an_env())
    }

    fn is_game(&self) -> bool {
        true
    }

    fn build_games(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn GameBatch>, SettingError> {
        let settings = json!({
            "is_game": true,
            "id": self.id,
            "module": self.module,
            "entry_point": self.entry_point,
            "maker": self.maker,
            "args": keywords_to_json(&self.args),
            "parallel": self.parallel,
            "wrappers": Vec::from_iter(self.wrappers.iter().map(Wrapper::to_json)),
            "mask": self.mask,
            "index_arg": self.index_arg,
            "channels": self.channels,
            "vectorized": false,
        });
        let batch = PythonBatch::make(self.name()?, &settings, copies, &self.pool)?;
        Ok(Box::new(PythonGames::of(batch)?))
    }

    /// As for a [`Gymnasium`](super::Gymnasium) env, which may go through its cases in order.
    fn evaluation_copies(&self) -> usize {
        1
    }
}
