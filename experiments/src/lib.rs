//! A fast, reproducible reinforcement-learning trainer.
//!
//! An [`Experiment`] is read from a RON file or made in code, and [`train`] runs it into a folder
//! of TensorBoard logs and policies.
//!
//! ```
//! use thorndike::{Experiment, Registry, RunOptions, load_policy, train};
//!
//! let text = "(env: CartPole, steps: 2000, agent: Dqn(double: true))";
//! let experiment = Experiment::parse(text, &Registry::standard())?;
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! let summary = train(&experiment, &RunOptions::default().out(folder).quiet(true))?;
//! assert_eq!(summary.updates, 250);
//!
//! let policy = load_policy(folder.join("policy.safetensors"), &Registry::standard())?;
//! assert_eq!(policy.action_layout().discrete_sizes(), [2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | A loop of your own, with the same logs, evaluation and checkpoints | [`Run`] |
//! | Scoring, recording and exporting a run's policy | [`Trained`] |
//! | Sweeps and comparisons | [`study`] |
//! | The commands, with your own envs, wrappers, agents and layers | [`Registry`], [`train_main`], [`thorndike_main`] |
//! | The parts that all of this is made of | [`envs`], [`agents`], [`engine`] |

mod array_file;
mod bundled;
mod checkpoint;
mod cli;
mod damage;
mod error;
mod evaluation;
mod experiment;
mod file;
mod folder;
mod launch;
mod logs;
mod machine;
mod opponent;
mod policy_file;
mod progress;
mod run;
pub mod study;
mod summary;
mod trained;

pub use checkpoint::{Checkpoint, CheckpointInterval};
pub use cli::{thorndike_main, thorndike_main_with, train_main};
pub use error::{Error, RunError};
pub use evaluation::Evaluation;
pub use experiment::{Device, Dtype, Every, Experiment};
pub use opponent::Opponent;
pub use policy_file::{load_policy, save_policy};
pub use run::{Advance, Origin, Run, RunOptions, Stop, StoppedBy, train};
pub use summary::{Status, Summary};
pub use thorndike_agents::{self as agents, Registry, SelfPlay, SnapshotInterval};
pub use trained::{Recording, Trained, Which};
pub use {thorndike_engine as engine, thorndike_envs as envs};
