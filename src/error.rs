//! The engine's one error type.

use alloc::{string::String, vec::Vec};
use core::fmt::Display;

/// Why a tensor operation, a layer or an optimiser could not do its work.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two shapes that are only known at run time do not fit together.
    #[error("{op}: shapes {left:?} and {right:?} do not match")]
    #[non_exhaustive]
    ShapeMismatch {
        /// The operation that was refused.
        op: &'static str,
        /// The first operand's dims.
        left: Vec<usize>,
        /// The second operand's dims, or those that were asked for.
        right: Vec<usize>,
    },
    /// Two [`AnyFloat`](crate::shapes::AnyFloat) tensors have different precisions.
    #[error("{op}: one operand is f32 and the other is f64")]
    #[non_exhaustive]
    DtypeMismatch {
        /// The operation that was refused.
        op: &'static str,
    },
    /// Two [`AnyDevice`](crate::tensor::AnyDevice) tensors are on different devices.
    #[error("{op}: the operands are on different devices; move one with `to_device`")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The operation that was refused.
        op: &'static str,
    },
    /// A device cannot be used in this build or on this machine.
    #[error("the device `{device}` is not available: {remedy}")]
    #[non_exhaustive]
    DeviceUnavailable {
        /// Its name.
        device: &'static str,
        /// Why, and what to do.
        remedy: String,
    },
    /// A GPU's driver or library reported a failure. That GPU is of no further use to the process.
    #[error("the GPU failed in {op}: {problem}")]
    #[non_exhaustive]
    DeviceFailed {
        /// The call that reported it, which may be later than the cause.
        op: &'static str,
        /// What it said.
        problem: String,
    },
    /// An argument is outside what an operation accepts.
    #[error("{op}: {problem}")]
    #[non_exhaustive]
    BadArgument {
        /// The operation that was refused.
        op: &'static str,
        /// What is wrong.
        problem: String,
    },
    /// An index points outside its axis.
    #[error("{op}: index {index} is outside an axis of length {len}")]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The operation that was refused.
        op: &'static str,
        /// The offending index.
        index: usize,
        /// The length of the axis.
        len: usize,
    },
    /// An operation that needs at least one element got none.
    #[error("{op}: the axis is empty")]
    #[non_exhaustive]
    EmptyAxis {
        /// The operation that was refused.
        op: &'static str,
    },
    /// The allocator refused a buffer.
    #[error("out of memory: could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the buffer.
        bytes: usize,
    },
    /// A GPU has no room for a buffer, even after its spare ones were given back.
    #[error("out of GPU memory: could not allocate {bytes} bytes, with {free} of {total} free")]
    #[non_exhaustive]
    OutOfGpuMemory {
        /// The size of the buffer.
        bytes: usize,
        /// The bytes that no process is using.
        free: usize,
        /// The GPU's bytes in all.
        total: usize,
    },
    /// A gradient was asked for that the backward pass did not produce.
    #[error("no gradient: the loss does not depend on a `trace()` of this tensor")]
    NoGradient,
    /// The loss does not depend on some of the parameters that an optimiser was to update.
    #[error("these parameters got no gradient: {}", names.join(", "))]
    #[non_exhaustive]
    UnusedParameters {
        /// Their dotted names.
        names: Vec<String>,
    },
    /// A model is not the one that an optimiser was made for, or two models differ in structure.
    #[error("{op}: the models' parameters do not correspond")]
    #[non_exhaustive]
    ModelMismatch {
        /// The operation that was refused.
        op: &'static str,
    },
    /// A file could not be read, written or loaded.
    #[error("{path}: {problem}")]
    #[non_exhaustive]
    File {
        /// The path, as it is displayed.
        path: String,
        /// What went wrong, with the name of the tensor if one is at fault.
        problem: String,
    },
    /// A saved tensor is missing, or does not fit the place that it is loaded into.
    #[error("tensor `{name}` {problem}")]
    #[non_exhaustive]
    BadTensor {
        /// Its dotted name.
        name: String,
        /// What is wrong with it, such as "is missing".
        problem: String,
    },
}

impl Error {
    pub(crate) fn argument(op: &'static str, problem: impl Into<String>) -> Self {
        Self::BadArgument { op, problem: problem.into() }
    }

    pub(crate) fn tensor(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::BadTensor { name: name.into(), problem: problem.into() }
    }

    pub(crate) fn shapes(op: &'static str, left: &[usize], right: &[usize]) -> Self {
        Self::ShapeMismatch { op, left: left.to_vec(), right: right.to_vec() }
    }
}

pub(crate) type Result<T, E = Error> = core::result::Result<T, E>;

/// Turns a `try_` method into its panicking twin, blaming the user's line.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
