//! Dropout (Srivastava et al., 2014).

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules;
use thorndike_envs::SettingError;

use super::{Layer, LayerConfig, Site};
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// In training mode, zeroes each number with this probability, and scales the others to keep the mean.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Dropout(pub f64);

impl Layer for modules::Dropout {}

impl LayerConfig for Dropout {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        SettingError::check_range("", self.0, 0.0..1.0)?;
        site.has_dropout |= self.0 > 0.0;
        // The mask and the output.
        site.count_activations(&[&[2], site.shape()].concat());
        Ok(Box::new(modules::Dropout::new(site.device(), self.0)?))
    }

    fn export(&self, _: &mut Graph, x: &Value) -> Result<Option<Value>> {
        Ok(Some(x.clone()))
    }
}
