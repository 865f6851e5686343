//! A head that splits action values into a state's value and advantages (Wang et al., 2016).

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::Rng;

use super::Layer;
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Attribute, Graph, Value};

/// Each output of `value` is shared by one run of the outputs of `advantage`.
#[derive(Clone)]
pub(super) struct Dueling {
    value: Box<dyn Layer>,
    advantage: Box<dyn Layer>,
}

impl Dueling {
    pub fn new(value: Box<dyn Layer>, advantage: Box<dyn Layer>) -> Self {
        Self { value, advantage }
    }
}

impl Layer for Dueling {
    fn set_noise(&mut self, mut rng: Option<&mut Rng>) -> Result<()> {
        self.value.set_noise(rng.as_deref_mut())?;
        self.advantage.set_noise(rng)
    }
}

impl<T: Tape> Module<Matrix<T>> for Dueling
where
    dyn Layer: Module<Matrix<T>, Output = Matrix<T>, Error = EngineError>,
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        combine(self.value.try_forward(x.clone())?, self.advantage.try_forward(x)?)
    }
}

fn combine<T: Tape>(values: Matrix<T>, advantages: Matrix<T>) -> Result<Matrix<T>, EngineError> {
    let ((rows, runs), flat) = (values.shape(), advantages.shape());
    let advantages = advantages.try_reshape_like(&(rows, runs, flat.1 / runs.max(1)))?;
    let baseline = values.try_sub(advantages.clone().try_mean::<_, Axis<2>>()?)?;
    baseline
        .try_broadcast_like::<_, Axis<2>>(&advantages)?
        .try_add(advantages)?
        .try_reshape_like(&flat)
}

pub(super) fn export(
    graph: &mut Graph,
    x: &Value,
    outputs: usize,
    actions: usize,
) -> Result<Value> {
    let runs = outputs / actions.max(1);
    let values = graph.affine(x, ["value.weight", "value.bias"])?;
    let advantages = graph.affine(x, ["advantage.weight", "advantage.bias"])?;
    let (values, advantages) =
        (graph.reshape(&values, &[runs, 1]), graph.reshape(&advantages, &[runs, actions]));
    let means = graph.node("ReduceMean", &[&advantages], &[("axes", Attribute::Ints(&[2]))]);
    let baseline = graph.op("Sub", &[&values, &means]);
    let combined = graph.op("Add", &[&baseline, &advantages]);
    Ok(graph.reshape(&combined, &[outputs]))
}

impl TensorCollection for Dueling {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("value", &*self.value).field("advantage", &*self.advantage);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("value", &mut *self.value).field("advantage", &mut *self.advantage);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_run_of_actions_averages_to_its_value() {
        let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
        let values: Matrix = device.tensor_from_slice(&[10.0, 20.0], (1, 2));
        let advantages = device.tensor_from_slice(&[1.0, 2.0, 6.0, 0.0, 0.0, 3.0], (1, 6));
        assert_eq!(
            combine(values, advantages).unwrap().as_vec(),
            [8.0, 9.0, 13.0, 19.0, 19.0, 22.0]
        );
    }
}
