//! Many runs: sweeping over settings, and comparing what came of them.
//!
//! ```
//! use thorndike::Registry;
//! use thorndike::study::{Sweep, SweepOptions, compare};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let (file, out) = (scratch.path().join("sweep.ron"), scratch.path().join("out"));
//! let text = r#"Sweep(
//!     experiment: "dqn",
//!     set: {"steps": 500},
//!     seeds: [1, 2],
//!     grid: {"agent.double": [false, true]},
//! )"#;
//! std::fs::write(&file, text)?;
//!
//! let registry = Registry::standard();
//! let report = Sweep::load(&file, &registry)?.run(&SweepOptions::new(&out).quiet(true))?;
//! assert!(report.all_finished());
//!
//! let comparison = compare([&out], &registry)?;
//! assert_eq!(comparison.groups[1].label, "agent.double=true");
//! assert!(comparison.groups[1].too_few_seeds);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod compare;
mod outcome;
mod sweep;

pub(crate) use command::Command;
pub use compare::{Comparison, Estimate, Group, compare, compare_by};
pub use outcome::{Outcome, RunState};
pub use sweep::{Slurm, Sweep, SweepOptions, SweepReport};
