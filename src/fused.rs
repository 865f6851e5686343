//! The formulas of common losses and distributions, each as one kernel that also gives its
//! derivatives. They agree with the same formulas in plain ops, but for rounding.
//!
//! Gradients flow only through the arguments that have a tape. A coefficient is a tensor of one
//! number, so that a schedule does not change what a GPU replays.

use crate::backend::Formula;
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Dim, Dtype, Rank0, Shape};
use crate::tensor::Tensor;

/// `x * factor`, without broadcasting the factor.
pub fn scale<S: Shape, E: Dtype, D, T: Tape>(
    x: Tensor<S, E, D, T>,
    factor: &Tensor<Rank0, E, D>,
) -> Result<Tensor<S, E, D, T>> {
    let mut outputs = Raw::formula("scale", Formula::Scale, ([&x.raw, &factor.raw], 1), 2)?;
    Ok(Tensor::from_raw(outputs.function_of([x.raw])))
}

/// What [`regression_loss`] gives.
#[non_exhaustive]
pub struct RegressionLoss<S, E, D, T> {
    /// The loss of each element.
    pub losses: Tensor<S, E, D, T>,
    /// `value - target`.
    pub errors: Tensor<S, E, D>,
}

/// With `e = value - target`, it is `e²` or, given a `huber_delta` δ, `e² / 2` where `|e| ≤ δ` and
/// `δ (|e| - δ / 2)` elsewhere.
pub fn regression_loss<S: Shape, E: Dtype, D, T: Tape>(
    values: Tensor<S, E, D, T>,
    targets: &Tensor<S, E, D>,
    huber_delta: Option<f64>,
) -> Result<RegressionLoss<S, E, D, T>> {
    if let Some(delta) = huber_delta.filter(|&delta| delta <= 0.0 || delta.is_nan()) {
        let problem = alloc::format!("Huber's delta is {delta}, but must be above 0");
        return Err(Error::argument("regression_loss", problem));
    }
    let inputs = ([&values.raw, &targets.raw], 2);
    let mut outputs =
        Raw::formula("regression_loss", Formula::RegressionLoss(huber_delta), inputs, 3)?;
    Ok(RegressionLoss {
        losses: Tensor::from_raw(outputs.function_of([values.raw])),
        errors: Tensor::from_raw(outputs.constant()),
    })
}

/// What [`clipped_surrogate`] gives.
#[non_exhaustive]
pub struct ClippedSurrogate<S, E, D, T> {
    /// `min(ratio * advantage, clamp(ratio, low, high) * advantage)`.
    pub objective: Tensor<S, E, D, T>,
    /// `ratio - 1 - ln ratio`.
    pub approx_kl: Tensor<S, E, D>,
    /// 1 where the ratio is outside the limits, and 0 elsewhere.
    pub is_clipped: Tensor<S, E, D>,
}

/// PPO's objective, for `ratio = exp(log_ratio)`.
pub fn clipped_surrogate<S: Shape, E: Dtype, D, T: Tape>(
    log_ratio: Tensor<S, E, D, T>,
    advantages: &Tensor<S, E, D>,
    [low, high]: &[Tensor<Rank0, E, D>; 2],
) -> Result<ClippedSurrogate<S, E, D, T>> {
    let inputs = ([&log_ratio.raw, &advantages.raw, &low.raw, &high.raw], 2);
    let mut outputs = Raw::formula("clipped_surrogate", Formula::ClippedSurrogate, inputs, 4)?;
    Ok(ClippedSurrogate {
        objective: Tensor::from_raw(outputs.function_of([log_ratio.raw])),
        approx_kl: Tensor::from_raw(outputs.constant()),
        is_clipped: Tensor::from_raw(outputs.constant()),
    })
}

/// `min(q1, q2) - alpha * log_probability`.
pub fn soft_value<S: Shape, E: Dtype, D, T: Tape>(
    [q1, q2]: [Tensor<S, E, D, T>; 2],
    log_probability: Tensor<S, E, D, T>,
    alpha: &Tensor<Rank0, E, D>,
) -> Result<Tensor<S, E, D, T>> {
    let inputs = ([&q1.raw, &q2.raw, &log_probability.raw, &alpha.raw], 3);
    let mut outputs = Raw::formula("soft_value", Formula::SoftValue, inputs, 4)?;
    Ok(Tensor::from_raw(outputs.function_of([q1.raw, q2.raw, log_probability.raw])))
}

/// The logarithm of the normal density at `x`: `-((x - mean) / std)² / 2 - log_std - ln √(2π)`.
pub fn gaussian_log_density<S: Shape, E: Dtype, D, T: Tape>(
    mean: Tensor<S, E, D, T>,
    log_std: Tensor<S, E, D, T>,
    x: &Tensor<S, E, D>,
) -> Result<Tensor<S, E, D, T>> {
    let inputs = ([&mean.raw, &log_std.raw, &x.raw], 3);
    let mut outputs = Raw::formula("gaussian_log_density", Formula::Gaussian, inputs, 3)?;
    Ok(Tensor::from_raw(outputs.function_of([mean.raw, log_std.raw])))
}

/// What [`squashed_gaussian`] gives.
#[non_exhaustive]
pub struct SquashedSample<S, E, D, T> {
    /// `tanh(mean + exp(log_std) * noise)`.
    pub sample: Tensor<S, E, D, T>,
    /// `-(log_std + noise² / 2 + ln √(2π) + ln(1 - sample² + slope_floor))`.
    pub log_density: Tensor<S, E, D, T>,
}

/// A reparameterised sample of a Gaussian that is passed through `tanh`. `noise` is standard normal,
/// and `log_std` is first clamped to its limits.
pub fn squashed_gaussian<S: Shape, E: Dtype, D, T: Tape>(
    mean: Tensor<S, E, D, T>,
    log_std: Tensor<S, E, D, T>,
    noise: &Tensor<S, E, D>,
    log_std_limits: [f64; 2],
    slope_floor: f64,
) -> Result<SquashedSample<S, E, D, T>> {
    let formula = Formula::SquashedGaussian { log_std_limits, slope_floor };
    let inputs = ([&mean.raw, &log_std.raw, &noise.raw], 3);
    let mut outputs = Raw::formula("squashed_gaussian", formula, inputs, 6)?;
    Ok(SquashedSample {
        sample: Tensor::from_raw(outputs.function_of([mean.raw.clone(), log_std.raw.clone()])),
        log_density: Tensor::from_raw(outputs.function_of([mean.raw, log_std.raw])),
    })
}

/// What [`categorical`] gives.
#[non_exhaustive]
pub struct Categorical<Rows, E, D, T> {
    /// `log_softmax(logits)[chosen]`.
    pub log_probability: Tensor<(Rows,), E, D, T>,
    /// `-Σ p ln p`.
    pub entropy: Tensor<(Rows,), E, D, T>,
}

/// The likelihood of one choice in each row of logits.
pub fn categorical<Rows: Dim, Choices: Dim, E: Dtype, D, T: Tape>(
    logits: Tensor<(Rows, Choices), E, D, T>,
    chosen: &Tensor<(Rows,), u32, D>,
) -> Result<Categorical<Rows, E, D, T>> {
    let [log_probability, entropy] = logits.raw.categorical(&chosen.raw)?.map(Tensor::from_raw);
    Ok(Categorical { log_probability, entropy })
}
