//! An ONNX graph as it is being built.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use thorndike_engine::prelude::*;

use super::proto::{GraphProto, NodeProto, Port, TensorProto, Type};
use crate::error::{Error, Result};
use crate::state::join;

const HIDDEN_STATE: &str = "memory";

/// A tensor in a [`Graph`], whose first axis is the batch.
#[derive(Clone, Debug)]
pub struct Value(pub(super) String);

#[derive(Clone, Copy)]
pub(crate) enum Attribute<'a> {
    Int(i64),
    Ints(&'a [usize]),
}

/// Takes a layer's operators, in ONNX's opset 17.
///
/// An image is `[batch, channels, height, width]` here, and a sequence `[batch, channels, length]`,
/// until a layer asks for [`Self::flatten`].
pub struct Graph {
    proto: GraphProto,
    /// Those that no layer has used yet.
    parameters: BTreeMap<String, TensorProto>,
    /// The dotted path of the layer that is being exported.
    layer: String,
    /// The flat features beside a grid, which have not joined yet.
    waiting: Vec<Value>,
    is_flat: bool,
    /// Whether a later layer needs the grid.
    keeps_grid: bool,
    /// What is handed to the next step, in the order of the columns that were read.
    next_hidden_state: Vec<Value>,
    hidden_state_len: usize,
}

impl Graph {
    /// Applies an operator, such as `"Relu"`.
    pub fn op(&mut self, operator: &str, inputs: &[&Value]) -> Value {
        self.op_with(operator, inputs, &[])
    }

    /// Applies an operator that has integer attributes, such as `("axis", 1)`.
    pub fn op_with(
        &mut self,
        operator: &str,
        inputs: &[&Value],
        attributes: &[(&str, i64)],
    ) -> Value {
        let attributes = attributes.iter().map(|&(name, value)| (name, Attribute::Int(value)));
        self.node(operator, inputs, &attributes.collect::<Vec<_>>())
    }

    /// A number, which operators broadcast.
    pub fn scalar(&mut self, value: f64) -> Value {
        self.constant(TensorProto::floats(Vec::new(), [value as f32]))
    }

    /// One of this layer's parameters, such as `"weight"`, in PyTorch's layout.
    pub fn parameter(&mut self, name: &str) -> Result<Value> {
        let name = join(&self.layer, name);
        if let Some(constant) = self.parameters.remove(&name) {
            self.proto.initializer.push(TensorProto { name: name.clone(), ..constant });
        } else if !self.proto.initializer.iter().any(|known| known.name == name) {
            return Err(Error::Other(format!("the network has no parameter `{name}`")));
        }
        Ok(Value(name))
    }

    /// `[batch, features]`, as [`Site::flatten`](crate::network::Site::flatten) makes the input.
    pub fn flatten(&mut self, x: &Value) -> Value {
        if std::mem::replace(&mut self.is_flat, true) {
            return x.clone();
        }
        let parts: Vec<_> = [self.op("Flatten", &[x])]
            .into_iter()
            .chain(std::mem::take(&mut self.waiting))
            .collect();
        self.concat(&parts)
    }

    pub(crate) fn new() -> Self {
        Self {
            proto: GraphProto::default(),
            parameters: BTreeMap::new(),
            layer: String::new(),
            waiting: Vec::new(),
            is_flat: true,
            keeps_grid: false,
            next_hidden_state: Vec::new(),
            hidden_state_len: 0,
        }
    }

    /// Makes a model's parameters known, as parts of the present layer.
    pub(crate) fn add_parameters(&mut self, model: &dyn TensorCollection) -> Result<()> {
        for named in model.named_parameters() {
            let values = named.parameter.values()?.into_iter().map(|value| value as f32);
            let constant = TensorProto::floats(named.parameter.dims(), values);
            self.parameters.insert(join(&self.layer, &named.name), constant);
        }
        Ok(())
    }

    /// Runs `export` for the part `name` of the present layer.
    pub(crate) fn within<R>(
        &mut self,
        name: impl Display,
        export: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let inner = join(&self.layer, &name.to_string());
        let outer = std::mem::replace(&mut self.layer, inner);
        let result = export(self);
        self.layer = outer;
        result
    }

