//! What PyTorch computed, as recorded by tests/fixtures/record_pytorch.py.

use std::collections::BTreeMap;

use serde::Deserialize;
use thorndike_engine::prelude::*;

use crate::device::any_device;

#[derive(Deserialize)]
pub struct PyTorch {
    pub smooth: Ops,
    pub kinks: Ops,
    pub training: Training,
    pub layers: BTreeMap<String, Layer>,
    /// The output of the model in transformer.safetensors.
    pub transformer: Vec<f64>,
}

/// `values` and `gradients` hold the parameters, and the `input`. In place of a gradient, a
/// statistic has its value after the forward pass.
#[derive(Deserialize)]
pub struct Layer {
    pub values: StateDict,
    pub output: Vec<f64>,
    pub gradients: StateDict,
}

#[derive(Deserialize)]
pub struct Ops {
    pub inputs: [Vec<f64>; 2],
    pub cases: BTreeMap<String, Evaluation>,
}

#[derive(Deserialize)]
pub struct Evaluation {
    pub output: Vec<f64>,
    pub gradients: [Option<Vec<f64>>; 2],
}

pub type StateDict = BTreeMap<String, Vec<f64>>;

#[derive(Deserialize)]
pub struct Training {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub initial: StateDict,
    pub trained: BTreeMap<String, StateDict>,
}

pub fn pytorch() -> PyTorch {
    serde_json::from_str(include_str!("../fixtures/pytorch.json")).unwrap()
}

/// A device of each precision, with the error allowed against PyTorch's f64 results.
pub fn devices() -> [(AnyDevice, f64); 2] {
    [(Precision::F32, 3e-6), (Precision::F64, 1e-12)]
        .map(|(precision, tolerance)| (any_device(0, precision), tolerance))
}

#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "{what}[{index}]: {actual}, expected {expected}");
    }
}

pub fn state_dict(model: &dyn TensorCollection) -> StateDict {
    let parameters = model.named_parameters().into_iter();
    parameters.map(|named| (named.name, named.parameter.values().unwrap())).collect()
}
