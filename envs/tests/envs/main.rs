//! The crate's public API, as one test binary.

mod batches;
mod games;
mod goals;
mod pettingzoo;
mod python_settings;
mod rendering;
mod restarts;
mod saving;
mod vector;
mod wrappers_and_checks;
