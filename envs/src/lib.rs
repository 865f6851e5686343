//! Environments in Gymnasium's style, and a vector env that steps many of them.
//!
//! ```
//! use thorndike_envs::{Batch, EnvConfig, VecEnv, native::CartPole};
//!
//! let mut envs = VecEnv::builder(|| CartPole::default().build()).num_envs(4).seed(1).start()?;
//! let mut actions = Batch::zeros(envs.action_layout(), 4);
//! actions.values_mut::<u32>().fill(1);
//! while envs.step(&actions)?.episodes.is_empty() {}
//! assert!(envs.last().episodes[0].length < 12, "always pushing right topples the pole");
//! # Ok::<(), thorndike_envs::Fault>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | The built-in envs | [`native`] |
//! | An env of your own | [`Env`], [`EnvConfig`], [`Space`], [`Context`], and [`check_env`] to test it |
//! | One that steps many copies at once | [`BatchEnv`] |
//! | A game with several seats | [`game`] |
//! | A wrapper of your own | [`wrappers::Wrapper`] |
//! | Goals, for hindsight replay | [`Env::compute_reward`], [`GoalParts`] |
//! | Resuming exactly | [`State`] |

mod batch;
mod batch_env;
mod cause;
mod check;
mod context;
mod env;
mod frame;
pub mod game;
mod goals;
#[cfg(any(unix, windows))]
pub mod gymnasium;
mod layout;
mod legal;
pub mod native;
mod rng;
mod setting;
mod space;
mod state;
mod vector;
pub mod wrappers;

pub use batch::{Batch, Entry, Row};
pub use batch_env::{BatchContext, BatchEnv, Copies, Purpose};
pub use check::check_env;
pub use context::Context;
pub use env::{Env, EnvConfig, EnvError, Outcome};
pub use frame::Frame;
pub use goals::GoalParts;
pub use layout::{Layout, Leaf};
pub use legal::Mask;
pub use rng::Rng;
pub use setting::SettingError;
pub use space::{Bounds, OuterForm, Space};
pub use state::{
    Number, NumberKind, SavedEntry, Snapshot, State, StateError, StateReader, StateWriter,
};
pub use vector::{Episode, Fault, Info, Steps, Supervisor, VecEnv, VecEnvBuilder};
