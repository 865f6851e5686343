//! Standard losses, each reduced to one number. They match PyTorch's functions of the same names.
//!
//! The prediction carries the tape, and the target is a constant.

use crate::backend::{Binary, Unary};
use crate::error::{Result, or_panic};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Dtype, LastDim, Rank0, Shape};
use crate::tensor::Tensor;

macro_rules! loss {
    (
        $(#[$doc:meta])* $name:ident / $try_name:ident <S: $bound:ident>
        ($prediction:ident, $target:ident $(, $parameter:ident)?) $body:block
    ) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $name<S: $bound, E: Dtype, D, T: Tape>(
            $prediction: Tensor<S, E, D, T>,
            $target: Tensor<S, E, D>,
            $($parameter: f64,)?
        ) -> Tensor<Rank0, E, D, T> {
            or_panic($try_name($prediction, $target $(, $parameter)?))
        }

        #[doc = concat!("Fallible [`", stringify!($name), "`].")]
        pub fn $try_name<S: $bound, E: Dtype, D, T: Tape>(
            $prediction: Tensor<S, E, D, T>,
            $target: Tensor<S, E, D>,
            $($parameter: f64,)?
        ) -> Result<Tensor<Rank0, E, D, T>> {
            let ($prediction, $target) = ($prediction.raw, $target.raw);
            let terms: Raw = $body;
            let count = terms.dims().elements();
            terms.reshape([count].into())?.mean(&[0]).map(Tensor::from_raw)
        }
    };
}

loss! {
    /// The mean of `(prediction - target)²`.
    mse_loss / try_mse_loss <S: Shape>(prediction, target) {
        prediction.binary("mse_loss", Binary::Sub, target)?.unary(Unary::Square)?
    }
}

loss! {
    /// The mean of [`Tensor::huber`] of the errors: quadratic within `delta`, linear beyond.
    huber_loss / try_huber_loss <S: Shape>(prediction, target, delta) {
        prediction.binary("huber_loss", Binary::Sub, target)?.unary(Unary::Huber(delta))?
    }
}

loss! {
    /// The cross-entropy of `softmax(logits)` along the last axis, averaged over the other axes.
    cross_entropy_with_logits_loss / try_cross_entropy_with_logits_loss <S: LastDim>
    (logits, probabilities) {
        let last = [logits.dims().len() - 1];
        let terms = logits.log_softmax(&last)?.binary("cross_entropy", Binary::Mul, probabilities)?;
        terms.sum(&last)?.unary(Unary::Neg)?
    }
}

loss! {
    /// `KL(probabilities ‖ softmax(logits))` along the last axis, averaged over the other axes.
    kl_div_with_logits_loss / try_kl_div_with_logits_loss <S: LastDim>(logits, probabilities) {
        let last = [logits.dims().len() - 1];
        // The floor makes a probability of zero contribute zero, not NaN.
        let floored = probabilities.clone().unary(Unary::Clamp(f32::MIN_POSITIVE.into(), f64::INFINITY))?;
        let log_ratio = floored.unary(Unary::Ln)?.binary("kl_div", Binary::Sub, logits.log_softmax(&last)?)?;
        log_ratio.binary("kl_div", Binary::Mul, probabilities)?.sum(&last)?
    }
}

loss! {
    /// The mean cross-entropy of `sigmoid(logits)` for independent yes-or-no targets.
    binary_cross_entropy_with_logits_loss / try_binary_cross_entropy_with_logits_loss <S: Shape>
    (logits, probabilities) {
        let name = "binary_cross_entropy";
        let agreement = logits.clone().binary(name, Binary::Mul, probabilities)?;
        logits.unary(Unary::Softplus)?.binary(name, Binary::Sub, agreement)?
    }
}
