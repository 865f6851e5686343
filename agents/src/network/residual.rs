//! A skip connection around some layers.

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Rng, SettingError};

use super::layer::{Mode, export_all};
use super::{Layer, LayerConfig, LayerSpec, Runs, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// Adds the output of these layers to their input, whose shape they must keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Residual(pub Vec<LayerSpec>);

impl LayerConfig for Residual {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let (input, mut layers) = (site.shape().to_vec(), Vec::new());
        for (index, layer) in self.0.iter().enumerate() {
            layers.push(layer.build(site).map_err(|error| error.within(index))?);
            if site.take_recurrence().is_some() {
                return Err(
                    SettingError::new(index, "a `Residual` cannot hold a recurrent layer").into()
                );
            }
        }
        if site.shape() != input {
            let problem = format!(
                "the layers of a `Residual` must keep the shape {input:?}, but give {:?}",
                site.shape()
            );
            if input.len() > 1 {
                site.ask_for_grids(input.len() - 1);
            }
            return Err(SettingError::new("", problem).into());
        }
        site.set_shape(&input);
        Ok(Box::new(Skipped(layers)))
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let change = export_all(&self.0, 0..self.0.len(), graph, x)?;
        Ok(Some(graph.op("Add", &[x, &change])))
    }
}

#[derive(Clone)]
struct Skipped(Vec<Box<dyn Layer>>);

impl Layer for Skipped {
    fn set_noise(&mut self, mut rng: Option<&mut Rng>) -> Result<()> {
        self.0.iter_mut().try_for_each(|layer| layer.set_noise(rng.as_deref_mut()))
    }
}

impl<T: Runs> Module<Matrix<T>> for Skipped {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        T::run(&self.0, x.clone(), Mode::Evaluation)?.try_add(x)
    }

    fn try_forward_training(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        T::run(&self.0, x.clone(), Mode::Training)?.try_add(x)
    }
}

impl TensorCollection for Skipped {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.0.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.0.visit_mut(visitor);
    }
}
