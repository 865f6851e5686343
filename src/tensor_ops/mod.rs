//! Operations on tensors. They are methods of [`Tensor`](crate::tensor::Tensor) and operators.
//!
//! An op takes its operands by value; `clone()` one to use it twice. Nothing broadcasts
//! implicitly, so `[B]` against `[B, 1]` is refused. An op panics on run-time dims that do not
//! match, and its `try_` twin returns the [`Error`](crate::Error) instead.

/// Defines a method that panics on error and its `try_` twin, from a body that gives a `Result<Raw>`.
macro_rules! op {
    (
        $(#[$doc:meta])*
        fn $name:ident / $try_name:ident [$($generics:tt)*]
        ($self:ident: $receiver:ty $(, $argument:ident: $type:ty)*) -> $output:ty
        $(where [$($bounds:tt)*])? $body:block
    ) => {
        $(#[$doc])*
        #[track_caller]
        #[allow(clippy::needless_arbitrary_self_type, reason = "the receiver is a macro argument")]
        pub fn $name<$($generics)*>($self: $receiver $(, $argument: $type)*) -> $output
        $(where $($bounds)*)?
        {
            let attempt = move || -> crate::error::Result<_> { $body };
            crate::tensor::Tensor::from_raw(crate::error::or_panic(attempt()))
        }

        #[doc = concat!("Fallible [`Self::", stringify!($name), "`].")]
        #[allow(clippy::needless_arbitrary_self_type, reason = "the receiver is a macro argument")]
        pub fn $try_name<$($generics)*>($self: $receiver $(, $argument: $type)*)
            -> crate::error::Result<$output>
        $(where $($bounds)*)?
        {
            $body.map(crate::tensor::Tensor::from_raw)
        }
    };
}

pub(crate) use op;

mod arithmetic;
mod compare;
mod images;
mod index;
mod layout;
mod matmul;
mod reduce;
mod stack;
mod unary;

pub use arithmetic::{Number, TryAdd, TryDiv, TryMul, TrySub};
pub use stack::Stack;
