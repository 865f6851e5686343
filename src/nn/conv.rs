//! Two-dimensional convolution.

use super::initial::Initial;
use super::module::{Fusion, Role};
use super::{BuildModule, BuildOnDevice, Module, NonMutableModule, Parameter};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::check_window;
use crate::shapes::{Const, ConstDim, Dim, Dtype, Fits, ImageShape, Rank3, Shape};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// A convolution from `IN` channels to `OUT`.
    /// It builds a [`modules::Conv2D`](crate::nn::modules::Conv2D).
    #[derive(Clone, Copy, Debug)]
    pub struct Conv2D<
        const IN: usize,
        const OUT: usize,
        const KERNEL: usize,
        const STRIDE: usize = 1,
        const PADDING: usize = 0,
    >;

    /// A [`Conv2D`] without a bias, as is usual before batch norm.
    #[derive(Clone, Copy, Debug)]
    pub struct UnbiasedConv2D<
        const IN: usize,
        const OUT: usize,
        const KERNEL: usize,
        const STRIDE: usize = 1,
        const PADDING: usize = 0,
    >;
}

/// Slides square filters over an image or a batch of them, as PyTorch's `Conv2d` does.
/// The output's height and width are run-time dims.
///
/// `Window` is `(kernel, stride, padding)`. [`Conv2D`] and [`UnbiasedConv2D`] name fixed sizes.
#[derive(Clone, Debug)]
pub struct Convolution<
    In,
    Out,
    E = f32,
    D = Cpu,
    Window = (usize, usize, usize),
    const BIAS: bool = true,
> {
    /// `[out, in, kernel, kernel]`.
    pub weight: Parameter<(Out, In, usize, usize), E, D>,
    /// `[out]`, if the layer has one.
    pub bias: Option<Parameter<(Out,), E, D>>,
    window: Window,
}

macro_rules! fixed {
    ($(#[$doc:meta])* $name:ident, $bias:literal) => {
        $(#[$doc])*
        pub type $name<const IN: usize, const OUT: usize, const KERNEL: usize, const STRIDE: usize = 1, const PADDING: usize = 0, E = f32, D = Cpu> =
            Convolution<Const<IN>, Const<OUT>, E, D, Rank3<KERNEL, STRIDE, PADDING>, $bias>;

        impl<const IN: usize, const OUT: usize, const K: usize, const S: usize, const P: usize, E: Dtype, D: Device<E>>
            BuildOnDevice<D, E> for builder::$name<IN, OUT, K, S, P>
        {
            type Built = $name<IN, OUT, K, S, P, E, D>;
        }
    };
}

fixed! {
    /// A [`Convolution`] of fixed size.
    Conv2D, true
}

fixed! {
    /// A [`Convolution`] of fixed size, without a bias.
    UnbiasedConv2D, false
}

/// `[kernel, stride, padding]`.
fn sizes(window: impl Shape) -> [usize; 3] {
    let dims = window.dims();
    core::array::from_fn(|index| dims[index])
}

impl<In: Dim, Out: Dim, E: Dtype, D: Device<E>> Convolution<In, Out, E, D> {
    /// A layer with PyTorch's initialisation. `padding` zeros surround each image.
    pub fn new(
        device: &D,
        channels: (In, Out),
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Result<Self> {
        Self::with_window(device, channels, (kernel, stride, padding))
    }
}

impl<In: Dim, Out: Dim, E: Dtype, D: Device<E>, W: Shape, const BIAS: bool>
    Convolution<In, Out, E, D, W, BIAS>
{
    fn with_window(device: &D, (inputs, outputs): (In, Out), window: W) -> Result<Self> {
        check_window("conv2d", sizes(window))?;
        let [kernel, ..] = sizes(window);
        let initial =
            Initial::by_fan_in(inputs.size().saturating_mul(kernel * kernel), device.host());
        let weight =
            Parameter::weights(device, (outputs, inputs, kernel, kernel), initial.clone())?;
        let bias = BIAS.then(|| Parameter::starting(device, (outputs,), initial)).transpose()?;
        Ok(Self { weight, bias, window })
    }
}

impl<S, In, Out, E, D, T, W, const BIAS: bool> Module<Tensor<S, E, D, T>>
    for Convolution<In, Out, E, D, W, BIAS>
where
    S: ImageShape<Channels: Fits<In>>,
    In: Dim,
    Out: Dim,
    E: Dtype,
    T: Tape,
    W: Shape,
{
    type Output = Tensor<S::Resized<Out>, E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Tensor<S, E, D, T>) -> Result<Self::Output> {
        self.try_forward_fused(input, Fusion(None))
    }

    fn role(&self) -> Role {
        Role::Product
    }

    fn try_forward_fused(&self, input: Tensor<S, E, D, T>, fusion: Fusion) -> Result<Self::Output> {
        let parameters =
            (self.weight.as_right_operand::<T>()?, self.bias.as_ref().map(Parameter::operand::<T>));
        input.raw.conv(2, parameters, sizes(self.window), fusion.0).map(Tensor::from_raw)
    }
}

impl<In, Out, E, D, W, const BIAS: bool> NonMutableModule for Convolution<In, Out, E, D, W, BIAS> {}

crate::tensor_collection!(@generic [In, Out, W: Copy, const BIAS: bool,] Convolution [In, Out,] [W, BIAS] { weight, bias; window });

impl<
    In: ConstDim,
    Out: ConstDim,
    E: Dtype,
    D: Device<E>,
    const K: usize,
    const S: usize,
    const P: usize,
    const BIAS: bool,
> BuildModule<D, E> for Convolution<In, Out, E, D, Rank3<K, S, P>, BIAS>
{
    fn try_build(device: &D) -> Result<Self> {
        Self::with_window(device, Default::default(), Default::default())
    }
}
