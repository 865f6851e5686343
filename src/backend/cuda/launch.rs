//! Turns each [`Kernel`] into launches.

use super::blas::Gemm;
use super::program::{BLOCK, Function, Launch, SLOTS, blocks};
use super::words::words;
use super::{conv, indices, recurrent};
use crate::backend::{Buffer, Kernel, Kind, Matrix, Pooling, Product, Reduction, Side, Span, Step};
use crate::error::{Error, Result};

/// Work is cut finer until it has about this many threads. The cuts decide the order of sums, so
/// this is a constant and not a property of the GPU.
const BUSY_THREADS: usize = 1 << 16;
/// A thread that folds fewer elements than this spends its time on the tree instead.
const ELEMENTS_PER_LANE: usize = 8;

pub(in crate::backend) fn run(kernel: Kernel<'_>, out: &mut Buffer) -> Result<()> {
    if let Kernel::Gather { op, index, span, .. } = kernel {
        indices::check(op, index, span.len)?;
    }
    // The driver refuses an empty grid.
    if out.len == 0 {
        return Ok(());
    }
    if let Kernel::Categorical { logits, chosen, .. } = kernel {
        indices::check("categorical", chosen, logits.len / out.len)?;
    }
    indices::note_kernel(&kernel, out);
    let out = &*out;
    /// A thread for each element of `out`, or for each of `$count`.
    macro_rules! each {
        ($name:literal $(, $argument:expr)*) => { each!($name over out.len $(, $argument)*) };
        ($name:literal over $count:expr $(, $argument:expr)*) => {
            launch(out, ($name, out.kind), [blocks($count), 1], &words![out, $count $(, $argument)*])
        };
    }
    match kernel {
        Kernel::Fill { value } => each!("fill", value),
        Kernel::Copy { x } => launch_slot(out, "copy", &[], &words![out.len, out, x]),
        Kernel::Extract { x, section } => each!("extract", x, section),
        Kernel::AccumulateSection { x, .. } if x.len == 0 => Ok(()),
        Kernel::AccumulateSection { x, section } => {
            each!("accumulate_section" over x.len, x, section)
        }
        Kernel::Cast { x } => each!("cast", x, x.kind),
        Kernel::Unary { op, x } => each!("unary", op, x),
        Kernel::UnaryGradient { op, x, y } => each!("unary_gradient", op, x, y),
        Kernel::Binary { op, a, b } => each!("binary", op, a, b),
        Kernel::BinaryGradient { op, side, a, b, dy } => {
            each!("binary_gradient", op, side == Side::Right, a, b, dy)
        }
        Kernel::Accumulate { x } => launch_slot(out, "accumulate", &[], &words![out.len, out, x]),
        Kernel::Blend { x, weight } => {
            launch_slot(out, "blend", &words![weight], &words![out.len, out, x])
        }
        Kernel::Affine { x, scale, shift, span } => each!("affine", x, scale, shift, span),
        Kernel::Normalize { x, epsilon, scales } => {
            let (rows, len) = (scales.len, out.len / scales.len);
            let lanes = lanes(len, BLOCK);
            let arguments = words![rows, len, lanes, out, &*scales, x, epsilon];
            launch(out, ("normalize", out.kind), shared_by(lanes, rows)?, &arguments)
        }
        Kernel::NormalizeGradient { y, dy, scales } => {
            let (rows, len) = (scales.len, out.len / scales.len);
            let lanes = lanes(len, BLOCK);
            let arguments = words![rows, len, lanes, out, y, dy, scales];
            launch(out, ("normalize_gradient", out.kind), shared_by(lanes, rows)?, &arguments)
        }
        Kernel::DropoutMask { seed, keep } => each!("dropout_mask", seed, keep),
        Kernel::Gemm(product) => multiply(product, out),
        Kernel::Conv { conv, x, weight, bias } => conv::forward(conv, [x, weight], bias, out),
        Kernel::ConvImageGradient { conv, weight, y, dy } => {
            conv::image_gradient(conv, [weight, y, dy], out)
        }
        Kernel::ConvParameterGradients { conv, x, y, dy, dweight } => {
            conv::parameter_gradients(conv, [x, y, dy], dweight, out)
        }
        Kernel::Transpose { x, swap } => each!("transpose", x, swap),
        Kernel::Reduce { op, x, span } => reduce(op, x, span, out),
        Kernel::Broadcast { x, span } => each!("broadcast", x, span),
        Kernel::SumSquares { of } => totals(of, true, out),
        Kernel::ArgMax { x, len } => {
            let lanes = lanes(len, BLOCK);
            launch(
                out,
                ("arg_max", x.kind),
                shared_by(lanes, out.len)?,
                &words![out, out.len, x, len, lanes],
            )
        }
        Kernel::Gather { x, index, span, .. } => {
            each!("gather", x, index, index.len / span.outer, span)
        }
        Kernel::Scatter { x, index, span } => {
            let columns = span.outer * span.inner;
            let width = span.len.div_ceil(BUSY_THREADS.div_ceil(columns));
            let bands = span.len.div_ceil(width);
            each!("scatter" over columns * bands, x, index, index.len / span.outer, bands, width, span)
        }
        Kernel::Pool { op, x, patches } => each!("pool", op == Pooling::Max, x, patches),
        Kernel::PoolGradient { op, x, dy, patches } => {
            each!("pool_gradient", op == Pooling::Max, x, dy, patches)
        }
        Kernel::Unroll(op) => recurrent::unroll(op, out),
        Kernel::UnrollGradient(op) => recurrent::unroll_gradient(op, out),
        Kernel::Formula { formula, inputs, more } => {
            let inputs: [_; 4] = core::array::from_fn(|at| inputs.get(at).copied());
            let more: [_; 5] = core::array::from_fn(|at| more.get(at));
            let arguments = words![out.len, formula, inputs, out, more];
            launch(out, ("formula", out.kind), [blocks(out.len), 1], &arguments)
        }
        Kernel::Categorical { logits, chosen, more } => {
            each!("categorical", logits, chosen, logits.len / out.len, more.each_ref())
        }
        Kernel::Adam { step: step @ Step { gradient, .. }, rule, mean, variance } => {
            let shared = words![step, rule.betas[0], rule.betas[1], rule.eps];
            launch_slot(out, "adam", &shared, &words![out.len, out, gradient, &*mean, &*variance])
        }
        Kernel::Sgd { step: step @ Step { gradient, .. }, rule, velocity } => {
            let shared = words![step, rule.momentum, rule.nesterov];
            launch_slot(out, "sgd", &shared, &words![out.len, out, gradient, &*velocity])
        }
        Kernel::RmsProp {
            step: step @ Step { gradient, .. },
            rule,
            moments: [square, mean, velocity],
        } => {
            let shared = words![step, rule.alpha, rule.eps, rule.momentum, rule.centered];
            launch_slot(
                out,
                "rms_prop",
                &shared,
                &words![out.len, out, gradient, &*square, &*mean, &*velocity],
            )
        }
    }
}

