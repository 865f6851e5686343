//! Every layer's values and gradients against PyTorch, and its gradients against finite differences.

use thorndike_engine::nn::modules::{Convolution, GruCell, LstmCell};
use thorndike_engine::prelude::*;

use crate::device::any_device;
use crate::fixture::{Layer, StateDict, assert_close, devices, pytorch, state_dict};
use crate::ops::{weighted, weights};

type Flat = Tensor<(usize,), AnyFloat, AnyDevice, OwnedTape>;

/// A layer, and how to run it on the numbers of its input.
trait Case {
    fn layer(&mut self) -> &mut dyn TensorCollection;
    fn run(&mut self, dev: &AnyDevice, x: Flat) -> (Vec<f64>, Gradients);
}

impl<M: TensorCollection, F: Fn(&mut M, &AnyDevice, Flat) -> (Vec<f64>, Gradients)> Case
    for (M, F)
{
    fn layer(&mut self) -> &mut dyn TensorCollection {
        &mut self.0
    }

    fn run(&mut self, dev: &AnyDevice, x: Flat) -> (Vec<f64>, Gradients) {
        self.1(&mut self.0, dev, x)
    }
}

fn case<M: TensorCollection + 'static>(
    layer: M,
    run: fn(&mut M, &AnyDevice, Flat) -> (Vec<f64>, Gradients),
) -> Box<dyn Case> {
    Box::new((layer, run))
}

type Build = fn(&AnyDevice) -> Box<dyn Case>;

macro_rules! cases {
    (|$dev:ident, $layer:ident, $x:ident| $($name:ident: $build:expr, $shape:ty => $output:expr;)*) => {
        const CASES: &[(&str, Build)] = &[$((stringify!($name), |$dev| {
            case($build, |$layer, $dev, $x| {
                let $x = $x.reshape::<$shape>();
                weighted($dev, $output)
            })
        }),)*];
    };
}

fn build<M: BuildOnDevice<AnyDevice, AnyFloat>>(dev: &AnyDevice) -> M::Built {
    M::build_on_device(dev)
}

type Block = (Conv2D<2, 2, 3, 1, 1>, Tanh);
type Shortcut =
    GeneralizedResidual<(UnbiasedConv2D<2, 3, 3, 2, 1>, BatchNorm2D<3>), Conv2D<2, 3, 1, 2>>;

cases! { |dev, layer, x|
    strided_conv: Convolution::new(dev, (2, 3), 3, 2, 1).unwrap(), Rank4<2, 2, 4, 5> => layer.forward(x).relu();
    padded_conv: Convolution::new(dev, (1, 2), 2, 1, 3).unwrap(), Rank4<1, 1, 2, 1> => layer.forward(x).relu();
    gru: GruCell::new(dev, 3, 2).unwrap(), Rank2<4, 3>
        => layer.forward((x.slice((2.., 0..)), layer.forward((x.slice((..2, 0..)), dev.zeros_like(&(2, 2)).taped()))));
    lstm: LstmCell::new(dev, 3, 2).unwrap(), Rank2<4, 3>
        => layer.forward((x.slice((2.., 0..)), layer.forward((x.slice((..2, 0..)), dev.zeros_like(&(2, 4)).taped()))));
    gru_sequences: build::<GRU<3, 2>>(dev), Rank3<2, 3, 3> => layer.forward(x);
    lstm_sequence: build::<LSTM<3, 2>>(dev), Rank2<5, 3> => layer.forward(x);
    conv_net: build::<(Conv2D<1, 2, 2>, GeLU, MaxPool2D<2>, Flatten2D, Linear<8, 2>, Softmax)>(dev), Rank3<1, 5, 6> => layer.forward(x);
    global_pools: build::<(Conv2D<1, 2, 1>, AvgPool2D<2, 1, 1>, SplitInto<(AvgPoolGlobal, MaxPoolGlobal)>)>(dev), Rank4<2, 1, 2, 3> => {
        let (mean, max) = layer.forward_mut(x);
        [mean, max].stack()
    };
    layer_norm: build::<LayerNorm1D<4>>(dev), Rank3<2, 3, 4> => layer.forward(x);
    batch_norm_training: build::<BatchNorm2D<2>>(dev), Rank4<3, 2, 2, 2> => layer.forward_mut(x);
    batch_norm_one_image: build::<BatchNorm2D<2>>(dev), Rank3<2, 3, 2> => layer.forward_mut(x);
    batch_norm_evaluating: build::<BatchNorm2D<2>>(dev), Rank4<3, 2, 2, 2> => layer.forward(x);
    repeated_residual: build::<Repeated<Residual<Block>, 2>>(dev), Rank4<1, 2, 3, 3> => layer.forward_mut(x);
    shortcut: build::<Shortcut>(dev), Rank4<2, 2, 3, 3> => layer.forward_mut(x);
    embedding: build::<Embedding<4, 3>>(dev), Rank3<2, 2, 3> => layer.forward(dev.tensor([[3u32, 0], [3, 1]]).taped()) * x;
    self_attention: build::<MultiHeadAttention<4, 2>>(dev), Rank2<3, 4> => layer.forward(x);
    masked_attention: build::<MultiHeadAttention<4, 2>>(dev), Rank3<2, 3, 4> => {
        layer.causal = true;
        let ignored = dev.tensor([[false, true, false], [false, false, true]]);
        layer.forward((x.slice((.., ..2, ..)), x.clone().tanh(), x.square(), ignored))
    };
    transformer: build::<Transformer<4, 2, 1, 1, 3>>(dev), Rank3<2, 5, 4>
        => layer.forward((x.slice((.., ..3, ..)), x.slice((.., 3.., ..))));
}

