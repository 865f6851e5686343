//! The first layers of a network, which each size of grid has its own copy of.

use std::fmt;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::inputs::Inputs;
use super::layer::{Mode, export};
use super::{Layer, LayerSpec, Runs, Site};
use crate::error::Result;
use crate::onnx::{Graph, Value};
use crate::{Indices, Matrix};

/// Maps a row of features to the output of each branch, followed by the features beside the grids.
#[derive(Clone)]
pub(super) struct Branches {
    inputs: Inputs,
    /// [`Inputs::order`], unless the row comes in that order.
    order: Option<Indices>,
    /// The same number of layers for each grid.
    layers: Vec<Vec<Box<dyn Layer>>>,
}

impl Branches {
    pub fn new(
        inputs: Inputs,
        layers: Vec<Vec<Box<dyn Layer>>>,
        site: &mut Site<'_>,
    ) -> Result<Self> {
        let (len, mut order) = (inputs.len(), None);
        if inputs.selection().is_some() {
            site.count_activations(&[2, len]);
        }
        if !inputs.is_in_order() {
            site.reserve_bytes(&[len, 16])?;
            if u32::try_from(len).is_err() {
                let problem = format!("its {len} features are too many to read as grids");
                return Err(SettingError::new("", problem).into());
            }
            // The row as it is reordered, and the grids that are cut from it.
            site.count_activations(&[4, len]);
            if !site.is_dry_run() {
                let columns: Vec<_> = inputs.order().into_iter().map(|at| at as u32).collect();
                order = Some(site.device().try_tensor_from_slice(&columns, (len,))?);
            }
        }
        Ok(Self { inputs, order, layers })
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    /// The number of layers in each branch.
    pub fn depth(&self) -> usize {
        self.layers.first().map_or(0, Vec::len)
    }

    pub fn layers_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Layer>> {
        self.layers.iter_mut().flatten()
    }

    #[inline]
    pub fn forward<T: Runs>(&self, mut x: Matrix<T>, mode: Mode) -> Result<Matrix<T>, EngineError> {
        if let Some((columns, row_len)) = self.inputs.selection() {
            let extra = Some(row_len..x.shape().1).filter(|extra| !extra.is_empty());
            let parts = columns.iter().cloned().chain(extra).map(|columns| x.try_columns(columns));
            x = Matrix::try_concat_all_columns(&parts.collect::<Result<Vec<_>, _>>()?)?;
        }
        if let Some(order) = &self.order {
            // Transposed, one list of indices serves all rows.
            x = x.try_transpose()?.try_gather(order.clone())?.try_transpose()?;
        }
        if self.depth() == 0 {
            return Ok(x);
        }
        let beside = self.inputs.beside_grids().start..x.shape().1;
        let beside = (!beside.is_empty()).then(|| x.try_columns(beside));
        let branches = self.layers.iter().zip(self.inputs.grid_columns());
        let outputs =
            branches.map(|(layers, columns)| T::run(layers, x.try_columns(columns)?, mode));
        let joined = outputs.chain(beside).reduce(|left, right| left?.try_concat_columns(right?));
        joined.unwrap_or(Ok(x))
    }

    /// The output of the first branch. The rest joins it at [`Graph::flatten`].
    pub fn export(
        &self,
        specs: &[LayerSpec],
        graph: &mut Graph,
        features: &Value,
    ) -> Result<Value> {
        let mut x = features.clone();
        if self.order.is_some() {
            let order = graph.integers(self.inputs.order().into_iter().map(|at| at as i64));
            x = graph.op_with("Gather", &[&x, &order], &[("axis", 1)]);
        }
        let mut outputs = Vec::new();
        let grids = self.inputs.grids().iter().zip(self.inputs.grid_columns());
        for (branch, (grid, columns)) in grids.enumerate() {
            let columns = graph.columns(&x, columns);
            let mut y = graph.reshape(&columns, &grid.shape);
            for (index, spec) in specs[..self.depth()].iter().enumerate() {
                graph.begin_grid(Vec::new(), self.inputs.needs_grids_at(index));
                let name = Name::of(index, branch, self.layers.len());
                y = graph.within(name, |graph| export(spec, graph, &y))?;
            }
            outputs.push(y);
        }
        let Some((first, others)) = outputs.split_first() else { return Ok(x) };
        let mut waiting: Vec<_> = others.iter().map(|y| graph.op("Flatten", &[y])).collect();
        let beside = self.inputs.beside_grids();
        waiting.extend((!beside.is_empty()).then(|| graph.columns(&x, beside)));
        graph.begin_grid(waiting, false);
        Ok(first.clone())
    }
}

/// A layer's position and, if it has several copies, its branch.
struct Name(usize, Option<usize>);

impl Name {
    fn of(index: usize, branch: usize, branches: usize) -> Self {
        Self(index, (branches > 1).then_some(branch))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(index, Some(branch)) => write!(f, "{index}.{branch}"),
            Self(index, None) => write!(f, "{index}"),
        }
    }
}

impl TensorCollection for Branches {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        for (branch, layers) in self.layers.iter().enumerate() {
            for (index, layer) in layers.iter().enumerate() {
                visitor.field(Name::of(index, branch, self.layers.len()), &**layer);
            }
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        let branches = self.layers.len();
        for (branch, layers) in self.layers.iter_mut().enumerate() {
            for (index, layer) in layers.iter_mut().enumerate() {
                visitor.field(Name::of(index, branch, branches), &mut **layer);
            }
        }
    }
}
