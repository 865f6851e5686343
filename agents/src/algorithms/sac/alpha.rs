//! The temperature, and its automatic tuning.

use thorndike_engine::prelude::*;
use thorndike_envs::{SettingError, State};

use super::Temperature;
use crate::losses::alpha_loss;
use crate::{
    AgentState, Collector, Error, Learner, Metrics, OptimizerConfig, ScalarTensor, Schedule, Setup,
    loss_gradients,
};

/// The entropy coefficient of a soft actor-critic. As a [`TensorCollection`] it is its logarithm.
#[derive(Debug)]
#[doc(alias = "ent_coef", alias = "temperature")]
pub struct Alpha {
    log_alpha: Parameter<Rank0, AnyFloat, AnyDevice>,
    /// With the target entropy, unless it is fixed.
    tuning: Option<(Learner, f64)>,
}

impl Alpha {
    /// It is tuned by Adam at the rate `lr`. Errors name the settings `alpha` and `optimizer`. When
    /// fine-tuning, a tuned one starts from what the policy kept as `log_alpha`.
    pub fn new(temperature: Temperature, lr: Schedule, setup: &mut Setup) -> Result<Self, Error> {
        let entries = setup.continuous_actions()?;
        let (field, alpha, target_entropy) = match temperature {
            Temperature::Auto { initial, target_entropy } => {
                setup.cannot_change("alpha", format_args!("Auto(initial: {initial})"));
                ("alpha.initial", initial, target_entropy.or(Some(-(entries as f64))))
            }
            Temperature::Fixed(alpha) => {
                setup.cannot_change("alpha", "Fixed");
                ("alpha", alpha, None)
            }
        };
        SettingError::check_positive(field, alpha)?;
        let mut log_alpha =
            Parameter::try_new(&setup.device().try_tensor_from_slice(&[libm::log(alpha)], ())?)?;
        if target_entropy.is_some() {
            setup.restore("log_alpha", &mut log_alpha);
        }
        let learner = Learner::new("optimizer", &OptimizerConfig::adam(lr), None, &log_alpha)?;
        Ok(Self { log_alpha, tuning: Some(learner).zip(target_entropy) })
    }

    /// The coefficient as it stands.
    pub fn value(&self) -> Result<ScalarTensor, Error> {
        Ok(self.log_alpha.try_on_tape::<NoneTape>()?.exp())
    }

    /// Takes a step toward the target entropy, unless it is fixed. `log_probability_sums` are those
    /// of the pieces of a batch of `rows` newly drawn actions. It logs `losses/alpha_loss`,
    /// `losses/entropy` and, as it was before the step, `losses/alpha`.
    pub fn update<'a>(
        &mut self,
        log_probability_sums: impl IntoIterator<Item = &'a ScalarTensor>,
        rows: usize,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let mut sums = log_probability_sums.into_iter().cloned();
        let first = sums.next().filter(|_| rows > 0);
        let first = first.ok_or_else(|| Error::Other("`Alpha` was given an empty batch".into()))?;
        let entropy = sums.try_fold(first, |sum, more| sum.try_add(more))? / -(rows as f64);
        let alpha = self.value()?.total();
        let entropy_total = entropy.total();
        if let Some((learner, target_entropy)) = &mut self.tuning {
            let gradients = loss_gradients(collector.device(), 1, |_| {
                Ok((alpha_loss(self.log_alpha.try_on_tape()?, &entropy, *target_entropy)?, ()))
            })?;
            let progress = collector.progress();
            let loss = learner.update(&mut self.log_alpha, &gradients, progress, metrics)?;
            metrics.record("losses/alpha_loss", loss);
        }
        metrics.record("losses/alpha", alpha);
        metrics.record("losses/entropy", entropy_total);
        Ok(())
    }

    /// Saves or loads it and its optimiser. A fixed one keeps the value of its settings.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<(), Error> {
        let Some((learner, _)) = &mut self.tuning else {
            return state.model("log_alpha", &mut self.log_alpha.clone());
        };
        state.model("log_alpha", &mut self.log_alpha)?;
        state.learner("alpha_learner", learner, &self.log_alpha)
    }
}

impl TensorCollection for Alpha {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.log_alpha.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.log_alpha.visit_mut(visitor);
    }
}
