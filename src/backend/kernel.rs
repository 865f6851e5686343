//! Everything that a backend must be able to compute.

use super::Buffer;

/// One launch. The caller supplies the output, called `out` below, and has checked every size.
/// Float operands have the output's kind unless a variant says otherwise.
pub(crate) enum Kernel<'a> {
    /// Any kind.
    Fill { value: f64 },
    /// Any kind.
    Copy { x: &'a Buffer },
    /// `out` is a section of `x`, of any kind.
    Extract { x: &'a Buffer, section: Section },
    /// Adds `x` to a section of `out`.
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
    /// A matrix product with its epilogue.
    Gemm(Product<&'a Buffer>),
    /// `x` is `[..., rows, columns]` and `out` is `[..., columns, rows]`.
    Transpose { x: &'a Buffer, rows: usize, columns: usize },
    /// `x` is `[outer, len, inner]` and `out` is `[outer, inner]`.
    Reduce { op: Reduction, x: &'a Buffer, span: Span },
    /// `x` is `[outer, inner]` and `out` is `[outer, len, inner]`, of any kind.
    Broadcast { x: &'a Buffer, span: Span },
    /// `out[0] += sum(x * x)`, where `out` is f64.
    AccumulateSquares { x: &'a Buffer },
    /// The first largest entry in each row of `len`; `out` is u32.
    ArgMax { x: &'a Buffer, len: usize },
    /// `out[row] = x[row, index[row]]`, for rows of `len`. Fails on an index outside the row.
    Select { x: &'a Buffer, index: &'a Buffer, len: usize },
    /// `out[row, index[row]] = x[row]`, and zero elsewhere.
    Scatter { x: &'a Buffer, index: &'a Buffer, len: usize },
    /// `out` has a row for each patch of the images `x`.
    Unfold { x: &'a Buffer, patches: Patches },
    /// Adds each row of `x` onto its patch of the images `out`, which start at zero.
    Fold { x: &'a Buffer, patches: Patches },
    /// One Adam step on the parameter `out`.
    Adam { step: Step<'a>, rule: AdamRule, mean: &'a mut Buffer, variance: &'a mut Buffer },
    /// One SGD step on the parameter `out`.
    Sgd { step: Step<'a>, rule: SgdRule, velocity: &'a mut Buffer },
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
    /// 1 where the operands are equal, else 0.
    Equal,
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

/// The square windows that a convolution looks at. Each is `[channels, kernel, kernel]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patches {
    /// `[batch, channels, height, width]`. With its padding, an image is no smaller than the kernel.
    pub images: [usize; 4],
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Patches {
    /// How many there are down an image, and across it.
    pub fn positions(self) -> [usize; 2] {
        [2, 3].map(|axis| (self.images[axis] + 2 * self.padding - self.kernel) / self.stride + 1)
    }
}

/// A row-major matrix, or the transpose of one.
#[derive(Clone, Copy)]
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
}

impl<Data> Product<Data> {
    pub fn bare(a: Matrix<Data>, b: Matrix<Data>, [m, k, n]: [usize; 3]) -> Self {
        Self { a, b, m, k, n, bias: None, activation: None }
    }
}

/// What every optimiser kernel reads. Values that change between updates are in buffers, so
/// that a backend may record a launch once and replay it.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub gradient: &'a Buffer,
    /// f64: the learning rate, then whatever else the rule changes from step to step.
    pub rates: &'a Buffer,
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
