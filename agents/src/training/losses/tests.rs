//! Each loss and its gradient, on rows that can be checked by hand.

use thorndike_engine::prelude::*;

use super::*;
use crate::{Matrix, Observations, ScalarTensor, Vector};

fn device() -> AnyDevice {
    AnyDevice::cpu(Cpu::default(), Precision::F64)
}

fn vector(values: &[f64]) -> Vector {
    device().tensor_from_slice(values, (values.len(),))
}

fn row(values: &[f64]) -> Matrix {
    vector(values).reshape_like(&(1, values.len()))
}

fn number(value: f64) -> ScalarTensor {
    vector(&[value]).reshape_like(&())
}

#[track_caller]
fn assert_near(found: Vec<f64>, expected: &[f64]) {
    let is_near = |(found, expected): (&f64, &f64)| (found - expected).abs() < 1e-12;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?}");
}

#[track_caller]
fn assert_loss<S: Shape>(
    input: &Tensor<S, AnyFloat, AnyDevice>,
    losses: Vector<OwnedTape>,
    [values, slopes]: [&[f64]; 2],
) {
    assert_near(losses.as_vec(), values);
    assert_near(losses.sum::<Rank0, _>().backward().get(input).as_vec(), slopes);
}

#[test]
fn one_network_may_choose_the_action_that_another_values() {
    let (online, target) = (row(&[1.0, 2.0]), row(&[5.0, 3.0]));
    let value = |q: &Matrix, penalties| {
        let best = greedy_actions(q.clone(), 1, &Observations { features: row(&[]), penalties });
        select_atoms(target.clone(), 1, best.unwrap()).unwrap().as_vec()[0]
    };
    assert_eq!([value(&online, None), value(&target, None)], [3.0, 5.0]);
    assert_eq!(value(&target, Some(row(&[-1e30, 0.0]))), 3.0);
}

#[test]
fn the_td_loss_is_squared_or_huber() {
    let (q, targets) = (vector(&[1.5, -2.0]), vector(&[1.0, 1.0]));
    let squared = td_loss(q.trace(), &targets, None).unwrap();
    assert_near(squared.errors.as_vec(), &[0.5, -3.0]);
    assert_loss(&q, squared.losses, [&[0.25, 9.0], &[1.0, -6.0]]);
    let huber = td_loss(q.trace(), &targets, Some(1.0)).unwrap();
    assert_loss(&q, huber.losses, [&[0.125, 2.5], &[0.5, -1.0]]);
}

#[test]
fn a_quantile_that_is_too_low_costs_its_level_and_one_too_high_the_rest() {
    let quantiles = row(&[0.0, 5.0]);
    let losses = quantile_huber_loss(quantiles.trace(), row(&[2.0, 2.0]), &vector(&[0.25, 0.9]));
    assert_loss(&quantiles, losses.unwrap(), [&[0.25 * 1.5 + 0.1 * 2.5], &[-0.25, 0.1]]);
}

#[test]
fn the_surrogate_stops_rewarding_a_ratio_past_its_limit_but_still_punishes_it() {
    let log_ratio = vector(&[2f64.ln(), 2f64.ln(), 0.0]);
    let limits = [0.8, 1.2].map(number);
    let found = clipped_surrogate(log_ratio.trace(), &vector(&[1.0, -1.0, 3.0]), &limits).unwrap();
    let sums = [&found.approx_kl, &found.clip_count].map(|sum| sum.read().unwrap());
    assert_near(sums.to_vec(), &[2.0 - 2.0 * 2f64.ln(), 2.0]);
    assert_loss(&log_ratio, found.objective, [&[1.2, -2.0, 3.0], &[0.0, -2.0, 3.0]]);
}

#[test]
fn a_value_that_has_moved_too_far_gets_no_gradient() {
    let values = vector(&[1.25, 3.0]);
    let clipped = clipped_values(values.trace(), &vector(&[1.0, 1.0]), 0.5).unwrap();
    let losses = value_loss(clipped, &vector(&[2.0, 2.0])).unwrap();
    assert_loss(&values, losses, [&[0.5625, 0.25], &[-1.5, 0.0]]);
}

#[test]
fn a_soft_value_takes_the_lower_critic_and_alpha_falls_while_entropy_is_high() {
    let (q1, q2) = (vector(&[1.0, 1000.0]), vector(&[1000.0, 2.0]));
    let soft = soft_values([q1.trace(), q2.trace()], &vector(&[-2.0, 4.0]).taped(), &number(0.5));
    assert_loss(&q1, soft.unwrap(), [&[2.0, 0.0], &[1.0, 0.0]]);
    let log_alpha = number(-2.0);
    let loss = alpha_loss(log_alpha.trace(), &number(0.5), -1.0).unwrap();
    assert_loss(&log_alpha, loss, [&[-3.0], &[1.5]]);
}

#[test]
fn shapes_that_do_not_agree_are_errors() {
    let (two, three) = (vector(&[0.0; 2]), vector(&[0.0; 3]));
    let choices = device().tensor_from_slice(&[0u32], (1,));
    let refused = [
        td_loss(two.clone(), &three, None).is_err(),
        value_loss(two.clone(), &three).is_err(),
        clipped_values(two.clone(), &three, 1.0).is_err(),
        clipped_surrogate(two.clone(), &three, &[0.8, 1.2].map(number)).is_err(),
        soft_values([two.clone(), two.clone()], &three, &number(1.0)).is_err(),
        quantile_huber_loss(row(&[0.0; 2]), row(&[0.0; 2]), &three).is_err(),
        quantile_huber_loss(row(&[0.0; 2]), row(&[0.0; 3]), &two).is_err(),
        select_atoms(row(&[0.0; 3]), 2, choices.clone()).is_err(),
        select_atoms(row(&[0.0; 3]), 0, choices).is_err(),
        crate::SquashedGaussian::new(&row(&[0.0; 3]), row(&[0.0; 2])).is_err(),
    ];
    assert_eq!(refused, [true; 10]);
}
