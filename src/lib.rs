//! Tensors with typed shapes, autodiff, layers and optimisers.
//!
//! On [`Cpu`](tensor::Cpu), a program gives the same bits on every processor and for any number of
//! threads. The kernels for the processor are chosen at run time.
//!
//! # A tour
//!
//! ```
//! use thorndike_engine::prelude::*;
//!
//! // A model is a type, and a tuple is a sequence of layers.
//! type Critic = (Linear<4, 32>, Tanh, Linear<32, 1>);
//!
//! let dev: Cpu = Default::default();
//! let mut critic = dev.build_module::<Critic, f32>();
//! let mut adam = Adam::new(&critic, Default::default());
//!
//! let states: Tensor<Rank2<8, 4>, f32, _> = dev.sample_normal();
//! let returns = dev.tensor([0.5f32]).broadcast::<Rank2<8, 1>, _>();
//! let before = mse_loss(critic.forward(states.clone()), returns.clone()).array();
//!
//! // `trace` starts recording, so that the loss can be differentiated.
//! let error = critic.forward_mut(states.trace()) - returns.clone();
//! let loss = error.square().reshape::<Rank1<8>>().sum::<Rank0, _>();
//! let gradients = loss.backward();
//! println!("{:?}", gradients.get(&states).array());
//! adam.update(&mut critic, &gradients)?;
//!
//! assert!(mse_loss(critic.forward(states), returns).array() < before);
//! # Ok::<(), thorndike_engine::Error>(())
//! ```
//!
//! A wrong shape does not compile:
//!
//! ```compile_fail,E0277
//! # use thorndike_engine::prelude::*;
//! let dev = Cpu::default();
//! let x: Tensor<Rank2<8, 3>> = dev.zeros();
//! x.matmul(dev.tensor([[1.0f32], [2.0]]));
//! ```
//!
//! Where sizes, dtype or device are only known at run time, the same ops and layers take `usize`
//! dims, [`AnyFloat`](shapes::AnyFloat) and [`AnyDevice`](tensor::AnyDevice).
//!
//! # Where to look
//!
//! | For | See |
//! |---|---|
//! | Ops | The methods of [`Tensor`](tensor::Tensor) |
//! | Layers | [`nn::builders`] |
//! | Losses in one kernel | [`fused`] |
//! | Training on all cores | [`gradients::RowPieces`] |
//! | A module of your own | [`tensor_collection!`] and [`nn::Module`] |
//! | Saving, and PyTorch's weights | [`files`] |
//!
//! # Features
//!
//! | Feature | Brings |
//! |---|---|
//! | `std` (default) | Files, threads, a buffer pool and detection of the processor. Without it the crate is `no_std` with `alloc` |
//! | `numpy` (default) | `.npy` and `.npz` files |
//! | `cblas`, `intel-mkl` | The `Blas` device, on OpenBLAS or on the Intel MKL under `$MKLROOT` |
//! | `cuda` | The `Cuda` device, an NVIDIA GPU. Building it needs nvcc |

#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

mod backend;
mod error;
pub mod files;
pub mod fused;
pub mod gradients;
pub mod losses;
pub mod nn;
pub mod optim;
mod pooled;
mod raw;
pub mod shapes;
pub mod tensor;
pub mod tensor_ops;

#[cfg(feature = "std")]
#[doc(hidden)]
pub use backend::cpu::time_in_parallel;
#[allow(deprecated)]
pub use backend::cpu::{flush_denormals_to_zero, keep_denormals};
pub use error::Error;
/// Shared with the packages that store policies and checkpoints.
#[doc(hidden)]
pub mod safetensors_header {
    pub use crate::files::header::{data_start, parse_whole};
}

/// Everything that a program usually needs, with layers in their [`nn::builders`] spelling.
pub mod prelude {
    pub use crate::nn::{
        AnyParameter, BuildModule, BuildOnDevice, DeviceBuildExt, Module, ModuleMut,
        NonMutableModule, Parameter, ResetParams, TensorCollection, TensorCollectionExt,
        TensorVisitor, ToDevice, ToDtype, ZeroSizedModule, builders::*,
    };
    pub use crate::{
        files::*, gradients::*, losses::*, optim::*, shapes::*, tensor::*, tensor_ops::*,
    };
    #[allow(deprecated)]
    pub use crate::{flush_denormals_to_zero, keep_denormals, tensor_collection};
}

mod sealed {
    /// Keeps a trait from being implemented elsewhere, so that it can gain items later.
    pub trait Sealed {}
}
