//! Multi-head attention (Vaswani et al., 2017), with PyTorch's parameter names and initialisation.

use alloc::format;

use super::initial::Initial;
use super::linear::Dense;
use super::{BuildModule, BuildOnDevice, Module, NonMutableModule, Parameter};
use crate::backend::{Binary, Kind, Unary};
use crate::error::{Error, Result};
use crate::gradients::{Merge, Tape};
use crate::raw::Raw;
use crate::shapes::{Const, Dim, Dtype, Fits, SequenceShape};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// Attention over `DIM` features, shared among `HEADS` heads.
    /// It builds a [`modules::MultiHeadAttention`](crate::nn::modules::MultiHeadAttention).
    #[derive(Clone, Copy, Debug)]
    pub struct MultiHeadAttention<const DIM: usize, const HEADS: usize>;
}

const ATTENTION: &str = "attention";

/// Scaled dot-product attention over sequences, with the batch first.
///
/// Its input is one tensor, which attends to itself, or `(queries, keys, values)`. A fourth member,
/// `[batch, keys]`, marks the keys to ignore, such as padding; a query left with no key gives NaN.
#[derive(Clone, Debug)]
pub struct Attention<Width, Heads, E = f32, D = Cpu> {
    /// `[3 * width, width]`: the projections of queries, keys and values.
    pub in_proj_weight: Parameter<(usize, Width), E, D>,
    /// `[3 * width]`.
    pub in_proj_bias: Parameter<(usize,), E, D>,
    /// Mixes the heads' results.
    pub out_proj: Dense<Width, Width, E, D>,
    /// Whether each step sees only the keys up to its own position; off by default.
    pub causal: bool,
    heads: Heads,
}

/// An [`Attention`] of fixed size.
pub type MultiHeadAttention<const DIM: usize, const HEADS: usize, E = f32, D = Cpu> =
    Attention<Const<DIM>, Const<HEADS>, E, D>;

impl<Width: Dim, Heads: Dim, E: Dtype, D: Device<E>> Attention<Width, Heads, E, D> {
    /// A layer whose `heads` each take an equal share of `width` features.
    pub fn new(device: &D, width: Width, heads: Heads) -> Result<Self> {
        let (n, source) = (width.size(), device.host());
        if n.checked_rem(heads.size()) != Some(0) || n == 0 {
            return Err(Error::argument(
                ATTENTION,
                format!("{} heads cannot share {n} features", heads.size()),
            ));
        }
        let all = n.saturating_mul(3);
        let in_proj_weight =
            Parameter::weights(device, (all, width), Initial::xavier(all, n, source))?;
        let in_proj_bias = Parameter::starting(device, (all,), Initial::Constant(0.0))?;
        let weight = Parameter::weights(device, (width, width), Initial::by_fan_in(n, source))?;
        let out_proj =
            Dense { weight, bias: Parameter::starting(device, (width,), Initial::Constant(0.0))? };
        Ok(Self { in_proj_weight, in_proj_bias, out_proj, causal: false, heads })
    }
}

impl<Width: Dim, Heads: Dim, E: Dtype, D> Attention<Width, Heads, E, D> {
    pub(super) fn apply<T: Tape>(&self, inputs: [Raw; 3], ignored: Option<Raw>) -> Result<Raw> {
        let [of_queries, of_keys, of_values] = inputs.each_ref().map(Raw::dims);
        let (steps_axis, width) = (of_queries.len() - 2, self.in_proj_weight.shape().1.size());
        if of_keys != of_values {
            return Err(Error::shapes(ATTENTION, &of_keys, &of_values));
        }
        if of_keys.len() != of_queries.len()
            || of_keys.without(steps_axis) != of_queries.without(steps_axis)
        {
            return Err(Error::shapes(ATTENTION, &of_queries, &of_keys));
        }
        let (batch, heads) = (of_queries[..steps_axis].iter().product(), self.heads.size());
        let (weight, bias) =
            (self.in_proj_weight.as_right_operand::<T>()?, self.in_proj_bias.operand::<T>());
        // To `[batch, steps, heads, features]`, and from there to the order `axes`.
        let project = |which: usize, axes: [usize; 4]| {
            let (x, part) = (inputs[which].clone(), which * width..(which + 1) * width);
            let dims = [batch, x.dims()[steps_axis], heads, width / heads];
            let (weight, bias) =
                (weight.narrow(ATTENTION, 1, part.clone())?, bias.narrow(ATTENTION, 0, part)?);
            x.dense(ATTENTION, weight.lent(), Some(bias.lent()), None)?
                .reshape(dims.into())?
                .permute(&axes)
        };
        let queries =
            project(0, [0, 2, 1, 3])?.unary(Unary::Div(libm::sqrt((width / heads) as f64)))?;
        let mut scores = queries.matmul(project(1, [0, 2, 3, 1])?)?;
        if self.causal {
            scores = hide(later_keys(&scores)?, &[0, 1], scores)?;
        }
        if let Some(ignored) = ignored {
            if ignored.dims() != of_keys.without(steps_axis + 1) {
                return Err(Error::shapes(ATTENTION, &of_keys, &ignored.dims()));
            }
            scores = hide(ignored.reshape([batch, of_keys[steps_axis]].into())?, &[1, 2], scores)?;
        }
        let mixed =
            scores.log_softmax(&[3])?.unary(Unary::Exp)?.matmul(project(2, [0, 2, 1, 3])?)?;
        self.out_proj.apply::<T>(mixed.permute(&[0, 2, 1, 3])?.reshape(of_queries)?, None)
    }
}

