//! `sweep` and `compare`, as commands and as library calls.

mod bad_sweeps;
mod comparing;
mod own_registry;
mod sandbox;
mod sweeping;
