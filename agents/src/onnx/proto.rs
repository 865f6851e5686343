//! The few messages of `onnx.proto` that a model needs, with that file's names and field numbers.

use prost::Message;

use super::{Attribute, Value};
use crate::error::{Error, Result};

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;
/// Protocol buffers hold no more.
const MOST_BYTES: usize = i32::MAX as usize;

/// `TensorProto.DataType`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Type(pub i32);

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

/// An input or an output: a batch of items of this shape.
pub(crate) struct Port {
    pub name: String,
    pub kind: Type,
    pub item: Vec<usize>,
}

#[derive(Message)]
struct ModelProto {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(string, tag = "3")]
    producer_version: String,
    #[prost(message, required, tag = "7")]
    graph: GraphProto,
    #[prost(message, repeated, tag = "8")]
    opset_import: Vec<OperatorSetIdProto>,
}

#[derive(Message)]
struct OperatorSetIdProto {
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub(super) struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeProto>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfoProto>,
}

impl GraphProto {
    /// The file of a model with this graph.
    pub fn into_model_bytes(self) -> Result<Vec<u8>> {
        let model = ModelProto {
            ir_version: IR_VERSION,
            producer_name: "thorndike".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Self { name: "policy".into(), ..self },
            opset_import: vec![OperatorSetIdProto { version: OPSET }],
        };
        if model.encoded_len() > MOST_BYTES {
            return Err(Error::Other("its weights are over ONNX's limit of 2 GiB".into()));
        }
        Ok(model.encode_to_vec())
    }
}

#[derive(Message)]
pub(super) struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    output: Vec<String>,
    #[prost(string, tag = "4")]
    op_type: String,
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<AttributeProto>,
}

impl NodeProto {
    pub fn new(
        operator: &str,
        inputs: &[&Value],
        output: &str,
        attributes: &[(&str, Attribute<'_>)],
    ) -> Self {
        Self {
            input: inputs.iter().map(|input| input.0.clone()).collect(),
            output: vec![output.into()],
            op_type: operator.into(),
            attribute: attributes.iter().map(AttributeProto::new).collect(),
        }
    }
}

#[derive(Message)]
struct AttributeProto {
    #[prost(string, tag = "1")]
    name: String,
    /// Optional, so that a zero is written too.
    #[prost(int64, optional, tag = "3")]
    i: Option<i64>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    ints: Vec<i64>,
    #[prost(int32, tag = "20")]
    r#type: i32,
}

impl AttributeProto {
    const INT: i32 = 2;
    const INTS: i32 = 7;

    fn new(&(name, value): &(&str, Attribute<'_>)) -> Self {
        let (r#type, i, ints) = match value {
            Attribute::Int(number) => (Self::INT, Some(number), Vec::new()),
            Attribute::Ints(list) => (Self::INTS, None, signed(list)),
        };
        Self { name: name.into(), i, ints, r#type }
    }
}

#[derive(Message)]
pub(super) struct TensorProto {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    /// Little-endian, in row-major order.
    #[prost(bytes = "vec", required, tag = "9")]
    pub raw_data: Vec<u8>,
}

impl TensorProto {
    pub fn floats(dims: Vec<usize>, values: impl IntoIterator<Item = f32>) -> Self {
        Self::unnamed(Type::FLOAT, &dims, values.into_iter().flat_map(f32::to_le_bytes).collect())
    }

    pub fn integers(values: impl IntoIterator<Item = i64>) -> Self {
        let bytes: Vec<_> = values.into_iter().flat_map(i64::to_le_bytes).collect();
        Self::unnamed(Type::INT64, &[bytes.len() / size_of::<i64>()], bytes)
    }

    fn unnamed(kind: Type, dims: &[usize], raw_data: Vec<u8>) -> Self {
        Self { dims: signed(dims), data_type: kind.0, name: String::new(), raw_data }
    }
}

#[derive(Message)]
pub(super) struct ValueInfoProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    r#type: TypeProto,
}

impl From<&Port> for ValueInfoProto {
    fn from(port: &Port) -> Self {
        let batch = Dimension { dim_value: None, dim_param: Some("batch".into()) };
        let item = signed(&port.item).into_iter();
        let item = item.map(|size| Dimension { dim_value: Some(size), dim_param: None });
        let shape = TensorShapeProto { dim: [batch].into_iter().chain(item).collect() };
        let tensor_type = TensorTypeProto { elem_type: port.kind.0, shape };
        Self { name: port.name.clone(), r#type: TypeProto { tensor_type } }
    }
}

#[derive(Message)]
struct TypeProto {
    #[prost(message, required, tag = "1")]
    tensor_type: TensorTypeProto,
}

/// `TypeProto.Tensor`.
#[derive(Message)]
struct TensorTypeProto {
    #[prost(int32, tag = "1")]
    elem_type: i32,
    #[prost(message, required, tag = "2")]
    shape: TensorShapeProto,
}

#[derive(Message)]
struct TensorShapeProto {
    #[prost(message, repeated, tag = "1")]
    dim: Vec<Dimension>,
}

/// It has one of its two fields.
#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    dim_param: Option<String>,
}

fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}
