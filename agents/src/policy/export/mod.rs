//! A policy as an ONNX model.

mod actions;
mod observations;

use thorndike_envs::{Layout, Leaf, Space};

use super::outputs::StateValue;
use super::{Output, Policy};
use crate::error::Result;
use crate::experience::actions::continuous_columns;
use crate::onnx::{Graph, Port, Type, Value};
use actions::Head;
use observations::Observed;

/// What an exported model gives, if not just the greedy action.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OnnxOptions {
    outputs: Vec<Output>,
    sample: bool,
}

impl OnnxOptions {
    /// Adds these outputs, each under its [name](Output::name), in this order.
    pub fn outputs(mut self, outputs: &[Output]) -> Self {
        for output in outputs {
            if !self.outputs.contains(output) {
                self.outputs.push(*output);
            }
        }
        self
    }

    /// Draws the action from the policy's distribution. The model then has the input `noise`, to
    /// be filled with fresh uniform numbers from 0 to 1 at each step.
    pub fn sample(self, sample: bool) -> Self {
        Self { sample, ..self }
    }
}

impl Policy {
    /// The bytes of an ONNX model (opset 17, in f32) from a batch of raw observations to actions.
    /// It fails, naming the layer, if one cannot be exported.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        self.to_onnx_with(&OnnxOptions::default())
    }

    /// [`Self::to_onnx`] with options. An output that the policy does not have is refused by name.
    pub fn to_onnx_with(&self, options: &OnnxOptions) -> Result<Vec<u8>> {
        options.outputs.iter().try_for_each(|&output| self.check_output(output))?;
        if options.outputs.contains(&Output::Value) {
            self.check_value_without_critic_only("which a model does not take")?;
        }
        let spread = options.sample.then(|| self.spread()).transpose()?;

        let mut graph = Graph::new();
        let Observed { features, mask } =
            observations::observe(&mut graph, &self.encoder.for_policy());
        let outputs = self.network.export(&mut graph, &features)?;
        let head = Head::new(&mut graph, &outputs, mask, self.greedy, &self.action_layout);
        head.act(&mut graph, spread.as_ref());
        let choices = continuous_columns(&self.action_layout).start;
        for output in &options.outputs {
            let (value, item) = match output {
                Output::Probabilities => (head.probabilities(&mut graph), vec![choices]),
                Output::QValues => (head.q_values(&mut graph), vec![choices]),
                Output::Value => (self.export_value(&mut graph, &features, &outputs)?, Vec::new()),
            };
            graph.output(&Port { name: output.name().into(), kind: Type::FLOAT, item }, &value);
        }
        graph.finish()
    }

    fn export_value(&self, graph: &mut Graph, features: &Value, outputs: &Value) -> Result<Value> {
        let column = match &self.value {
            Some(StateValue::Critic { network, .. }) => {
                graph.within("critic", |graph| network.export(graph, features))?
            }
            _ => {
                let end = self.network.spec().outputs();
                graph.columns(outputs, end - 1..end)
            }
        };
        Ok(graph.reshape(&column, &[]))
    }
}

/// A lone part goes by `kind` alone, even beside a mask.
fn port(kind: &str, leaf: &Leaf, layout: &Layout) -> Port {
    let parts = layout.leaves().len() - usize::from(layout.mask_len().is_some());
    let name = if parts == 1 { kind.to_owned() } else { format!("{kind}.{}", leaf.name) };
    let (kind, item) = match &leaf.space {
        Space::Mask(len) => {
            return Port { name: "action_mask".into(), kind: Type::BOOL, item: vec![*len] };
        }
        Space::Box(bounds) => (Type::FLOAT, bounds.shape.clone()),
        Space::Image(shape) => (Type::UINT8, shape.to_vec()),
        Space::MultiDiscrete(sizes) => (Type::INT64, vec![sizes.len()]),
        _ => (Type::INT64, Vec::new()),
    };
    match &leaf.outer_form {
        Some(form) => {
            Port { name, kind: Type::named(&form.dtype).unwrap_or(kind), item: form.shape.clone() }
        }
        None => Port { name, kind, item },
    }
}

fn convert(graph: &mut Graph, x: Value, from: Type, to: Type) -> Value {
    if from == to { x } else { graph.cast(&x, to) }
}
