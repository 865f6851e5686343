//! A policy as an ONNX model. A layer takes part by implementing
//! [`LayerConfig::export`](crate::network::LayerConfig::export).

mod ends;
mod graph;
mod proto;

pub(crate) use graph::Attribute;
pub use graph::{Graph, Value};

use crate::Policy;
use crate::error::Result;

impl Policy {
    /// The bytes of an ONNX model (opset 17, in f32) from a batch of raw observations to actions.
    /// It fails, naming the layer, if one cannot be exported.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let mut graph = Graph::new(self.network())?;
        let observed = ends::observe(&mut graph, &self.encoder);
        let outputs = self.network().export(&mut graph, &observed.features)?;
        ends::act(&mut graph, &outputs, observed.mask.as_ref(), self.greedy, self.action_layout());
        graph.finish().into_model_bytes()
    }
}
