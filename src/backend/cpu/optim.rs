//! Optimiser steps. Clipping, decay, moments and the update are one pass over a parameter.

use super::real::Real;
use super::simd::Simd;
use super::threads::Threads;
use crate::backend::{AdamRule, Buffer, RmsPropRule, SgdRule, Step};

/// The parts of a [`Step`] that every rule applies alike.
struct Conditioning<F> {
    clip_scale: F,
    l2_decay: F,
    kept: F,
}

impl<F: Real> Conditioning<F> {
    fn of(step: Step<'_>) -> Self {
        // The 1e-6 is PyTorch's, from `clip_grad_norm_`.
        let clip_scale = step.clip.map_or(1.0, |(squares, limit)| {
            (limit / (libm::sqrt(squares.slice::<f64>()[0]) + 1e-6)).min(1.0)
        });
        let kept = 1.0 - step.rates.slice::<f64>()[0] * step.decoupled_decay;
        Self { clip_scale: F::of(clip_scale), l2_decay: F::of(step.l2_decay), kept: F::of(kept) }
    }

    #[inline(always)]
    fn gradient(&self, raw: F, parameter: F) -> F {
        self.l2_decay.mul_add(parameter, raw * self.clip_scale)
    }
}

/// A dead unit's moments decay into the subnormal range, where arithmetic is very slow. The
/// processor's flush-to-zero mode is per thread and would change results, so zero them here.
#[inline(always)]
fn flush<F: Real>(moment: F) -> F {
    if moment.abs() < F::min_positive_value() * F::of(1e8) { F::zero() } else { moment }
}

/// The same run of a parameter, of its `N` moments and of its gradient.
pub(super) struct Run<'a, F, const N: usize> {
    parameters: &'a mut [F],
    moments: [&'a mut [F]; N],
    gradients: &'a [F],
}

impl<'a, F: Real, const N: usize> Run<'a, F, N> {
    pub fn of(step: Step<'a>, moments: [&'a mut Buffer; N], parameter: &'a mut Buffer) -> Self {
        let moments = moments.map(Buffer::slice_mut);
        Self { parameters: parameter.slice_mut(), moments, gradients: step.gradient.slice() }
    }

    /// Applies `rule` to the whole, or to a share on each thread.
    pub fn split(self, threads: Threads, rule: &(dyn Fn(Run<'_, F, N>) + Sync)) {
        let Some(share) = threads.share(self.parameters.len(), 16) else { return rule(self) };
        let mut moments = self.moments.map(|moment| moment.chunks_mut(share));
        let shares = self.parameters.chunks_mut(share).zip(self.gradients.chunks(share));
        let runs = shares.map(|(parameters, gradients)| {
            let moments = moments.each_mut().map(|shares| shares.next().unwrap_or_default());
            Run { parameters, moments, gradients }
        });
        threads.each(runs, rule);
    }
}

pub(super) fn adam<F: Real>(simd: Simd, step: Step<'_>, rule: AdamRule, run: Run<'_, F, 2>) {
    let Run { parameters, moments: [means, variances], gradients } = run;
    let conditioning = Conditioning::<F>::of(step);
    let rates = step.rates.slice::<f64>();
    // Both bias corrections are folded into the step size and epsilon.
    let root_correction = libm::sqrt(rates[2]);
    let step_size = F::of(rates[0] * root_correction / rates[1]);
    let eps = F::of(rule.eps * root_correction);
    let [beta1, beta2] = rule.betas.map(F::of);
    let [rest1, rest2] = rule.betas.map(|beta| F::of(1.0 - beta));
    let state = parameters.iter_mut().zip(means).zip(variances).zip(gradients);
    simd.vectorize(
        #[inline(always)]
        move || {
            for (((parameter, mean), variance), &raw) in state {
                let gradient = conditioning.gradient(raw, *parameter);
                let new_mean = flush(beta1.mul_add(*mean, rest1 * gradient));
                let new_variance = flush(beta2.mul_add(*variance, rest2 * gradient * gradient));
                let direction = new_mean / (new_variance.sqrt() + eps);
                *parameter = direction.mul_add(-step_size, *parameter * conditioning.kept);
                (*mean, *variance) = (new_mean, new_variance);
            }
        },
    );
}

pub(super) fn sgd<F: Real>(simd: Simd, step: Step<'_>, rule: SgdRule, run: Run<'_, F, 1>) {
    let Run { parameters, moments: [velocities], gradients } = run;
    let conditioning = Conditioning::<F>::of(step);
    let step_size = F::of(step.rates.slice::<f64>()[0]);
    let momentum = F::of(rule.momentum);
    let state = parameters.iter_mut().zip(velocities).zip(gradients);
    simd.vectorize(
        #[inline(always)]
        move || {
            for ((parameter, velocity), &raw) in state {
                let gradient = conditioning.gradient(raw, *parameter);
                *velocity = flush(momentum.mul_add(*velocity, gradient));
                let ahead = momentum.mul_add(*velocity, gradient);
                let direction = if rule.nesterov { ahead } else { *velocity };
                *parameter = direction.mul_add(-step_size, *parameter * conditioning.kept);
            }
        },
    );
}

pub(super) fn rms_prop<F: Real>(simd: Simd, step: Step<'_>, rule: RmsPropRule, run: Run<'_, F, 3>) {
    let Run { parameters, moments: [squares, means, velocities], gradients } = run;
    let conditioning = Conditioning::<F>::of(step);
    let step_size = F::of(step.rates.slice::<f64>()[0]);
    let [alpha, rest, eps, momentum] =
        [rule.alpha, 1.0 - rule.alpha, rule.eps, rule.momentum].map(F::of);
    // Uncentred, the mean stays at zero.
    let mean_rest = if rule.centered { rest } else { F::zero() };
    let state = parameters.iter_mut().zip(squares).zip(means).zip(velocities).zip(gradients);
    simd.vectorize(
        #[inline(always)]
        move || {
            for ((((parameter, square), mean), velocity), &raw) in state {
                let gradient = conditioning.gradient(raw, *parameter);
                *square = flush(alpha.mul_add(*square, rest * gradient * gradient));
                *mean = flush(alpha.mul_add(*mean, mean_rest * gradient));
                // Rounding can take the variance of a steady gradient below zero.
                let variance = super::math::at_least(mean.mul_add(-*mean, *square), F::zero());
                *velocity = flush(momentum.mul_add(*velocity, gradient / (variance.sqrt() + eps)));
                *parameter = velocity.mul_add(-step_size, *parameter * conditioning.kept);
            }
        },
    );
}
