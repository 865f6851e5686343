//! An extra reward: random network distillation (Burda et al., 2019). A predictor learns to match a
//! fixed random network, and its error is large where the agent has seldom been.

use serde::{Deserialize, Serialize};
use thorndike::agents::network::{LayerSpec, Network, NetworkSpec, Relu, mlp};
use thorndike::agents::*;
use thorndike::engine::prelude::*;
use thorndike::envs::{SettingError, State};

#[derive(Serialize, Deserialize)]
pub struct Rnd {
    /// The reward for a step whose error is the average one.
    pub coef: f64,
}

struct Distillation {
    coef: f64,
    target: Network,
    predictor: Network,
    learner: Learner,
    mean_error: Option<f64>,
}

impl ExtraRewardConfig for Rnd {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn ExtraReward>, Error> {
        SettingError::check_range("coef", self.coef, 0.0..=1e6)?;
        let spec = NetworkSpec::new(&mlp(&[64], LayerSpec::new(Relu)), 16);
        let (target, predictor) = (setup.network("", spec.clone())?, setup.network("", spec)?);
        let learner = Learner::new("", &OptimizerConfig::adam(1e-3), None, &predictor)?;
        Ok(Box::new(Distillation { coef: self.coef, target, predictor, learner, mean_error: None }))
    }
}

impl ExtraReward for Distillation {
    fn rewards(&mut self, steps: &Transitions, at: &mut ExtraContext) -> Result<Vector, Error> {
        let (next, progress) = (&steps.next_observations.features, at.collector.progress());
        let (device, rows) = (at.collector.device(), next.shape().0);
        let gradients = loss_gradients(device, rows, |rows| {
            let target = self.target.try_forward(next.rows(rows.clone()))?;
            let predicted = self.predictor.try_forward(next.rows(rows).taped())?;
            let errors = (predicted - target).square().mean::<_, Axis<1>>();
            Ok((errors.clone(), errors.as_vec()))
        })?;
        let loss = self.learner.update(&mut self.predictor, &gradients, progress, at.metrics)?;
        let error = loss.read()?;
        let mean = self.mean_error.map_or(error, |mean| 0.99 * mean + 0.01 * error);
        self.mean_error = Some(mean);
        let errors: Vector = device.tensor_from_slice(&gradients.reports.concat(), (rows,));
        Ok(errors * (self.coef / (mean + 1e-12)))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), Error> {
        state.model("target", &mut self.target)?;
        state.model("predictor", &mut self.predictor)?;
        state.learner("learner", &mut self.learner, &self.predictor)?;
        Ok(state.value("mean_error", &mut self.mean_error)?)
    }
}
