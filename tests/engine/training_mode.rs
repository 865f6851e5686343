//! Dropout and batch norm through a shared reference, and random draws within pieces of a batch.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use thorndike_engine::prelude::*;

use crate::device::{TOLERANCE, TestDevice, TestDtype, TestTensor, values};
use crate::fixture::{assert_close, state_dict};

#[test]
fn batch_norm_of_features_has_the_values_worked_by_hand() {
    let dev = TestDevice::default();
    let mut layer = dev.build_module::<BatchNorm1D<2>, TestDtype>();
    (layer.epsilon, layer.momentum) = (0.0, 0.5);
    layer.weight.set(&dev.tensor([2.0, 3.0]));
    layer.bias.set(&dev.tensor([0.0, 10.0]));
    // The means are 2 and 20, and the variances 1 and 100, or twice that when unbiased.
    let x: TestTensor<_> = dev.tensor([[1.0, 30.0], [3.0, 10.0]]);
    let y = layer.forward_mut(x.clone());
    assert_close("training", &values(&y), &[-2.0, 13.0, 2.0, 7.0], TOLERANCE);
    assert_eq!(
        (layer.running_mean.array(), layer.running_var.array()),
        ([1.0, 10.0], [1.5, 100.5])
    );
    let expected = [0.0, 10.0 + 60.0 / 100.5f64.sqrt(), 4.0 / 1.5f64.sqrt(), 10.0];
    assert_close("evaluation", &values(&layer.forward(x)), &expected, TOLERANCE);
}

#[test]
fn batch_norm_of_sequences_is_that_of_images_one_cell_wide() {
    let dev = TestDevice::default();
    let mut sequences = dev.build_module::<BatchNorm1D<2>, TestDtype>();
    let mut images = dev.build_module::<BatchNorm2D<2>, TestDtype>();
    let x: TestTensor<Rank3<3, 2, 5>> = dev.sample_normal();
    let expected = images.forward_mut(x.clone().reshape::<Rank4<3, 2, 5, 1>>());
    assert_eq!(values(&sequences.forward_mut(x)), values(&expected));
    assert_eq!(state_dict(&sequences), state_dict(&images));
}

type Block = (Linear<3, 3>, Tanh, BatchNorm1D<3>, Dropout<25>);
type Nested = (
    Residual<Block>,
    Repeated<Block, 2>,
    GeneralizedResidual<Block, Block>,
    SplitInto<(Block, Block)>,
);

#[test]
fn a_shared_training_pass_and_a_step_leave_what_an_exclusive_one_does() {
    let trained = |is_shared: bool| {
        let dev = TestDevice::seed_from_u64(1);
        let mut model = dev.build_module::<Nested, TestDtype>();
        let (first, mut sgd) = (state_dict(&model), Sgd::new(&model, Default::default()));
        for _ in 0..3 {
            let x = SampleTensor::<TestDtype>::sample_normal::<Rank2<8, 3>>(&dev).taped();
            let (a, b) = if is_shared { model.forward_training(x) } else { model.forward_mut(x) };
            sgd.update(&mut model, &(a * b).sum::<Rank0, _>().backward()).unwrap();
        }
        let last = state_dict(&model);
        assert!(first.iter().all(|(name, values)| last[name] != *values));
        last
    };
    let (shared, exclusive) = (trained(true), trained(false));
    shared
        .iter()
        .for_each(|(name, values)| assert_close(name, values, &exclusive[name], TOLERANCE));
}

#[test]
fn running_statistics_move_only_with_a_step_and_once_for_each_batch() {
    let dev = TestDevice::default();
    let mut layer = dev.build_module::<BatchNorm1D<1>, TestDtype>();
    layer.momentum = 0.5;
    let mut sgd = Sgd::new(&layer, SgdConfig { lr: 0.0, ..Default::default() });
    let pass = |mean: TestDtype| {
        let x: TestTensor<_> = dev.tensor([[mean - 1.0], [mean + 1.0]]);
        layer.forward_training(x.taped()).sum::<Rank0, _>().backward()
    };
    let mut gradients = pass(8.0);
    gradients.accumulate(pass(2.0));
    assert_eq!(layer.running_mean.as_vec(), [0.0]);
    sgd.update(&mut layer, &gradients).unwrap();
    assert_eq!((layer.running_mean.array(), layer.running_var.array()), ([3.0], [1.75]));

    layer.set_frozen(true);
    let x: TestTensor<_> = dev.tensor([[1.0], [9.0]]);
    assert_eq!(values(&layer.forward_training(x.trace())), values(&layer.forward(x)));
}

fn cpu(threads: usize) -> Cpu {
    Cpu::seed_from_u64(7).with_threads(NonZeroUsize::new(threads).unwrap())
}

#[test]
fn batch_norm_refuses_to_train_on_a_piece_of_a_batch() {
    let dev = cpu(1);
    let layer = dev.build_module::<BatchNorm1D<3>, f32>();
    let x: Tensor<Rank2<256, 3>> = dev.sample_normal();
    let run = |cut: Cut| {
        dev.batch_gradients(cut, |rows| {
            Ok((layer.try_forward_training(x.rows(rows).taped())?.sum::<(usize,), _>(), ()))
        })
    };
    assert!(run(256.into()).unwrap_err().to_string().contains("needs the whole batch"));
    assert_eq!(run(Cut::from(256).whole_if(true)).unwrap().reports.len(), 1);
}

#[test]
fn draws_within_pieces_are_all_different_and_the_same_on_any_number_of_threads() {
    let run = |threads| {
        let (dev, other) = (cpu(threads), Cpu::seed_from_u64(8));
        let model = dev.build_module::<(Linear<4, 16>, Dropout, Linear<16, 1>), f64>();
        let mut draws = Vec::new();
        for _ in 0..20 {
            let batch = dev.batch_gradients(512, |rows| {
                let x: Tensor<_, f64> = dev.sample_normal_like(&(rows.len(), Const::<4>));
                let noise: Tensor<Rank0, f64> = other.sample_normal();
                let inner =
                    dev.map_rows(128, |_| Ok(SampleTensor::<f64>::sample_normal::<Rank0>(&dev)))?;
                let drawn = [x.as_vec()[0], noise.item(), inner[0].item(), inner[1].item()];
                let y = model.forward_training(x.taped()).dropout(&dev, 0.5);
                Ok((y.sum::<(usize,), _>(), drawn))
            });
            let batch = batch.unwrap();
            draws.push(batch.gradients.norm(&model).unwrap().read().unwrap().to_bits());
            draws.extend(batch.reports.concat().into_iter().map(f64::to_bits));
        }
        draws
    };
    let expected = run(1);
    assert_eq!(BTreeSet::from_iter(&expected).len(), 20 * (1 + 8 * 4));
    assert!(run(2) == expected && run(5) == expected);
}

#[test]
fn pieces_that_draw_nothing_or_from_their_own_device_leave_the_shared_one_alone() {
    let draw = |dev: &Cpu| SampleTensor::<f32>::sample_normal::<Rank1<2>>(dev).array();
    let dev = cpu(2);
    assert_eq!(dev.map_rows(128, |_| Ok(draw(&cpu(1)))).unwrap(), [draw(&cpu(1)); 2]);
    assert_eq!(draw(&dev), draw(&cpu(1)));
}
