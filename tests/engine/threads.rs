//! Branches, replicas, runs of dense layers and row views: none of them may change a result.

use std::num::NonZeroUsize;

use thorndike_engine::{Error, prelude::*};

use crate::fixture::assert_close;

type Mlp = (Linear<5, 24>, Tanh, Linear<24, 20>, ReLU, Linear<20, 2>);
type Inputs = Tensor<(usize, Const<5>), f64>;

fn bits(model: &dyn TensorCollection) -> Vec<u64> {
    let values = model.named_parameters().into_iter().flat_map(|it| it.parameter.values().unwrap());
    values.map(f64::to_bits).collect()
}

/// Trains two networks and their targets on batches of changing size, with writes from outside in
/// between. Gives the weights, the targets, the moments and each update's loss and norm.
fn train(threads: usize, branches: usize, clip: Option<f64>) -> Vec<Vec<u64>> {
    let dev = Cpu::default().with_threads(NonZeroUsize::new(threads).unwrap());
    let mut models = dev.build_module::<(Mlp, Mlp), f64>();
    let (mut targets, mut adam) = (models.clone(), Adam::new(&models, Default::default()));
    adam.set_max_grad_norm(clip);
    adam.track_grad_norm(true);
    let mut seen = Vec::new();
    for (update, rows) in [130, 130, 40, 130, 330, 512, 512, 130, 130, 130].into_iter().enumerate()
    {
        let x: Inputs = dev.sample_normal_like(&(rows, Const));
        let losses = |branch, rows: std::ops::Range<usize>| {
            let error = |index: usize| {
                let (model, target) =
                    ([&models.0, &models.1][index], [&targets.1, &targets.0][index]);
                let aim = target.forward(x.rows(rows.clone())) + 1.0;
                (model.forward(x.rows(rows.clone()).taped()) - aim).square().sum::<(usize,), _>()
            };
            Ok::<_, Error>((if branches == 2 { error(branch) } else { error(0) + error(1) }, ()))
        };
        let batch = dev.branch_gradients(Cut::from(rows).in_branches(branches), losses).unwrap();
        adam.update(&mut models, &batch.gradients).unwrap();
        let norm = adam.grad_norm().unwrap().read().unwrap();
        assert_eq!(norm, batch.gradients.norm(&models).unwrap().read().unwrap());
        seen.extend([batch.loss.array(), norm].map(f64::to_bits));
        targets.soft_update(&models, 0.3).unwrap();
        match update {
            5 => models.0.0.bias.set(&dev.sample_normal()),
            7 => {
                let mut state = adam.state(&models).unwrap();
                state.moments[0].1.fill(0.5);
                adam.set_state(&models, &state).unwrap();
            }
            _ => {}
        }
    }
    let moments = adam.state(&models).unwrap().moments.into_iter().flat_map(|moment| moment.1);
    vec![bits(&models), bits(&targets), moments.map(f64::to_bits).collect(), seen]
}

#[test]
fn training_has_the_same_bits_on_any_number_of_threads() {
    for (branches, clip) in [(1, None), (1, Some(0.1)), (2, None), (2, Some(0.1))] {
        let expected = train(1, branches, clip);
        for threads in [2, 3, 4, 16] {
            assert!(train(threads, branches, clip) == expected, "{threads}, {branches}, {clip:?}");
        }
    }
}

#[test]
fn branches_add_up_even_where_they_share_parameters() {
    let dev = Cpu::default().with_threads(NonZeroUsize::new(4).unwrap());
    let model = dev.build_module::<Mlp, f64>();
    for rows in [50, 200] {
        let x: Inputs = dev.sample_normal_like(&(rows, Const));
        let term = |branch: usize, rows| {
            (model.forward(x.rows(rows).taped()) + branch as f64).square().sum::<(usize,), _>()
        };
        let losses = |branch, rows: std::ops::Range<_>| {
            Ok::<_, Error>((term(branch, rows.clone()), (branch, rows)))
        };
        let batch = dev.branch_gradients(Cut::from(rows).in_branches(2), losses).unwrap();
        let covered =
            batch.reports.iter().flat_map(|(branch, rows)| rows.clone().map(|row| (*branch, row)));
        assert!(covered.eq((0..2).flat_map(|branch| (0..rows).map(move |row| (branch, row)))));

        let whole = (term(0, 0..rows) + term(1, 0..rows)).mean::<Rank0, _>();
        assert_close("loss", &[batch.loss.array()], &[whole.array()], 1e-12);
        let moved = |gradients: &Gradients| {
            let step = gradients.get(&model.2.weight).as_vec();
            [step, vec![gradients.norm(&model).unwrap().read().unwrap()]].concat()
        };
        assert_close("weight", &moved(&batch.gradients), &moved(&whole.backward()), 1e-12);
    }
}

#[test]
fn a_cut_in_units_keeps_them_whole() {
    let pieces = Cpu::default().map_rows(Cut::from(192).in_units_of(48), Ok).unwrap();
    assert_eq!(pieces, [0..48, 48..96, 96..192]);
    assert_eq!(Cut::from(192).in_units_of(192).pieces(), 1);
}

#[test]
fn a_run_of_layers_has_the_gradients_of_separate_ones_frozen_or_not() {
    let dev = Cpu::default();
    let mut model = dev.build_module::<Mlp, f64>();
    let x: Inputs = dev.sample_normal_like(&(37, Const));
    // Most rows get no gradient, which a frozen run skips.
    let weights: Vec<_> = (0..74).map(|at| if at % 6 == 1 { at as f64 } else { 0.0 }).collect();
    let weights = dev.tensor_from_slice(&weights, (37, Const::<2>));
    for frozen in [false, true] {
        model.set_frozen(frozen);
        let first = model.0.forward(x.trace()).tanh();
        let apart = model.4.forward(model.2.forward(first).relu());
        let [apart, run] = [apart, model.forward(x.trace())].map(|y| {
            let gradients = (y * weights.clone()).sum::<Rank0, _>().backward();
            let of_parameters = model.named_parameters().into_iter();
            let mut all: Vec<_> =
                of_parameters.map(|it| gradients.try_get(it.parameter).ok()).collect();
            all.push(Some(gradients.get(&x).as_vec()));
            all
        });
        assert_eq!(apart, run);
        assert_eq!(run[0].is_none(), frozen);
        assert!(run[6].as_ref().unwrap().iter().any(|&slope| slope != 0.0));
    }
}

#[test]
fn rows_and_the_tensor_that_they_came_from_are_written_apart() {
    let mut whole: Tensor<_, f32> = Cpu::default().tensor_from_slice(&[1.0, 2.0, 3.0, 4.0], (4,));
    let mut part = whole.rows(1..4);
    let inner = part.rows(1..2);
    whole.copy_from(&[0.0; 4]);
    assert_eq!(part.as_vec(), [2.0, 3.0, 4.0]);
    part.copy_from(&[7.0; 3]);
    assert_eq!([whole.as_vec(), part.as_vec()], [vec![0.0; 4], vec![7.0; 3]]);
    drop((whole, part));
    assert_eq!(inner.as_vec(), [3.0]);
    assert_eq!(inner.trace().square().sum::<Rank0, _>().backward().get(&inner).as_vec(), [6.0]);
}
