//! Tensors that a model owns and an optimiser updates.

use alloc::vec::Vec;
use core::{fmt, marker::PhantomData};

use super::copies::Copies;
use super::initial::Initial;
use super::{Conversion, Convert, TensorCollection, TensorVisitor};
use crate::backend::{Buffer, Kernel};
use crate::error::{Error, Result, or_panic};
use crate::gradients::{Gradients, Leaf, Tape};
use crate::raw::{Dims, Lent, Raw};
use crate::sealed::Sealed;
use crate::shapes::{Dtype, Shape};
use crate::tensor::{ArrayShape, AsArray, Cpu, Device, Tensor, Types};

/// A parameter of any shape, dtype and device, as a walk over a model finds it.
///
/// A clone is independent: it has storage and gradients of its own.
pub struct AnyParameter {
    /// In memory order.
    pub(crate) copies: Copies,
    /// In PyTorch's layout.
    dims: Dims,
    /// Whether it is stored as the matrix `[the other axes, the first axis]`.
    pub(super) transposed: bool,
    pub(super) frozen: bool,
    statistic: bool,
    pub(super) initial: Initial,
}

impl AnyParameter {
    /// The dims, in PyTorch's layout.
    pub fn dims(&self) -> Vec<usize> {
        self.dims.to_vec()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.stored().buffer().len()
    }

    /// Whether it is a [statistic](Parameter::into_statistic), which no optimiser updates.
    pub fn is_statistic(&self) -> bool {
        self.statistic
    }

    /// The elements, in row-major order of [`Self::dims`]. `f64` holds every dtype exactly.
    pub fn values(&self) -> Result<Vec<f64>> {
        self.to_logical(self.stored().clone())?.buffer().download()
    }

    /// Overwrites the elements, given as [`Self::values`] lists them.
    pub fn set_values(&mut self, values: &[f64]) -> Result<()> {
        let new = self.stored_from(values)?;
        self.overwrite(&new)
    }

    /// In memory order.
    #[inline]
    pub(crate) fn stored(&self) -> &Raw {
        self.copies.first()
    }

    /// `values`, with this parameter's dtype and memory order.
    pub(crate) fn stored_from(&self, values: &[f64]) -> Result<Raw> {
        self.to_stored(Raw::uploaded(
            self.stored().place(),
            self.stored().kind(),
            self.dims,
            values,
        )?)
    }

    pub(crate) fn to_stored(&self, logical: Raw) -> Result<Raw> {
        if logical.dims() != self.dims {
            return Err(Error::shapes("set", &self.dims, &logical.dims()));
        }
        self.stored().check_place("set", &logical)?;
        let new = logical.cast(self.stored().kind())?;
        if self.transposed { new.first_axis_last() } else { Ok(new) }
    }

    pub(crate) fn overwrite(&mut self, stored: &Raw) -> Result<()> {
        self.blend_buffer(stored.buffer(), 1.0)
    }

    /// Moves the fraction `weight` of the way to `x`. A weight of 1 is an exact copy.
    pub(crate) fn blend_buffer(&mut self, x: &Buffer, weight: f64) -> Result<()> {
        self.copies.only().buffer_mut()?.run(Kernel::blend(x, weight))
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        let new = self.initial.draw(self.stored().place(), self.stored().kind(), self.dims)?;
        self.overwrite(&self.to_stored(new)?)
    }

    /// From memory order to PyTorch's.
    pub(crate) fn to_logical(&self, stored: Raw) -> Result<Raw> {
        if self.transposed { stored.transpose()?.reshape(self.dims) } else { Ok(stored) }
    }

    pub(crate) fn is_laid_out_like(&self, other: &Self) -> bool {
        let layout = |p: &Self| (p.dims, p.stored().kind(), p.transposed);
        layout(self) == layout(other) && self.stored().place().mixes_with(other.stored().place())
    }
}

impl Clone for AnyParameter {
    fn clone(&self) -> Self {
        let copies = or_panic(self.stored().duplicate()).into();
        Self { copies, initial: self.initial.clone(), ..*self }
    }
}

impl Sealed for AnyParameter {}

impl Leaf for AnyParameter {
    /// In the order of [`AnyParameter::values`].
    type Gradient = Vec<f64>;

    fn gradient_in(&self, gradients: &Gradients) -> Result<Vec<f64>> {
        self.to_logical(gradients.of_raw(self.stored())?)?.buffer().download()
    }
}

impl fmt::Debug for AnyParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Parameter{:?}", self.dims)
    }
}

/// A tensor that a model owns and an optimiser updates in place.
///
/// A clone is independent: it has storage and gradients of its own.
pub struct Parameter<S, E = f32, D = Cpu> {
    pub(super) any: AnyParameter,
    types: Types<(S, E, D)>,
}

impl<S: Shape, E: Dtype, D> Parameter<S, E, D> {
    /// A parameter that starts as a copy of `initial`, and returns to it when it is reset.
    #[track_caller]
    pub fn new(initial: &Tensor<S, E, D>) -> Self {
        or_panic(Self::try_new(initial))
    }

    /// Fallible [`Self::new`].
    pub fn try_new(initial: &Tensor<S, E, D>) -> Result<Self> {
        Self::of(initial.raw.duplicate()?, Initial::Given(initial.raw.clone()), false)
    }