pub(super) fn launch(
    out: &Buffer,
    function: Function,
    grid: [u32; 2],
    arguments: &[u64],
) -> Result<()> {
    out.on_gpu().gpu.queue().program().map(|program| program.push(function, grid, arguments))
}

fn launch_slot(out: &Buffer, family: &'static str, shared: &[u64], slot: &[u64]) -> Result<()> {
    out.on_gpu()
        .gpu
        .queue()
        .program()
        .map(|program| program.push_slot((family, out.kind), shared, slot))
}

/// cuBLAS counts in `int`s, and so does a grid's width.
pub(super) fn narrow(size: usize) -> Result<i32> {
    let problem = || format!("a side of {size} is more than the {} that a GPU can take", i32::MAX);
    size.try_into().map_err(|_| Error::argument("Cuda", problem()))
}

pub(super) fn multiply(
    Product { a, b, m, k, n, bias, activation, slope }: Product<&Buffer>,
    out: &Buffer,
) -> Result<()> {
    /// cuBLAS lays the pairs along a side of the grid that ends here.
    const MOST_PAIRS: usize = 65_535;
    if k == 0 {
        launch(out, ("fill", out.kind), [blocks(out.len), 1], &words![out, out.len, 0.0])?;
    } else {
        let (sizes, pairs) = ([narrow(m)?, narrow(k)?, narrow(n)?], out.len / (m * n));
        for first in (0..pairs).step_by(MOST_PAIRS) {
            let start =
                |x: &Buffer, len: usize| x.on_gpu().address + (first * len * x.kind.bytes()) as u64;
            let gemm = Gemm {
                kind: out.kind,
                a: Matrix { data: start(a.data, m * k), transposed: a.transposed },
                b: Matrix { data: start(b.data, k * n), transposed: b.transposed },
                out: start(out, m * n),
                sizes,
                pairs: MOST_PAIRS.min(pairs - first) as i32,
            };
            out.on_gpu().gpu.queue().program()?.launches.push(Launch::Gemm(gemm));
        }
    }
    let grid = [blocks(out.len), 1];
    if bias.is_some() || activation.is_some() {
        launch(out, ("epilogue", out.kind), grid, &words![out, out.len, n, bias, activation])?;
    }
    match slope {
        Some((op, y)) => {
            launch(out, ("unary_gradient", out.kind), grid, &words![out, out.len, op, y, y])
        }
        None => Ok(()),
    }
}

