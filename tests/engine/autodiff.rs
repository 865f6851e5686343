//! The graph: sharing, depth, constants and batches cut into pieces.

use std::num::NonZeroUsize;

use thorndike_engine::{Error, prelude::*};

use crate::device::{TestDevice, TestDtype};
use crate::fixture::assert_close;

#[test]
fn operand_order_never_loses_a_gradient() {
    let dev = TestDevice::default();
    let w = dev.tensor(0.7 as TestDtype);
    let h = w.trace() * dev.tensor(1.0);
    assert_eq!((h.clone() * 2.0 + h.clone() * 3.0).backward().get(&w).array(), 5.0);
    assert_eq!((h.clone() * 3.0 + h.clone() * 2.0).backward().get(&w).array(), 5.0);
    assert_eq!((dev.tensor(4.0) * h).backward().get(&w).array(), 4.0);
}

#[test]
fn a_value_used_at_many_depths_is_visited_once_with_its_whole_gradient() {
    let x = Cpu::default().tensor(1.0f64);
    // Visiting each path separately would take 2^200 steps.
    let y = (0..200).fold(x.trace(), |y, _| y.clone() * 0.25 + (y * 0.25) * 3.0);
    assert_eq!(y.backward().get(&x).array(), 1.0);
}

#[test]
fn long_and_wide_graphs_run_and_drop_without_recursion() {
    let x = Cpu::default().tensor(1.0f64);
    let total = (0..200_000).fold(x.trace(), |total, _| total + x.trace() * 2.0);
    assert_eq!(total.backward().get(&x).array(), 400_001.0);
}

#[test]
fn constants_get_no_gradient() {
    let dev = TestDevice::default();
    let (x, constant) = (dev.tensor(3.0 as TestDtype), dev.tensor(2.0 as TestDtype));
    let gradients = (x.trace() * x.trace().square().detach() * constant.clone().taped()).backward();
    assert_eq!(gradients.get(&x).array(), 18.0);
    assert_eq!(gradients.try_get(&constant).unwrap_err(), Error::NoGradient);
}

#[test]
fn a_graph_keeps_the_values_that_it_was_built_from() {
    let mut x = TestDevice::default().tensor(3.0 as TestDtype);
    let y = x.trace().square();
    x.copy_from(&[100.0]);
    assert_eq!(y.backward().get(&x).array(), 6.0);
}

#[test]
fn a_shared_trunk_gets_its_finite_difference_gradient_from_each_head_alone() {
    let dev = Cpu::default();
    let trunk = dev.build_module::<(Linear<2, 3>, Tanh), f64>();
    let heads = [(); 3].map(|()| dev.build_module::<Linear<3, 1>, f64>());
    let x: Tensor<Rank2<4, 2>, f64> = dev.sample_normal();
    let features = trunk.forward(x.clone().taped());
    for head in &heads {
        let gradients = head.forward(features.clone()).sum::<Rank0, _>().backward();
        let loss_at = |index: usize, offset: f64| {
            let mut moved = trunk.clone();
            let mut weight = moved.0.weight.value().as_vec();
            weight[index] += offset;
            moved.0.weight.set(&dev.tensor_from_slice(&weight, Rank2::default()));
            head.forward(moved.forward(x.clone())).sum::<Rank0, _>().array()
        };
        let slopes: Vec<_> =
            (0..6).map(|i| (loss_at(i, 1e-6) - loss_at(i, -1e-6)) / 2e-6).collect();
        assert_close("trunk", &gradients.get(&trunk.0.weight).as_vec(), &slopes, 1e-8);
    }
}

type Mlp = (Linear<5, 40>, ReLU, Linear<40, 1>);

#[test]
fn accumulated_parts_match_one_large_batch() {
    let dev = Cpu::default();
    let model = dev.build_module::<Mlp, f64>();
    let x: Tensor<Rank2<2000, 5>, f64> = dev.sample_normal();
    let whole = model.forward(x.clone().taped()).square().mean::<Rank0, _>().backward();
    let mut total = Gradients::default();
    for part in 0..1000 {
        let loss =
            model.forward(x.rows(2 * part..2 * part + 2).taped()).square().mean::<Rank0, _>();
        total.accumulate((loss / 1000.0).backward());
    }
    let [total, whole] = [total, whole].map(|gradients| gradients.get(&model.0.weight).as_vec());
    assert_close("weight", &total, &whole, 1e-12);
}

#[test]
fn pieces_match_the_whole_batch_and_have_the_same_bits_on_any_number_of_threads() {
    let dev = Cpu::default();
    let model = dev.build_module::<Mlp, f64>();
    for rows in [1, 64, 65, 200, 3001] {
        let x: Tensor<_, f64> = dev.sample_normal_like(&(rows, Const::<5>));
        let losses = |range| model.forward(x.rows(range).taped()).square().sum::<(usize,), _>();
        let in_pieces = |threads| {
            let dev = Cpu::default().with_threads(NonZeroUsize::new(threads).unwrap());
            let batch =
                dev.batch_gradients(rows, |range| Ok((losses(range.clone()), range))).unwrap();
            assert!(batch.reports.into_iter().flatten().eq(0..rows));
            (batch.loss.array(), batch.gradients.get(&model.0.weight).as_vec())
        };
        let (loss, gradient) = in_pieces(1);
        for threads in [2, 3, 7] {
            assert_eq!(in_pieces(threads), (loss, gradient.clone()));
        }
        let whole = losses(0..rows).mean::<Rank0, _>();
        assert_close("loss", &[loss], &[whole.array()], 1e-12);
        assert_close("weight", &gradient, &whole.backward().get(&model.0.weight).as_vec(), 1e-12);
    }
}

#[test]
fn small_models_get_fewer_pieces() {
    let pieces = |cut: Cut| Cpu::default().map_rows(cut, |_| Ok(())).unwrap().len();
    assert_eq!(
        [0, 64, 65, 256, 2048, 4096, 1 << 20].map(|rows| pieces(rows.into())),
        [0, 1, 2, 4, 8, 16, 64]
    );
    assert_eq!([64, 256, 2048].map(|rows| pieces(Cut::new(rows, 9000))), [1, 2, 8]);
}

#[test]
fn a_piece_must_give_one_loss_for_each_of_its_rows() {
    let dev = Cpu::default();
    let whole: Tensor<(usize,)> = dev.zeros_like(&(128,));
    let error = dev.batch_gradients(128, |_| Ok((whole.trace(), ()))).unwrap_err();
    assert_eq!(error.to_string(), "batch_gradients: shapes [128] and [64] do not match");
}
