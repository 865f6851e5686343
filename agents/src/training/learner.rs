//! From a loss to a step of an optimiser.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use crate::error::Result;
use crate::{Metrics, OptimizerConfig, Progress, ScalarTensor, Schedule, Vector};

/// A batch's mean loss and its gradients, with a report from each piece.
pub type LossGradients<Report> = BranchGradients<AnyFloat, AnyDevice, Report>;

/// The gradients of the mean loss over a batch: [`RowPieces::branch_gradients`], with one branch.
///
/// `losses` is given a range of the rows. It returns a loss for each, and anything else that it has
/// to report. The ranges run on all cores, with the same bits as on one.
pub fn loss_gradients<Report: Send>(
    device: &AnyDevice,
    cut: impl Into<Cut>,
    losses: impl Fn(Range<usize>) -> Result<(Vector<OwnedTape>, Report)> + Sync,
) -> Result<LossGradients<Report>> {
    device.branch_gradients(cut.into().in_branches(1), |_, rows| losses(rows))
}

/// An optimiser that follows its learning-rate schedule, and never trains on a loss that is not finite.
#[doc(alias = "optimizer")]
pub struct Learner {
    pub(crate) optimizer: Box<dyn Optimizer>,
    /// The setting that chose the optimiser.
    pub(crate) field: String,
    lr: Schedule,
    grad_norm_tag: Option<Cow<'static, str>>,
}

impl Learner {
    /// A learner for `model`. Errors name the settings `field` and `max_grad_norm`.
    pub fn new(
        field: &str,
        config: &OptimizerConfig,
        max_grad_norm: Option<f64>,
        model: &dyn TensorCollection,
    ) -> Result<Self> {
        let mut optimizer = config.build(model).map_err(|error| error.within(field))?;
        max_grad_norm
            .map_or(Ok(()), |limit| SettingError::check_positive("max_grad_norm", limit))?;
        optimizer.set_max_grad_norm(max_grad_norm);
        Ok(Self { optimizer, field: field.into(), lr: config.lr(), grad_norm_tag: None })
    }

    /// Records the norm of each update's gradients, before clipping, under a tag such as
    /// `charts/grad_norm`. It does not make the host wait for a GPU.
    #[must_use]
    pub fn logging_grad_norm(mut self, tag: impl Into<Cow<'static, str>>) -> Self {
        self.optimizer.track_grad_norm(true);
        Self { grad_norm_tag: Some(tag.into()), ..self }
    }

    /// Takes one step, and returns the loss. A loss that is not finite moves nothing, and is an
    /// error: at once or, on a GPU, by way of `metrics` when the iteration ends.
    pub fn update<Report>(
        &mut self,
        model: &mut dyn TensorCollection,
        batch: &BatchGradients<AnyFloat, AnyDevice, Report>,
        progress: Progress,
        metrics: &mut Metrics,
    ) -> Result<Total> {
        self.step(model, &batch.loss, &batch.gradients, progress, metrics)
    }

    pub(crate) fn step(
        &mut self,
        model: &mut dyn TensorCollection,
        loss: &ScalarTensor,
        gradients: &Gradients,
        progress: Progress,
        metrics: &mut Metrics,
    ) -> Result<Total> {
        let loss = loss.try_total()?;
        metrics.require_finite(&loss)?;
        self.optimizer.set_learning_rate(self.learning_rate(progress));
        self.optimizer.update_if_finite(model, gradients, &loss)?;
        if let Some(tag) = &self.grad_norm_tag
            && let Some(norm) = self.optimizer.grad_norm()
        {
            metrics.record(tag.clone(), norm);
        }
        Ok(loss)
    }

    /// The learning rate at this point of the run.
    pub fn learning_rate(&self, progress: Progress) -> f64 {
        self.lr.at(progress)
    }
}

impl fmt::Debug for Learner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Learner").field("lr", &self.lr).finish_non_exhaustive()
    }
}