    fn of(logical: Raw, initial: Initial, transposed: bool) -> Result<Self> {
        let dims = logical.dims();
        let stored = if transposed { logical.first_axis_last()? } else { logical };
        let any = AnyParameter {
            copies: stored.into(),
            dims,
            transposed,
            frozen: false,
            statistic: false,
            initial,
        };
        Ok(Self { any, types: PhantomData })
    }

    /// Makes this a value that a layer keeps up to date itself, as batch norm does its running
    /// mean. It is saved with the model, gets no gradient, and is copied whole by a soft update.
    #[must_use]
    pub fn into_statistic(mut self) -> Self {
        self.any.statistic = true;
        self
    }

    /// The shape.
    pub fn shape(&self) -> S {
        S::from_dims(&self.any.dims).expect("a parameter keeps its shape")
    }

    crate::tensor_ops::op! {
        /// A copy of the current value.
        fn value / try_value [](self: &Self) -> Tensor<S, E, D> {
            self.any.to_logical(self.any.stored().duplicate()?)
        }
    }

    crate::tensor_ops::op! {
        /// The parameter as an operand in a forward pass. It gets a gradient if `T` records.
        fn on_tape / try_on_tape [T: Tape](self: &Self) -> Tensor<S, E, D, T> {
            self.any.to_logical(self.operand::<T>())
        }
    }

    /// The elements of [`Self::value`], in row-major order.
    #[track_caller]
    pub fn as_vec(&self) -> Vec<E::Host> {
        self.value().as_vec()
    }

    /// Overwrites the value.
    #[track_caller]
    pub fn set(&mut self, value: &Tensor<S, E, D>) {
        or_panic(self.try_set(value));
    }

    /// Fallible [`Self::set`].
    pub fn try_set(&mut self, value: &Tensor<S, E, D>) -> Result<()> {
        let new = self.any.to_stored(value.raw.clone())?;
        self.any.overwrite(&new)
    }

    /// In memory order.
    #[inline]
    pub(super) fn lent<T: Tape>(&self) -> Lent<'_> {
        Lent {
            raw: self.any.copies.nearest(),
            traced: T::RECORDS && !self.any.frozen && !self.any.statistic,
        }
    }

    /// In memory order.
    pub(super) fn operand<T: Tape>(&self) -> Raw {
        self.lent::<T>().owned()
    }

    /// As `[inputs, outputs]`, whichever way it is stored.
    pub(super) fn as_right_operand<T: Tape>(&self) -> Result<Raw> {
        let stored = self.operand::<T>();
        if self.any.transposed { Ok(stored) } else { stored.first_axis_last() }
    }
}

impl<S: Shape, E: Dtype, D: Device<E>> Parameter<S, E, D> {
    /// A parameter that is drawn, now and when it is reset, uniformly within `±bound`.
    pub fn uniform(device: &D, shape: S, bound: f64) -> Result<Self> {
        Self::starting(device, shape, Initial::Uniform(bound, device.host().clone()))
    }

    /// A parameter that is drawn, now and when it is reset, from a normal distribution around zero.
    pub fn normal(device: &D, shape: S, deviation: f64) -> Result<Self> {
        Self::starting(device, shape, Initial::Normal(deviation, device.host().clone()))
    }

    pub(super) fn starting(device: &D, shape: S, initial: Initial) -> Result<Self> {
        Self::of(initial.draw(device.place(), device.kind(), shape.dims())?, initial, false)
    }

    /// Weights whose first axis is the outputs. They are stored as `[inputs, outputs]`, so that
    /// the forward product need not copy them.
    pub(super) fn weights(device: &D, shape: S, initial: Initial) -> Result<Self> {
        Self::of(initial.draw(device.place(), device.kind(), shape.dims())?, initial, true)
    }
}

impl<S, E: Dtype, D> Convert for Parameter<S, E, D> {
    type Converted<To: Conversion> = Parameter<S, To::Dtype<E>, To::Device<D>>;

    fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
        let (old, target) = (&self.any, to.target());
        let initial = target
            .source
            .as_ref()
            .map_or_else(|| old.initial.clone(), |source| old.initial.with_source(source));
        let any = AnyParameter { copies: target.copy::<E>(old.stored())?.into(), initial, ..*old };
        Ok(Parameter { any, types: PhantomData })
    }
}

impl<S, E, D> Clone for Parameter<S, E, D> {
    fn clone(&self) -> Self {
        Self { any: self.any.clone(), types: PhantomData }
    }
}

impl<S, E, D> fmt::Debug for Parameter<S, E, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

impl<S: ArrayShape, E: Dtype, D> AsArray for Parameter<S, E, D> {
    type Array = S::Array<E::Host>;

    fn array(&self) -> Self::Array {
        self.value().array()
    }
}

impl<S, E, D> Sealed for Parameter<S, E, D> {}

impl<S: Shape, E: Dtype, D> Leaf for Parameter<S, E, D> {
    type Gradient = Tensor<S, E, D>;

    fn gradient_in(&self, gradients: &Gradients) -> Result<Self::Gradient> {
        self.any.to_logical(gradients.of_raw(self.any.stored())?).map(Tensor::from_raw)
    }
}

impl<S, E, D> TensorCollection for Parameter<S, E, D> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.found(&self.any);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.found(&mut self.any);
    }
}