/// `[queries, keys]`: whether the key comes after the query.
fn later_keys(scores: &Raw) -> Result<Raw> {
    let dims = [scores.dims()[2], scores.dims()[3]];
    let positions = |axis: usize| {
        let values: alloc::vec::Vec<_> = (0..dims[axis] as u32).collect();
        Raw::uploaded(scores.place(), Kind::U32, [dims[axis]].into(), &values)?
            .broadcast(dims.into(), &[1 - axis])
    };
    positions(0)?.compare(ATTENTION, Binary::Less, &positions(1)?)
}

/// Sets scores to minus infinity where the mask, repeated along `axes`, is set.
fn hide(mask: Raw, axes: &[usize], scores: Raw) -> Result<Raw> {
    mask.broadcast(scores.dims(), axes)?.choose(scores.filled_like(f64::NEG_INFINITY)?, scores)
}

impl<S, Width: Dim, Heads: Dim, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>>
    for Attention<Width, Heads, E, D>
where
    S: SequenceShape<Last: Fits<Width>>,
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output> {
        self.apply::<T>([x.raw.clone(), x.raw.clone(), x.raw], None).map(Tensor::from_raw)
    }
}

macro_rules! forward {
    ($(, $ignored:ident: $mask:ty)?) => {
        impl<Q, K, Width: Dim, Heads: Dim, E: Dtype, D, T: Merge<R>, R: Tape>
            Module<(Tensor<Q, E, D, T>, Tensor<K, E, D, R>, Tensor<K, E, D, R> $(, $mask)?)> for Attention<Width, Heads, E, D>
        where
            Q: SequenceShape<Last: Fits<Width>>,
            K: SequenceShape<Last: Fits<Width>>,
        {
            type Output = Tensor<Q, E, D, T::Merged>;
            type Error = Error;

            fn try_forward(
                &self,
                (queries, keys, values $(, $ignored)?): (Tensor<Q, E, D, T>, Tensor<K, E, D, R>, Tensor<K, E, D, R> $(, $mask)?),
            ) -> Result<Self::Output> {
                let ignored = [$($ignored.raw)?].into_iter().next();
                self.apply::<T::Merged>([queries.raw, keys.raw, values.raw], ignored).map(Tensor::from_raw)
            }
        }
    };
}

forward!();
forward!(, ignored: Tensor<K::Leading, bool, D>);

impl<Width, Heads, E, D> NonMutableModule for Attention<Width, Heads, E, D> {}

crate::tensor_collection!(@generic [Width, Heads: Copy,] Attention [Width, Heads,] [] { in_proj_weight, in_proj_bias, out_proj; causal, heads });

impl<const DIM: usize, const HEADS: usize, E: Dtype, D: Device<E>> BuildModule<D, E>
    for MultiHeadAttention<DIM, HEADS, E, D>
{
    fn try_build(device: &D) -> Result<Self> {
        const { assert!(HEADS > 0 && DIM.is_multiple_of(HEADS), "attention: HEADS does not divide DIM") };
        Self::new(device, Const, Const)
    }
}

impl<const DIM: usize, const HEADS: usize, E: Dtype, D: Device<E>> BuildOnDevice<D, E>
    for builder::MultiHeadAttention<DIM, HEADS>
{
    type Built = MultiHeadAttention<DIM, HEADS, E, D>;
}
