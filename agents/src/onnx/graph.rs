//! An ONNX graph as it is being built.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use thorndike_engine::prelude::*;

use super::wire::{Constant, Model, Node, Port, Type};
use crate::error::{Error, Result};
use crate::network::Network;
use crate::state::join;

const MEMORY: &str = "memory";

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
/// An image is `[batch, channels, height, width]` here, until a layer asks for [`Self::flatten`].
pub struct Graph {
    model: Model,
    /// Those that no layer has used yet.
    parameters: BTreeMap<String, Constant>,
    /// The dotted path of the layer that is being exported.
    layer: String,
    /// The features beside an image, which have not joined yet.
    pub(super) waiting: Option<Value>,
    is_flat: bool,
    /// What is handed to the next step, in the order of the columns that were recalled.
    next_memory: Vec<Value>,
    memory_len: usize,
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
        self.constant(Constant::floats(Vec::new(), [value as f32]))
    }

    /// One of this layer's parameters, such as `"weight"`, in PyTorch's layout.
    pub fn parameter(&mut self, name: &str) -> Result<Value> {
        let name = join(&self.layer, name);
        if let Some(constant) = self.parameters.remove(&name) {
            self.model.constants.push((name.clone(), constant));
        } else if !self.model.constants.iter().any(|(known, _)| *known == name) {
            return Err(Error::Other(format!("the network has no parameter `{name}`")));
        }
        Ok(Value(name))
    }

    /// `[batch, features]`, as [`Site::flatten`](crate::network::Site::flatten) makes the input.
    pub fn flatten(&mut self, x: &Value) -> Value {
        if std::mem::replace(&mut self.is_flat, true) {
            return x.clone();
        }
        let parts: Vec<_> =
            [self.op("Flatten", &[x])].into_iter().chain(self.waiting.take()).collect();
        self.concat(&parts)
    }

    pub(super) fn new(network: &Network) -> Result<Self> {
        let parameters = network.named_parameters().into_iter().map(|named| {
            let values = named.parameter.values()?.into_iter().map(|value| value as f32);
            Ok((named.name, Constant::floats(named.parameter.dims(), values)))
        });
        Ok(Self {
            model: Model::default(),
            parameters: parameters.collect::<Result<_>>()?,
            layer: String::new(),
            waiting: None,
            is_flat: true,
            next_memory: Vec::new(),
            memory_len: 0,
        })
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
        let output = format!("{operator}_{}", self.model.nodes.len());
        self.model.nodes.push(Node::new(operator, inputs, &output, attributes));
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

    /// The next `width` columns of the memory. [`Self::remember`] must follow, with their successor.
    pub(crate) fn recall(&mut self, width: usize) -> Value {
        self.memory_len += width;
        self.columns(&Value(MEMORY.into()), self.memory_len - width..self.memory_len)
    }

    pub(crate) fn remember(&mut self, state: Value) {
        self.next_memory.push(state);
    }

    pub(super) fn integers(&mut self, values: impl IntoIterator<Item = i64>) -> Value {
        self.constant(Constant::integers(values))
    }

    pub(super) fn floats(&mut self, values: impl ExactSizeIterator<Item = f32>) -> Value {
        self.constant(Constant::floats(vec![values.len()], values))
    }

    pub(super) fn cast(&mut self, x: &Value, to: Type) -> Value {
        self.op_with("Cast", &[x], &[("to", to.0.into())])
    }

    pub(super) fn input(&mut self, port: Port) -> Value {
        let value = Value(port.name.clone());
        self.model.inputs.push(port);
        value
    }

    pub(super) fn output(&mut self, port: Port, x: &Value) {
        self.model.nodes.push(Node::new("Identity", &[x], &port.name, &[]));
        self.model.outputs.push(port);
    }

    /// The layers are to see an image first, and `rest` once they flatten it.
    pub(super) fn begin_with_image(&mut self, rest: Option<Value>) {
        (self.is_flat, self.waiting) = (false, rest);
    }

    pub(super) fn finish(mut self) -> Model {
        if self.memory_len > 0 {
            let port = |name: &str| Port {
                name: name.into(),
                kind: Type::FLOAT,
                item: vec![self.memory_len],
            };
            let (before, after) = (port(MEMORY), port("next_memory"));
            self.input(before);
            let parts = std::mem::take(&mut self.next_memory);
            let memory = self.concat(&parts);
            self.output(after, &memory);
        }
        self.model
    }

    fn constant(&mut self, constant: Constant) -> Value {
        let name = format!("constant_{}", self.model.constants.len());
        self.model.constants.push((name.clone(), constant));
        Value(name)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("layer", &self.layer).finish_non_exhaustive()
    }
}
