//! Kernel arguments as 64-bit words, laid out like the structs in kernels/.

use crate::backend::{Binary, Buffer, Formula, Kind, Patches, Section, Span, Step, Swap, Unary};

/// The arguments of one launch.
#[derive(Default)]
pub(super) struct Words {
    words: [u64; 16],
    len: usize,
}

impl core::ops::Deref for Words {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

pub(super) trait Argument {
    fn write(self, words: &mut Words);
}

macro_rules! words {
    ($($argument:expr),*) => {{
        let mut words = $crate::backend::cuda::words::Words::default();
        $($crate::backend::cuda::words::Argument::write($argument, &mut words);)*
        words
    }};
}

pub(super) use words;

impl Argument for u64 {
    fn write(self, words: &mut Words) {
        words.words[words.len] = self;
        words.len += 1;
    }
}

/// Says, for each type, which simpler arguments it is made of.
macro_rules! arguments {
    ($($type:ty: |$value:ident| [$($part:expr),*];)*) => {$(
        impl Argument for $type {
            fn write(self, words: &mut Words) {
                let $value = self;
                $($part.write(words);)*
            }
        }
    )*};
}

arguments! {
    usize: |size| [(size as u64)];
    bool: |flag| [u64::from(flag)];
    f64: |number| [number.to_bits()];
    &Buffer: |buffer| [buffer.on_gpu().address];
    Option<&Buffer>: |buffer| [buffer.map_or(0, |buffer| buffer.on_gpu().address)];
    Span: |span| [span.outer, span.len, span.inner];
    Section: |section| [section.start, section.len, section.stride];
    Swap: |swap| [swap.rows, swap.columns, swap.inner];
    Patches: |p| [
        p.images[1],
        p.images[2], p.window()[0], p.stride, p.paddings()[0], p.positions()[0],
        p.images[3], p.window()[1], p.stride, p.paddings()[1], p.positions()[1]
    ];
    Step<'_>: |step| [
        step.rates, step.guard, step.clip.map(|clip| clip.0), step.clip.map_or(0.0, |clip| clip.1),
        step.l2_decay, step.decoupled_decay
    ];
    Kind: |kind| [kind_code(kind)];
    Binary: |op| [binary_code(op)];
    Unary: |op| [Some(op)];
}

impl<A: Argument, const N: usize> Argument for [A; N] {
    fn write(self, words: &mut Words) {
        self.into_iter().for_each(|argument| argument.write(words));
    }
}

impl Argument for Formula {
    fn write(self, words: &mut Words) {
        let (code, settings): (u64, _) = match self {
            Self::Scale => (0, [0.0; 3]),
            Self::RegressionLoss(None) => (1, [0.0; 3]),
            Self::RegressionLoss(Some(delta)) => (2, [delta, 0.0, 0.0]),
            Self::ClippedSurrogate => (3, [0.0; 3]),
            Self::SoftValue => (4, [0.0; 3]),
            Self::Gaussian => (5, [0.0; 3]),
            Self::SquashedGaussian { log_std_limits: [low, high], slope_floor } => {
                (6, [low, high, slope_floor])
            }
        };
        code.write(words);
        settings.write(words);
    }
}

fn kind_code(kind: Kind) -> u64 {
    match kind {
        Kind::F32 => 0,
        Kind::F64 => 1,
        Kind::U8 => 2,
        Kind::U32 => 3,
    }
}

fn binary_code(op: Binary) -> u64 {
    match op {
        Binary::Add => 0,
        Binary::Sub => 1,
        Binary::Mul => 2,
        Binary::Div => 3,
        Binary::Minimum => 4,
        Binary::Maximum => 5,
        Binary::Keep => 6,
        Binary::Equal => 7,
        Binary::NotEqual => 8,
        Binary::Less => 9,
        Binary::LessOrEqual => 10,
    }
}

/// `None` is the identity.
impl Argument for Option<Unary> {
    fn write(self, words: &mut Words) {
        let plain = |code: u64| (code, 0.0, 0.0);
        let (code, first, second) = self.map_or(plain(0), |op| match op {
            Unary::Neg => plain(1),
            Unary::Abs => plain(2),
            Unary::Square => plain(3),
            Unary::Sqrt => plain(4),
            Unary::Exp => plain(5),
            Unary::Ln => plain(6),
            Unary::Tanh => plain(7),
            Unary::Sigmoid => plain(8),
            Unary::Softplus => plain(9),
            Unary::Relu => plain(10),
            Unary::Recip => plain(11),
            Unary::Sin => plain(12),
            Unary::Cos => plain(13),
            Unary::Gelu => plain(14),
            Unary::Pow(power) => (15, power, 0.0),
            Unary::Add(term) => (16, term, 0.0),
            Unary::Mul(factor) => (17, factor, 0.0),
            Unary::Div(divisor) => (18, divisor, 0.0),
            Unary::Clamp(low, high) => (19, low, high),
            Unary::Huber(delta) => (20, delta, 0.0),
        });
        code.write(words);
        first.write(words);
        second.write(words);
    }
}
