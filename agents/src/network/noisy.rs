//! A linear layer with learned, factorised noise (Fortunato et al., 2018).

use thorndike_engine::nn::modules::Dense;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::Rng;

use super::Layer;
use crate::error::Result;
use crate::{Matrix, Vector};

type Linear = Dense<usize, usize, AnyFloat, AnyDevice>;

/// The weight is `mean + sigma * outer(output noise, input noise)`. That is never formed: the
/// noise scales the input and the output of a second product instead.
#[derive(Clone)]
pub(super) struct NoisyLinear {
    mean: Linear,
    sigma: Linear,
    /// For the inputs, and for the outputs.
    noise: [Vector; 2],
    is_on: bool,
}

impl NoisyLinear {
    pub fn new(device: &AnyDevice, mean: Linear) -> Result<Self> {
        let (outputs, inputs) = mean.weight.shape();
        let mut sigma = mean.clone();
        for named in sigma.named_parameters_mut() {
            named
                .parameter
                .set_values(&vec![0.5 / (inputs as f64).sqrt(); named.parameter.elements()])?;
        }
        let noise = [device.try_zeros_like(&(inputs,))?, device.try_zeros_like(&(outputs,))?];
        Ok(Self { mean, sigma, noise, is_on: false })
    }
}

impl Layer for NoisyLinear {
    fn set_noise(&mut self, rng: Option<&mut Rng>) -> Result<()> {
        self.is_on = rng.is_some();
        let Some(rng) = rng else { return Ok(()) };
        for noise in &mut self.noise {
            let mut draws = vec![0.0; noise.shape().0];
            rng.fill_normal(&mut draws);
            draws.iter_mut().for_each(|z| *z = z.abs().sqrt().copysign(*z));
            noise.try_copy_from(&draws)?;
        }
        Ok(())
    }
}

impl<T: Tape> Module<Matrix<T>> for NoisyLinear {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let mean = self.mean.try_forward(x.clone())?;
        if !self.is_on {
            return Ok(mean);
        }
        let scale = |x: Matrix<T>, noise: &Vector| {
            let noise = noise.clone().try_broadcast_like::<_, Axis<0>>(&x)?;
            x.try_mul(noise)
        };
        mean.try_add(scale(self.sigma.try_forward(scale(x, &self.noise[0])?)?, &self.noise[1])?)
    }
}

impl TensorCollection for NoisyLinear {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.mean.visit(visitor);
        visitor.field("sigma", &self.sigma);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.mean.visit_mut(visitor);
        visitor.field("sigma", &mut self.sigma);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_is_that_of_the_papers_noisy_weights_or_of_the_mean_alone() {
        let device = AnyDevice::cpu(Cpu::default(), Precision::F64);
        let mut layer = NoisyLinear::new(&device, Dense::new(&device, 4, 3).unwrap()).unwrap();
        let x: Matrix = device.tensor_from_slice(&[1.0, 2.0, 3.0, 4.0], (1, 4));
        let mean = layer.mean.forward(x.clone()).as_vec();
        layer.set_noise(Some(&mut Rng::stream(0, "", 0))).unwrap();
        let [inputs, outputs] = layer.noise.each_ref().map(Vector::as_vec);
        let along_inputs: f64 = inputs.iter().zip(x.as_vec()).map(|(noise, x)| noise * x).sum();
        for (i, y) in layer.forward(x.clone()).as_vec().into_iter().enumerate() {
            assert!(
                y != mean[i]
                    && (y - mean[i] - 0.25 * outputs[i] * (along_inputs + 1.0)).abs() < 1e-12
            );
        }
        layer.set_noise(None).unwrap();
        assert_eq!(layer.forward(x).as_vec(), mean);
    }
}
