//! Everything that a backend must be able to compute.

use super::{Buffer, Unroll, UnrollGradient};

/// One launch. The caller supplies the output, called `out` below, and has checked every size.
/// Float operands have the output's kind unless a variant says otherwise.
pub(crate) enum Kernel<'a> {
    /// Any kind.
    Fill { value: f64 },
    /// Any kind.
    Copy { x: &'a Buffer },
    /// `out` is a section of `x`, of any kind.
    Extract { x: &'a Buffer, section: Section },
    /// Adds `x` to a section of `out`, of any kind.
    AccumulateSection { x: &'a Buffer, section: Section },
    /// From any kind to any kind, as Rust's `as` does.
    Cast { x: &'a Buffer },
    /// `out = op(x)`.
    Unary { op: Unary, x: &'a Buffer },
    /// `out *= op'(x)`, where `y = op(x)`.
    UnaryGradient { op: Unary, x: &'a Buffer, y: &'a Buffer },
    /// `out = op(a, b)`.
    Binary { op: Binary, a: &'a Buffer, b: &'a Buffer },
    /// `out = dy` times the partial derivative of `op(a, b)` for one side.
    BinaryGradient { op: Binary, side: Side, a: &'a Buffer, b: &'a Buffer, dy: &'a Buffer },
    /// `out += x`.
    Accumulate { x: &'a Buffer },
    /// `out += weight * (x - out)`.
    Blend { x: &'a Buffer, weight: f64 },
    /// `out[o, l, i] = x[o, l, i] * scale[l] + shift[l]`, over `[outer, len, inner]`.
    Affine { x: &'a Buffer, scale: &'a Buffer, shift: Option<&'a Buffer>, span: Span },
    /// Each row of `out` is that of `x` less its mean, times its scale, `1 / √(variance + epsilon)`.
    /// `scales` has an element for each row, and is written too.
    Normalize { x: &'a Buffer, epsilon: f64, scales: &'a mut Buffer },
    /// `out = scale * (dy - mean(dy) - y * mean(dy * y))` in each row of a [`Self::Normalize`] `y`.
    NormalizeGradient { y: &'a Buffer, dy: &'a Buffer, scales: &'a Buffer },
    /// `out[i]` is `1 / keep` with probability `keep`, and otherwise 0. `seed` is two u32s, the low
    /// half first, and element `i` is decided by the top 53 bits of SplitMix64's output `i` from it.
    DropoutMask { seed: &'a Buffer, keep: f64 },
    /// A matrix product with its epilogue. If `out` holds several `[m, n]` matrices, `a` and `b`
    /// hold as many, and each pair is multiplied.
    Gemm(Product<&'a Buffer>),
    /// `out` is `[batch, filters, patches of an image]`, and `weight` is `[patch, filters]`.
    Conv { conv: Conv, x: &'a Buffer, weight: &'a Buffer, bias: Option<&'a Buffer> },
    /// The gradient of the images, given that of their [`Self::Conv`] `y`, which is not empty.
    ConvImageGradient { conv: Conv, weight: &'a Buffer, y: &'a Buffer, dy: &'a Buffer },
    /// Likewise: `out` is the gradient of the bias, and that of the weight is written to `dweight`.
    ConvParameterGradients {
        conv: Conv,
        x: &'a Buffer,
        y: &'a Buffer,
        dy: &'a Buffer,
        dweight: &'a mut Buffer,
    },
    /// `x` is `[..., rows, columns, inner]` and `out` is `[..., columns, rows, inner]`, of any kind.
    Transpose { x: &'a Buffer, swap: Swap },
    /// `x` is `[outer, len, inner]` and `out` is `[outer, inner]`.
    Reduce { op: Reduction, x: &'a Buffer, span: Span },
    /// `x` is `[outer, inner]` and `out` is `[outer, len, inner]`, of any kind.
    Broadcast { x: &'a Buffer, span: Span },
    /// `out[0]` is the sum of the squares in one or more buffers of either float kind; `out` is f64.
    SumSquares { of: &'a [&'a Buffer] },
    /// The first largest entry in each row of `len`; `out` is u32.
    ArgMax { x: &'a Buffer, len: usize },
    /// `out[o, j, i] = x[o, index[o, j], i]`, of any kind, where `span` describes `x`.
    /// Fails on an index outside the axis, in the name of `op`.
    Gather { op: &'static str, x: &'a Buffer, index: &'a Buffer, span: Span },
    /// `out[o, l, i]` is the sum of the `x[o, j, i]` with `index[o, j] == l`, in order of `j`.
    /// `span` describes `out`, and a gather has checked the indices.
    Scatter { x: &'a Buffer, index: &'a Buffer, span: Span },
    /// One value for each patch of each channel of the images `x`. Every patch covers a pixel.
    Pool { op: Pooling, x: &'a Buffer, patches: Patches },
    /// The gradient of the images `x`, given that of their [`Self::Pool`].
    PoolGradient { op: Pooling, x: &'a Buffer, dy: &'a Buffer, patches: Patches },
    /// A GRU or an LSTM along sequences.
    Unroll(Unroll<'a>),
    /// Backpropagation through time, for an [`Self::Unroll`].
    UnrollGradient(UnrollGradient<'a>),
    /// An element-wise function of several inputs. `out` is its first output, and `more` the others.
    Formula { formula: Formula, inputs: &'a [&'a Buffer], more: &'a mut [Buffer] },
    /// `out` is the log-probability of each row's `chosen` column under the softmax of the row's
    /// `logits`. `more` are the entropy of each row, and the derivatives of the two for each logit.
    /// Fails on a choice outside the row.
    Categorical { logits: &'a Buffer, chosen: &'a Buffer, more: &'a mut [Buffer; 3] },
    /// One Adam step on the parameter `out`.
    Adam { step: Step<'a>, rule: AdamRule, mean: &'a mut Buffer, variance: &'a mut Buffer },
    /// One SGD step on the parameter `out`.
    Sgd { step: Step<'a>, rule: SgdRule, velocity: &'a mut Buffer },
    /// One RMSprop step on the parameter `out`. The moments are the mean square, the mean and the velocity.
    RmsProp { step: Step<'a>, rule: RmsPropRule, moments: &'a mut [Buffer; 3] },
}

impl<'a> Kernel<'a> {
    /// A [`Self::Blend`] whose weight of 1 is an exact copy.
    pub fn blend(x: &'a Buffer, weight: f64) -> Self {
        if weight == 1.0 { Self::Copy { x } } else { Self::Blend { x, weight } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Square,
    Sqrt,
    Exp,
    Ln,
    Tanh,
    Sigmoid,
    Softplus,
    Relu,
    Recip,
    Sin,
    Cos,
    /// `x` times the normal distribution function of `x`.
    Gelu,
    Pow(f64),
    Add(f64),
    Mul(f64),
    Div(f64),
    Clamp(f64, f64),
    /// Quadratic within the given distance of zero, linear beyond.
    Huber(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Minimum,
    Maximum,
    /// `a` where `b` is not zero, and zero elsewhere even if `a` is NaN.
    Keep,
    /// The comparisons give 1 where they hold, else 0.
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

/// The functions of [`crate::fused`], which has their formulas. Each lists its inputs, of which those
/// after a semicolon are one number for all elements, and then its outputs. `y'x` is `∂y/∂x`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Formula {
    /// `x; factor` to `y, y'x`.
    Scale,
    /// `value, target` to `loss, loss'value, error`. It is Huber's, if there is a distance.
    RegressionLoss(Option<f64>),
    /// `log_ratio, advantage; low, high` to `objective, objective'log_ratio, approx_kl, is_clipped`.
    ClippedSurrogate,
    /// `q1, q2, log_p; alpha` to `value, value'q1, value'q2, value'log_p`.
    SoftValue,
    /// `mean, log_std, x` to `log_p, log_p'mean, log_p'log_std`.
    Gaussian,
    /// `mean, log_std, noise` to `action, action'mean, action'log_std`, and the same three of `log_p`.
    SquashedGaussian { log_std_limits: [f64; 2], slope_floor: f64 },
}

/// An operand of a [`Binary`] op.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pooling {
    /// Ignores the padding. The first largest pixel gets the gradient.
    Max,
    /// Counts the padding as zeros.
    Mean,
}

/// Two neighbouring runs of axes that change places, with `inner` elements after them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Swap {
    pub rows: usize,
    pub columns: usize,
    pub inner: usize,
}

/// A tensor seen as `[outer, len, inner]`, where the middle axis is reduced or broadcast.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

/// `len` elements from `start`, in each run of `stride` elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    pub start: usize,
    pub len: usize,
    pub stride: usize,
}

impl Section {
    /// A range of a span's middle axis.
    pub fn of(span: Span, range: core::ops::Range<usize>) -> Self {
        let start = range.start.min(range.end) * span.inner;
        Self { start, len: range.len() * span.inner, stride: span.len * span.inner }
    }
}

/// The windows that a convolution or a pool looks at. Each is `[channels, kernel, kernel]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patches {
    /// `[batch, channels, height, width]`. With its padding, an image is no smaller than a window.
    pub images: [usize; 4],
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    /// Whether a window is one line high, with no padding above or below. A pool's never is.
    pub is_1d: bool,
}

impl Patches {
    /// A window's height and width.
    pub fn window(self) -> [usize; 2] {
        [if self.is_1d { 1 } else { self.kernel }, self.kernel]
    }

    /// The zeros above an image, and to its left.
    pub fn paddings(self) -> [usize; 2] {
        [if self.is_1d { 0 } else { self.padding }, self.padding]
    }

    /// The elements of one patch.
    pub fn len(self) -> usize {
        self.images[1].saturating_mul(self.window().iter().product())
    }

    /// How many there are down an image, and across it.
    pub fn positions(self) -> [usize; 2] {
        let (window, paddings) = (self.window(), self.paddings());
        [0, 1].map(|axis| {
            (self.images[2 + axis] + 2 * paddings[axis] - window[axis]) / self.stride + 1
        })
    }

    /// The pixels of one channel of one image, and its patches.
    pub fn areas(self) -> (usize, usize) {
        (self.images[2] * self.images[3], self.positions().iter().product())
    }
}

/// `activation(patches · weight + bias)`. The activation's gradient needs only its output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub patches: Patches,
    pub filters: usize,
    pub activation: Option<Unary>,
}

/// A row-major matrix, or the transpose of one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Matrix<Data> {
    pub data: Data,
    pub transposed: bool,
}

impl<Data> Matrix<Data> {
    pub fn plain(data: Data) -> Self {
        Self { data, transposed: false }
    }

    pub fn transposed(data: Data) -> Self {
        Self { data, transposed: true }
    }
}

/// `activation(a · b + bias)`: `a` is `[m, k]`, `b` is `[k, n]` and `bias` is `[n]`.
#[derive(Clone, Copy)]
pub(crate) struct Product<Data> {
    pub a: Matrix<Data>,
    pub b: Matrix<Data>,
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub bias: Option<Data>,
    pub activation: Option<Unary>,
    /// In place of `activation`, for a backward pass: an activation and its output `[m, n]`. The result is multiplied by its
    /// derivative there, as [`Kernel::UnaryGradient`] would.
    pub slope: Option<(Unary, Data)>,
}

impl<Data> Product<Data> {
    pub fn bare(a: Matrix<Data>, b: Matrix<Data>, [m, k, n]: [usize; 3]) -> Self {
        Self { a, b, m, k, n, bias: None, activation: None, slope: None }
    }
}

/// What every optimiser kernel reads. Values that change between updates are in buffers, so
/// that a backend may record a launch once and replay it.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub gradient: &'a Buffer,
    /// f64: the learning rate, then whatever else the rule changes from step to step.
    pub rates: &'a Buffer,
    /// One f64, which must be finite for anything to move. The host checks its own numbers itself.
    #[cfg(feature = "cuda")]
    pub guard: Option<&'a Buffer>,
    /// The squared norm of all gradients (one f64), and the norm to clip them to.
    pub clip: Option<(&'a Buffer, f64)>,
    /// Added to the gradient, times the parameter.
    pub l2_decay: f64,
    /// Taken from the parameter, times the learning rate and the parameter.
    pub decoupled_decay: f64,
}

/// Its `rates` are the learning rate and the two bias corrections, `1 - beta^t`.
#[derive(Clone, Copy)]
pub(crate) struct AdamRule {
    pub betas: [f64; 2],
    pub eps: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct SgdRule {
    pub momentum: f64,
    pub nesterov: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct RmsPropRule {
    pub alpha: f64,
    pub eps: f64,
    pub momentum: f64,
    pub centered: bool,
}