/// How many threads share a run of `len`.
fn lanes(len: usize, most: usize) -> usize {
    (len / ELEMENTS_PER_LANE).next_power_of_two().min(most)
}

/// The grid that gives `lanes` threads to each of `count` results.
fn shared_by(lanes: usize, count: usize) -> Result<[u32; 2]> {
    Ok([narrow(count.div_ceil(BLOCK / lanes))? as u32, 1])
}

pub(super) fn reduce(op: Reduction, x: &Buffer, span: Span, out: &Buffer) -> Result<()> {
    // Across columns, a block takes up to 8 neighbours, which is a whole sector of memory.
    let lanes = lanes(span.len, BLOCK / span.inner.next_power_of_two().min(8));
    let worthwhile = span.len / (2 * lanes * ELEMENTS_PER_LANE);
    let parts = worthwhile.min(BUSY_THREADS / (lanes * out.len)).max(1);
    let partials =
        (parts > 1).then(|| Buffer::allocate(out.place, out.kind, out.len * parts)).transpose()?;
    let to = partials.as_ref().unwrap_or(out);
    let arguments =
        words![to, to.len, x, span, op == Reduction::Max, parts, span.len.div_ceil(parts), lanes];
    launch(out, ("reduce", out.kind), shared_by(lanes, to.len)?, &arguments)?;
    partials.map_or(Ok(()), |partials| reduce(op, &partials, Span { len: parts, ..span }, out))
}

/// The sum of the elements, of any kind, as one f64.
pub(in crate::backend) fn total(x: &Buffer) -> Result<Buffer> {
    let out = Buffer::allocate(x.place, Kind::F64, 1)?;
    totals(&[x], false, &out).map(|()| out)
}

/// Each block's sum is a partial, and the partials are then added up. `operands` is not empty.
fn totals(operands: &[&Buffer], squares: bool, out: &Buffer) -> Result<()> {
    let longest = operands.iter().map(|x| x.len).max().unwrap_or(0);
    let width = (longest / (2 * BLOCK * ELEMENTS_PER_LANE)).clamp(1, BUSY_THREADS / BLOCK);
    let count = width * operands.len();
    let partials =
        (count > 1).then(|| Buffer::allocate(out.place, Kind::F64, count)).transpose()?;
    let mut address = partials.as_ref().unwrap_or(out).on_gpu().address;
    for group in operands.chunk_by(|a, b| a.kind == b.kind).flat_map(|alike| alike.chunks(SLOTS)) {
        let mut arguments = [0; 2 + 2 * SLOTS];
        arguments[..2].copy_from_slice(&words![address, squares]);
        for (slot, &x) in arguments[2..].chunks_exact_mut(2).zip(group) {
            slot.copy_from_slice(&words![x.len, x]);
        }
        launch(out, ("totals", group[0].kind), [width as u32, group.len() as u32], &arguments)?;
        address += (width * group.len() * size_of::<f64>()) as u64;
    }
    let span = Span { outer: 1, len: count, inner: 1 };
    partials.map_or(Ok(()), |partials| reduce(Reduction::Sum, &partials, span, out))
}
