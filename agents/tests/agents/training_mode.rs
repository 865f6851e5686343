//! Dropout and batch norm in networks.

use serde::{Deserialize, Serialize};
use thorndike_agents::dqn::Dqn;
use thorndike_agents::network::{
    BatchNorm, Conv, Dropout, Layer, LayerConfig, LayerSpec, Linear, Network, Relu, Residual, Site,
};
use thorndike_agents::*;
use thorndike_engine::nn::modules;
use thorndike_engine::prelude::{
    AnyDevice, AnyFloat, Axis, Cpu, Module, Precision, RowPieces, SampleTensor,
    TensorCollectionExt, TensorFrom,
};
use thorndike_envs::native::{CartPole, Catch};
use thorndike_envs::{EnvConfig, VecEnv, VecEnvBuilder};

use crate::probes::{settings, trained};

/// The engine's dropout, within a model of the engine.
#[derive(Serialize, Deserialize)]
struct OwnDropout(f64);

impl LayerConfig for OwnDropout {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        site.module((modules::Tanh, modules::Dropout::new(site.device(), self.0)?))
    }
}

/// The engine's batch norm.
#[derive(Serialize, Deserialize)]
struct OwnNorm;

impl LayerConfig for OwnNorm {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        let len = site.flatten();
        site.module(modules::FeatureBatchNorm::<_, AnyFloat, _>::new(site.device(), len)?)
    }
}

fn cart_poles() -> VecEnvBuilder {
    VecEnv::builder(|| CartPole::default().build())
}

fn dqn(layer: LayerSpec, batch_size: usize) -> Dqn {
    let mut dqn = Dqn::default();
    dqn.network = vec![LayerSpec::new(Linear(8)), layer, LayerSpec::new(Relu)];
    (dqn.batch_size, dqn.learning_starts, dqn.train_every) = (batch_size, 0, 10);
    dqn
}

fn network(envs: &VecEnvBuilder, dqn: &Dqn) -> Network {
    Trainer::new(envs, dqn, &settings(10)).unwrap().policy().unwrap().network().clone()
}

fn device() -> AnyDevice {
    AnyDevice::cpu(Cpu::default(), Precision::F32)
}

fn values_of(network: &Network, name: &str) -> Vec<f64> {
    let named = network.named_parameters().into_iter().find(|named| named.name == name);
    named.unwrap().parameter.values().unwrap()
}

#[test]
fn dropout_acts_in_updates_with_the_same_bits_on_any_number_of_threads() {
    let weights = |layer: LayerSpec, threads: usize| {
        let mut settings = settings(100);
        settings.threads = threads.try_into().ok();
        trained(&cart_poles(), &dqn(layer, 200), &settings).policy().unwrap().arrays().unwrap()
    };
    let kinds: [fn(f64) -> LayerSpec; 3] = [
        |p| LayerSpec::new(Dropout(p)),
        |p| LayerSpec::new(OwnDropout(p)),
        |p| LayerSpec::new(Residual(vec![LayerSpec::new(Dropout(p))])),
    ];
    for layer in kinds {
        let dropped = weights(layer(0.9), 1);
        assert!(dropped != weights(layer(0.0), 1) && dropped == weights(layer(0.9), 3));
        assert!(network(&cart_poles(), &dqn(layer(0.9), 8)).has_dropout());
    }
    assert!(!network(&cart_poles(), &dqn(LayerSpec::new(OwnNorm), 8)).has_dropout());
}

#[test]
fn the_tape_chooses_the_mode_unless_the_caller_does() {
    let mut network = network(&cart_poles(), &dqn(LayerSpec::new(Dropout(0.5)), 8));
    let x: Matrix = device().sample_normal_like(&(16, 4));
    let evaluated = network.forward(x.clone()).as_vec();
    assert_eq!(network.forward(x.trace()).as_vec(), evaluated, "a policy's network does not drop");
    assert_ne!(network.forward_training(x.clone()).as_vec(), evaluated);
    network.set_training(true);
    assert_ne!(network.forward(x.trace()).as_vec(), evaluated);
    assert_eq!(network.forward(x).as_vec(), evaluated);
}

#[test]
fn a_step_blends_in_the_statistics_of_the_whole_batch() {
    for layer in [LayerSpec::new(BatchNorm::default()), LayerSpec::new(OwnNorm)] {
        let mut config = dqn(layer, 8);
        config.network.remove(0);
        let (mut network, device) = (network(&cart_poles(), &config), device());
        assert!(network.has_batch_statistics());
        network.set_training(true);
        // Each half of the batch has no variance of its own.
        let rows = [[1.0; 4].repeat(128), [3.0; 4].repeat(128)].concat();
        let x: Matrix = device.tensor_from_slice(&rows, (256, 4));
        let gradients = device.batch_gradients(network.cut(256), |rows| {
            Ok((network.try_forward(x.rows(rows).taped())?.sum::<_, Axis<1>>(), ()))
        });
        let mut learner = Learner::new("", &OptimizerConfig::adam(0.0), None, &network).unwrap();
        let (progress, mut metrics) = (Progress::new(0, 1), Metrics::default());
        learner.update(&mut network, &gradients.unwrap(), progress, &mut metrics).unwrap();
        for (name, expected) in [("0.running_mean", 0.2), ("0.running_var", 0.9 + 25.6 / 255.0)] {
            assert!(values_of(&network, name).iter().all(|value| (value - expected).abs() < 1e-6));
        }
    }
}

#[test]
fn batch_norm_of_an_image_has_statistics_for_each_channel_which_a_policy_keeps() {
    let mut config = dqn(LayerSpec::new(BatchNorm::default()), 8);
    config.network[0] = LayerSpec::new(Conv::new(3, 2));
    let envs = VecEnv::builder(|| Catch::default().build());
    let policy = trained(&envs, &config, &settings(100)).policy().unwrap();
    let restored = Policy::restore(policy.spec(), policy.arrays().unwrap(), &device()).unwrap();
    let means = values_of(restored.network(), "1.running_mean");
    assert!(means.len() == 3 && !means.contains(&0.0));
    assert_eq!(means, values_of(policy.network(), "1.running_mean"));
}

#[test]
fn settings_out_of_range_are_refused_by_their_place() {
    for (layer, place) in [
        (LayerSpec::new(Dropout(1.0)), "agent.network.1: "),
        (LayerSpec::new(Dropout(-0.1)), "agent.network.1: "),
        (LayerSpec::new(BatchNorm::with_momentum(0.0)), "agent.network.1.momentum: "),
    ] {
        let error = Trainer::new(&cart_poles(), &dqn(layer, 8), &settings(10)).unwrap_err();
        assert!(error.to_string().starts_with(place), "{error}");
    }
}