/// Runs a case from the given parameters and `input`. It gives the gradients of all of them but the
/// statistics, whose new values stand in their place.
fn evaluate(dev: &AnyDevice, case: &mut dyn Case, values: &StateDict) -> Layer {
    for named in case.layer().named_parameters_mut() {
        named.parameter.set_values(&values[&named.name]).unwrap();
    }
    let x = dev.tensor_from_slice(&values["input"], (values["input"].len(),));
    let (output, found) = case.run(dev, x.trace());

    // A plain step of size 1 moves each parameter by its gradient.
    let layer = case.layer();
    Sgd::new(layer, SgdConfig { lr: 1.0, ..Default::default() }).update(layer, &found).unwrap();
    let mut gradients = state_dict(layer);
    for (name, after) in gradients.iter_mut().filter(|(name, _)| !name.contains("running")) {
        after.iter_mut().zip(&values[name]).for_each(|(after, before)| *after = before - *after);
    }
    gradients.insert("input".into(), found.get(&x).as_vec());
    Layer { values: values.clone(), output, gradients }
}

#[test]
fn values_gradients_statistics_and_names_match_pytorch() {
    let layers = pytorch().layers;
    assert_eq!(layers.len(), CASES.len());
    for (dev, tolerance) in devices() {
        for &(name, build) in CASES {
            let (ours, theirs) =
                (evaluate(&dev, &mut *build(&dev), &layers[name].values), &layers[name]);
            assert_close(name, &ours.output, &theirs.output, tolerance);
            assert!(ours.gradients.keys().eq(theirs.gradients.keys()), "{name}");
            for (key, gradient) in &ours.gradients {
                assert_close(&format!("{name} {key}"), gradient, &theirs.gradients[key], tolerance);
            }
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let (dev, layers) = (any_device(0, Precision::F64), pytorch().layers);
    for &(name, build) in CASES {
        let (mut case, values) = (build(&dev), &layers[name].values);
        let gradients = evaluate(&dev, &mut *case, values).gradients;
        for (key, gradient) in gradients.iter().filter(|(key, _)| !key.contains("running")) {
            let mut loss_at = |index: usize, offset: f64| -> f64 {
                let mut moved = values.clone();
                moved.get_mut(key).unwrap()[index] += offset;
                let output = evaluate(&dev, &mut *case, &moved).output;
                output.iter().zip(weights(output.len())).map(|(y, weight)| y * weight).sum()
            };
            let slope = |index| (loss_at(index, STEP) - loss_at(index, -STEP)) / (2.0 * STEP);
            let slopes: Vec<_> = (0..gradient.len()).map(slope).collect();
            assert_close(&format!("{name} {key}"), gradient, &slopes, 1e-7);
        }
    }
}
