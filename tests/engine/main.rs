//! The engine's behaviour, through its public interface. One binary, to keep the build short.

mod autodiff;
mod fixture;
mod layers;
mod models;
mod ops;
mod optimizers;
mod tensors;
