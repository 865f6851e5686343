//! The few messages of `onnx.proto` that a model needs, with that file's field numbers.

use protobuf::{CodedOutputStream, ProtobufResult};

use super::{Attribute, Value};
use crate::error::{Error, Result};

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;
/// Protocol buffers hold no more.
const MOST_BYTES: usize = i32::MAX as usize;

/// `TensorProto.DataType`.
#[derive(Clone, Copy)]
pub(super) struct Type(pub i32);

impl Type {
    pub const FLOAT: Self = Self(1);
    pub const UINT8: Self = Self(2);
    pub const INT64: Self = Self(7);
    pub const BOOL: Self = Self(9);

    /// By NumPy's name for it.
    pub fn named(name: &str) -> Option<Self> {
        let names =
            "float32 uint8 int8 uint16 int16 int32 int64 str bool float16 float64 uint32 uint64";
        names.split(' ').zip(1..).find(|known| known.0 == name).map(|(_, number)| Self(number))
    }
}

#[derive(Default)]
pub(super) struct Model {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub constants: Vec<(String, Constant)>,
    pub nodes: Vec<Node>,
}

/// An input or an output: a batch of items of this shape.
pub(super) struct Port {
    pub name: String,
    pub kind: Type,
    pub item: Vec<usize>,
}

pub(super) struct Constant {
    kind: Type,
    dims: Vec<usize>,
    bytes: Vec<u8>,
}

/// An encoded `NodeProto`.
pub(super) struct Node(Vec<u8>);

impl Constant {
    pub fn floats(dims: Vec<usize>, values: impl IntoIterator<Item = f32>) -> Self {
        Self {
            kind: Type::FLOAT,
            dims,
            bytes: values.into_iter().flat_map(f32::to_le_bytes).collect(),
        }
    }

    pub fn integers(values: impl IntoIterator<Item = i64>) -> Self {
        let bytes: Vec<_> = values.into_iter().flat_map(i64::to_le_bytes).collect();
        Self { kind: Type::INT64, dims: vec![bytes.len() / 8], bytes }
    }

    fn encode(&self, name: &str) -> Vec<u8> {
        message(|out| {
            self.dims.iter().try_for_each(|&dim| out.write_int64(1, dim as i64))?;
            out.write_int32(2, self.kind.0)?;
            out.write_string(8, name)?;
            out.write_bytes(9, &self.bytes)
        })
    }
}

impl Node {
    pub fn new(
        operator: &str,
        inputs: &[&Value],
        output: &str,
        attributes: &[(&str, Attribute<'_>)],
    ) -> Self {
        let attribute = |&(name, value): &(&str, Attribute<'_>)| {
            message(|out| {
                out.write_string(1, name)?;
                let kind = match value {
                    Attribute::Int(number) => out.write_int64(3, number).map(|()| 2),
                    Attribute::Ints(list) => {
                        list.iter().try_for_each(|&n| out.write_int64(8, n as i64)).map(|()| 7)
                    }
                };
                out.write_int32(20, kind?)
            })
        };
        Self(message(|out| {
            inputs.iter().try_for_each(|input| out.write_string(1, &input.0))?;
            out.write_string(2, output)?;
            out.write_string(4, operator)?;
            attributes.iter().try_for_each(|named| out.write_bytes(5, &attribute(named)))
        }))
    }
}

impl Port {
    /// A `ValueInfoProto`, which nests the type, the tensor's type, its shape and each dim.
    fn encode(&self) -> Vec<u8> {
        let shape = message(|out| {
            out.write_bytes(1, &message(|dim| dim.write_string(2, "batch")))?;
            let mut dims =
                self.item.iter().map(|&size| message(|dim| dim.write_int64(1, size as i64)));
            dims.try_for_each(|dim| out.write_bytes(1, &dim))
        });
        let tensor = message(|out| {
            out.write_int32(1, self.kind.0)?;
            out.write_bytes(2, &shape)
        });
        message(|out| {
            out.write_string(1, &self.name)?;
            out.write_bytes(2, &message(|kind| kind.write_bytes(1, &tensor)))
        })
    }
}

/// A `ModelProto`.
pub(super) fn encode(model: &Model) -> Result<Vec<u8>> {
    if model.constants.iter().map(|(_, constant)| constant.bytes.len()).sum::<usize>() > MOST_BYTES
    {
        return Err(Error::Other("its weights are over ONNX's limit of 2 GiB".into()));
    }
    let graph = message(|out| {
        model.nodes.iter().try_for_each(|node| out.write_bytes(1, &node.0))?;
        out.write_string(2, "policy")?;
        model
            .constants
            .iter()
            .try_for_each(|(name, values)| out.write_bytes(5, &values.encode(name)))?;
        model.inputs.iter().try_for_each(|port| out.write_bytes(11, &port.encode()))?;
        model.outputs.iter().try_for_each(|port| out.write_bytes(12, &port.encode()))
    });
    Ok(message(|out| {
        out.write_int64(1, IR_VERSION)?;
        out.write_string(2, "thorndike")?;
        out.write_string(3, env!("CARGO_PKG_VERSION"))?;
        out.write_bytes(7, &graph)?;
        out.write_bytes(8, &message(|opset| opset.write_int64(2, OPSET)))
    }))
}

fn message(write: impl FnOnce(&mut CodedOutputStream<'_>) -> ProtobufResult<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = CodedOutputStream::vec(&mut bytes);
    write(&mut out).and_then(|()| out.flush()).expect("a Vec takes any bytes");
    drop(out);
    bytes
}
