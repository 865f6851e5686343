//! Layers as a kind of name in a [`Registry`].

use std::sync::Arc;

use super::{
    AvgPool, BatchNorm, Conv, Conv1d, Dropout, Flatten, Gelu, Gru, LayerConfig, LayerNorm, Linear,
    Lstm, MaxPool, Relu, Residual, Sigmoid, Tanh,
};
use crate::registry::{Kind, Registry, Settings};

impl Registry {
    /// The built-in layers alone, which is all that reading a policy needs.
    pub fn standard_layers() -> Self {
        Self::empty()
            .layer::<Linear>()
            .layer::<Relu>()
            .layer::<Tanh>()
            .layer::<Sigmoid>()
            .layer::<Gelu>()
            .layer::<LayerNorm>()
            .layer::<BatchNorm>()
            .layer::<Dropout>()
            .layer::<Residual>()
            .layer::<Conv>()
            .layer::<Conv1d>()
            .layer::<MaxPool>()
            .layer::<AvgPool>()
            .layer::<Flatten>()
            .layer::<Gru>()
            .layer::<Lstm>()
    }

    /// Adds a layer.
    pub fn layer<C: LayerConfig + Settings>(self) -> Self {
        self.with::<dyn LayerConfig, C>()
    }
}

impl<C: LayerConfig> Kind<C> for dyn LayerConfig {
    fn erase(config: Arc<C>) -> Arc<Self> {
        config
    }
}
