//! A builder of ONNX graphs. A layer takes part in a policy's model by implementing
//! [`LayerConfig::export`](crate::network::LayerConfig::export).

mod graph;
mod proto;

pub(crate) use graph::Attribute;
pub use graph::{Graph, Value};
pub(crate) use proto::{Port, Type};
