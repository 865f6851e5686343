//! Experience: stepping the envs, keeping their transitions, and encoding those as tensors.

pub(crate) mod actions;
mod batches;
mod buffer;
#[cfg(test)]
mod buffer_tests;
mod collector;
mod encoder;
pub(crate) mod episodes;
mod frames;
mod mirror;
mod moments;
mod phases;

pub use actions::Greedy;
pub use batches::{Actions, Observations, Transitions};
pub use buffer::{Position, Window};
pub(crate) use collector::{Capacity, CollectorParts, can_allocate};
pub use collector::{Collector, TransitionReader};
pub(crate) use encoder::{Encoder, Features};
pub use moments::Normalize;
pub use phases::Phases;
pub(crate) use {batches::ObservationUpload, buffer::Buffer, frames::Frames, moments::Moments};
