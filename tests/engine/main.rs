//! The engine's behaviour, through its public interface. One binary, to keep the build short.

mod autodiff;
mod device;
#[cfg(feature = "numpy")]
mod files;
mod fixture;
mod fused;
mod fused_layers;
mod layers;
mod models;
mod ops;
mod optimizers;
mod properties;
mod tensors;
mod threads;
mod training_mode;
mod whole_models;
