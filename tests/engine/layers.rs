//! Convolution and recurrent cells against PyTorch.

use thorndike_engine::nn::modules::{Convolution, GruCell, LstmCell};
use thorndike_engine::prelude::*;

use crate::fixture::{Layer, assert_close, devices, pytorch, state_dict};
use crate::ops::weighted;

type Traced<S> = Tensor<S, AnyFloat, AnyDevice, OwnedTape>;

fn check<M: TensorCollection, In: Shape, Out: Shape>(
    recorded: &Layer,
    shape: In,
    build: impl Fn(&AnyDevice) -> M,
    run: impl Fn(&AnyDevice, &M, Traced<In>) -> Traced<Out>,
) {
    for (dev, tolerance) in devices() {
        let mut layer = build(&dev);
        for named in layer.named_parameters_mut() {
            named.parameter.set_values(&recorded.values[&named.name]).unwrap();
        }
        let x = dev.tensor_from_slice(&recorded.values["input"], shape);
        let (output, gradients) = weighted(&dev, run(&dev, &layer, x.trace()));
        assert_close("output", &output, &recorded.output, tolerance);
        assert_close("input", &gradients.get(&x).as_vec(), &recorded.gradients["input"], tolerance);

        // A plain step of size 1 moves each parameter by its gradient.
        Sgd::new(&layer, SgdConfig { lr: 1.0, ..Default::default() })
            .update(&mut layer, &gradients)
            .unwrap();
        assert_eq!(state_dict(&layer).len() + 1, recorded.values.len());
        for (name, after) in state_dict(&layer) {
            let moved: Vec<_> =
                recorded.values[&name].iter().zip(after).map(|(a, b)| a - b).collect();
            assert_close(&name, &moved, &recorded.gradients[&name], tolerance);
        }
    }
}

#[test]
fn convolution_matches_pytorch() {
    let layers = pytorch().layers;
    for (name, shape, filters, [kernel, stride, padding]) in
        [("strided_conv", (2, 2, 4, 5), 3, [3, 2, 1]), ("padded_conv", (1, 1, 2, 1), 2, [2, 1, 3])]
    {
        let build =
            |dev: &_| Convolution::new(dev, (shape.1, filters), kernel, stride, padding).unwrap();
        check(&layers[name], shape, build, |_, conv, x| conv.forward(x).relu());
    }
}

#[test]
fn a_convolution_absorbs_its_activation_and_refuses_images_that_do_not_fit() {
    let dev = Cpu::default();
    let model = (Convolution::<_, _>::new(&dev, (2, 3), 3, 1, 0).unwrap(), Tanh);
    let images = |channels: usize, side: usize| -> Tensor<_> {
        dev.sample_normal_like(&(1, channels, side, side))
    };
    let x = images(2, 4);
    assert_eq!(model.forward(x.clone()).as_vec(), model.0.forward(x).tanh().as_vec());
    let error = model.try_forward(images(1, 4)).unwrap_err();
    assert_eq!(error.to_string(), "conv2d: shapes [1, 1, 4, 4] and [3, 2, 3, 3] do not match");
    assert!(model.try_forward(images(2, 2)).is_err());
}

#[test]
fn two_steps_of_each_recurrent_cell_match_pytorch() {
    let layers = pytorch().layers;
    check(
        &layers["gru"],
        (4, 3),
        |dev| GruCell::new(dev, 3, 2).unwrap(),
        |dev, cell, x| {
            cell.forward((
                x.rows(2..4),
                cell.forward((x.rows(0..2), dev.zeros_like(&(2, 2)).taped())),
            ))
        },
    );
    check(
        &layers["lstm"],
        (4, 3),
        |dev| LstmCell::new(dev, 3, 2).unwrap(),
        |dev, cell, x| {
            cell.forward((
                x.rows(2..4),
                cell.forward((x.rows(0..2), dev.zeros_like(&(2, 4)).taped())),
            ))
        },
    );
}
