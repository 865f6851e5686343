//! The crate's public API, as one test binary.

mod rendering;
mod saving;
mod vector;
mod wrappers_and_checks;