    pub(crate) fn node(
        &mut self,
        operator: &str,
        inputs: &[&Value],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Value {
        let output = format!("{operator}_{}", self.proto.node.len());
        self.proto.node.push(NodeProto::new(operator, inputs, &output, attributes));
        Value(output)
    }

    /// `x · weightᵀ + bias`, of the parameters with these names.
    pub(crate) fn affine(&mut self, x: &Value, [weight, bias]: [&str; 2]) -> Result<Value> {
        let (weight, bias) = (self.parameter(weight)?, self.parameter(bias)?);
        Ok(self.op_with("Gemm", &[x, &weight, &bias], &[("transB", 1)]))
    }

    pub(crate) fn columns(&mut self, x: &Value, range: Range<usize>) -> Value {
        let [start, end, axis] = [range.start, range.end, 1].map(|n| self.integers([n as i64]));
        self.op("Slice", &[x, &start, &end, &axis])
    }

    /// Along axis 1. There is at least one part.
    pub(crate) fn concat(&mut self, parts: &[Value]) -> Value {
        match parts {
            [only] => only.clone(),
            _ => self.op_with("Concat", &parts.iter().collect::<Vec<_>>(), &[("axis", 1)]),
        }
    }

    /// Gives each item of the batch this shape.
    pub(crate) fn reshape(&mut self, x: &Value, item: &[usize]) -> Value {
        // A zero keeps the size of the batch.
        let shape = self.integers([0].into_iter().chain(item.iter().map(|&dim| dim as i64)));
        self.op("Reshape", &[x, &shape])
    }

    pub(crate) fn reshape_like(&mut self, x: &Value, like: &Value) -> Value {
        let shape = self.op("Shape", &[like]);
        self.op("Reshape", &[x, &shape])
    }

    /// The next `width` columns of the hidden state. [`Self::write_hidden_state`] must follow, with
    /// their values for the next step.
    pub(crate) fn read_hidden_state(&mut self, width: usize) -> Value {
        self.hidden_state_len += width;
        self.columns(
            &Value(HIDDEN_STATE.into()),
            self.hidden_state_len - width..self.hidden_state_len,
        )
    }

    pub(crate) fn write_hidden_state(&mut self, state: Value) {
        self.next_hidden_state.push(state);
    }

    pub(crate) fn integers(&mut self, values: impl IntoIterator<Item = i64>) -> Value {
        self.constant(TensorProto::integers(values))
    }

    pub(crate) fn floats(&mut self, values: impl ExactSizeIterator<Item = f32>) -> Value {
        self.constant(TensorProto::floats(vec![values.len()], values))
    }

    pub(crate) fn cast(&mut self, x: &Value, to: Type) -> Value {
        if to != Type::INT64 {
            return self.op_with("Cast", &[x], &[("to", to.0.into())]);
        }
        // In tract, a `Cast` to int64 gives a symbolic size, which cannot be an output.
        let like = self.integers([0]);
        self.op("CastLike", &[x, &like])
    }

    pub(crate) fn input(&mut self, port: &Port) -> Value {
        self.proto.input.push(port.into());
        Value(port.name.clone())
    }

    pub(crate) fn output(&mut self, port: &Port, x: &Value) {
        self.proto.node.push(NodeProto::new("Identity", &[x], &port.name, &[]));
        self.proto.output.push(port.into());
    }

    /// The next layer sees a grid, which `waiting` joins when a layer flattens it. If a later layer
    /// needs the grid, it is `kept`.
    pub(crate) fn begin_grid(&mut self, waiting: Vec<Value>, kept: bool) {
        (self.is_flat, self.waiting, self.keeps_grid) = (false, waiting, kept);
    }

    /// Gives a layer's output `y` the shape of its input `x`, if it flattened a grid that is kept.
    pub(crate) fn unflatten(&mut self, y: Value, x: &Value) -> Value {
        if !(self.keeps_grid && std::mem::take(&mut self.is_flat)) {
            return y;
        }
        self.reshape_like(&y, x)
    }

    /// The bytes of the model's file.
    pub(crate) fn finish(mut self) -> Result<Vec<u8>> {
        if self.hidden_state_len > 0 {
            let port = |name: &str| Port {
                name: name.into(),
                kind: Type::FLOAT,
                item: vec![self.hidden_state_len],
            };
            let (before, after) = (port(HIDDEN_STATE), port("next_memory"));
            self.input(&before);
            let parts = std::mem::take(&mut self.next_hidden_state);
            let state = self.concat(&parts);
            self.output(&after, &state);
        }
        self.proto.into_model_bytes()
    }

    fn constant(&mut self, constant: TensorProto) -> Value {
        let name = format!("constant_{}", self.proto.initializer.len());
        self.proto.initializer.push(TensorProto { name: name.clone(), ..constant });
        Value(name)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("layer", &self.layer).finish_non_exhaustive()
    }
}
