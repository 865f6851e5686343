//! The built-in cells take whole sequences, and a user's recurrent layer one step at a time.

use serde::{Deserialize, Serialize};
use thorndike_agents::network::{Gru, Layer, LayerConfig, LayerSpec, Lstm, Memory, Runs, Site};
use thorndike_agents::ppo::Ppo;
use thorndike_agents::{Error, Matrix, Trainer};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::Space;

use crate::probes::{OneState, settings};

/// A layer behind a type of the user's, of which the network knows only that it is recurrent.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Wrapped(LayerSpec);

#[derive(Clone)]
struct WrappedLayer(Vec<Box<dyn Layer>>);

impl LayerConfig for Wrapped {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        Ok(Box::new(WrappedLayer(vec![self.0.build(site)?])))
    }
}

impl Layer for WrappedLayer {}

impl<T: Runs> Module<Matrix<T>> for WrappedLayer
where
    dyn Layer: Module<Matrix<T>, Output = Matrix<T>, Error = EngineError>,
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, row: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.0.try_forward(row)
    }
}

impl TensorCollection for WrappedLayer {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.0.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.0.visit_mut(visitor);
    }
}

/// The outputs of 5 steps of 3 sequences, the last hidden state, and all gradients.
fn unrolled(layers: [LayerSpec; 2]) -> Vec<f64> {
    let (mut ppo, mut settings) = (Ppo::default(), settings(10));
    (ppo.network, settings.precision) = (layers.into(), Precision::F64);
    let trainer = Trainer::new(&OneState::envs(Space::Discrete(2), false), &ppo, &settings);
    let policy = trainer.unwrap().policy().unwrap();
    let (network, device) = (policy.network(), AnyDevice::cpu(Cpu::default(), Precision::F64));
    let continues: Vec<_> = (0..15).map(|row| f64::from(row % 4 != 1)).collect();
    let start = device.sample_normal_like(&(3, network.memory_len()));
    let memory = Memory::new(start, Some(device.tensor_from_slice(&continues, (15,))));
    let features: Matrix = device.sample_normal_like(&(15, 1));
    let ran = network.forward_sequences(features.taped(), &memory).unwrap();
    let mut numbers = [ran.outputs.as_vec(), ran.memory.as_vec()].concat();
    let gradients = ran.outputs.exp().sum::<Rank0, _>().backward();
    numbers.extend(network.named_parameters().iter().flat_map(|it| gradients.get(it.parameter)));
    numbers
}

#[test]
fn whole_sequences_and_single_steps_give_the_same_outputs_states_and_gradients() {
    let cells = [LayerSpec::new(Lstm(4)), LayerSpec::new(Gru(3))];
    let stepped = unrolled(cells.clone().map(|cell| LayerSpec::new(Wrapped(cell))));
    let whole = unrolled(cells);
    assert_eq!(whole.len(), stepped.len());
    assert!(
        whole.iter().zip(&stepped).all(|(a, b)| (a - b).abs() < 1e-12),
        "{whole:?} {stepped:?}"
    );
}
