//! Dense layers. A layer that is applied to the result of another joins its node, so a whole run of
//! them is one node, with one loop for its backward pass.

use super::graph::Operand;
use super::{Lent, Op, Origin, Raw};
use crate::backend::{Buffer, Kernel, Matrix, Product, Reduction, Span, Unary};
use crate::error::{Error, Result};
use crate::pooled::{List, Shared};

/// `activation(x · weight + bias)`, where `x` is `[m, k]` and `weight` is `[k, n]`, or both are
/// stacks of such matrices.
pub(super) struct Dense {
    sizes: [usize; 3],
    activation: Option<Unary>,
    /// The first layer's is the node's operand.
    x: Option<Buffer>,
    /// The weight and perhaps a bias. The first layer's are the node's operands, since they alone
    /// may have origins.
    parameters: [Option<Operand>; 2],
}

impl Raw {
    /// `self` is `[..., k]`, `weight` is `[k, n]` and `bias` is `[n]`. The activation must be one
    /// whose gradient needs only its output.
    pub fn dense(
        mut self,
        name: &'static str,
        lent_weight: Lent<'_>,
        lent_bias: Option<Lent<'_>>,
        activation: Option<Unary>,
    ) -> Result<Self> {
        let (weight, bias) = (lent_weight.raw, lent_bias.map(|bias| bias.raw));
        let ((m, k), n) = (self.dims.rows_and_columns(), weight.dims[1]);
        if k != weight.dims[0] {
            return Err(Error::shapes(name, &self.dims, &weight.dims));
        }
        self.check_kind(name, weight)?;
        if let Some(bias) = bias {
            if bias.buffer().len() != n {
                return Err(Error::shapes(name, &weight.dims, &bias.dims));
            }
            self.check_kind(name, bias)?;
        }
        let dims = self.dims.with(self.dims.len() - 1, n);
        let sizes = [m, k, n];
        let bare =
            Product::bare(Matrix::plain(self.buffer()), Matrix::plain(weight.buffer()), sizes);
        let product = Product { bias: bias.map(Self::buffer), activation, ..bare };
        let y = self.buffer().resized(m.saturating_mul(n), Kernel::Gemm(product))?;
        if !(self.tracked || lent_weight.is_tracked() || lent_bias.is_some_and(Lent::is_tracked)) {
            return Ok(Self::new(y, dims));
        }
        let are_leaves =
            weight.value.depth() == 0 && bias.is_none_or(|bias| bias.value.depth() == 0);
        if let Some(value) = Shared::get_mut(&mut self.value).filter(|_| are_leaves)
            && let Some(Origin { op: Op::Dense(run), .. }) = &mut value.origin
            && run[0].sizes[0] == m
            && run[0].sizes[0] * run[run.len() - 1].sizes[2] == value.buffer.len()
        {
            let x = Some(core::mem::replace(&mut value.buffer, y));
            let parameters = [Some(lent_weight), lent_bias].map(|it| Some(it?.owned().into()));
            run.push(Dense { sizes, activation, x, parameters });
            return Ok(Self { dims, ..self });
        }
        let op = Dense::first(sizes, activation);
        Ok(match lent_bias {
            Some(bias) => Self::derived(y, dims, op, [self, lent_weight.owned(), bias.owned()]),
            None => Self::derived(y, dims, op, [self, lent_weight.owned()]),
        })
    }

    /// `self` is `[..., m, k]`, and `other` is `[k, n]` or has a matrix for each of `self`'s.
    pub fn matmul(self, other: Self) -> Result<Self> {
        let stacked = other.dims.len() - 2;
        if stacked == 0 {
            return self.dense("matmul", other.lent(), None, None);
        }
        let sizes @ [_, k, n] =
            [self.dims[stacked], self.dims[stacked + 1], other.dims[stacked + 1]];
        if self.dims[..stacked] != other.dims[..stacked] || k != other.dims[stacked] {
            return Err(Error::shapes("matmul", &self.dims, &other.dims));
        }
        self.check_kind("matmul", &other)?;
        let dims = self.dims.with(stacked + 1, n);
        let product =
            Product::bare(Matrix::plain(self.buffer()), Matrix::plain(other.buffer()), sizes);
        let y = self.buffer().resized(dims.elements(), Kernel::Gemm(product))?;
        Ok(Self::derived(y, dims, Dense::first(sizes, None), [self, other]))
    }
}

impl Dense {
    fn first(sizes: [usize; 3], activation: Option<Unary>) -> Op {
        let mut run = List::with_capacity(4);
        run.push(Self { sizes, activation, x: None, parameters: [None, None] });
        Op::Dense(run)
    }

    fn parameters<'a>(&'a self, origin: &'a Origin) -> [Option<&'a Operand>; 2] {
        let own = if self.x.is_some() { &self.parameters[..] } else { &origin.operands[1..] };
        [own[0].as_ref(), own[1].as_ref()]
    }
}

/// Takes `dy` back through a run whose result is `y`, and delivers each tracked operand's gradient.
pub(super) fn backward<'a>(
    (run, origin): (&'a [Dense], &'a Origin),
    y: &'a Buffer,
    mut dy: Buffer,
    mut deliver: impl FnMut(&'a Operand, Buffer) -> Result<()>,
) -> Result<()> {
    let input = origin.operands[0].as_ref().expect("the op has an input");
    let all_rows = run[0].sizes[0];
    let rows = rows_that_matter(run, origin, &dy)?;
    let span = |inner| Span { outer: 1, len: all_rows, inner };
    let pick = |x: &Buffer, index: &Buffer, width: usize| {
        let kernel = Kernel::Gather { op: "linear", x, index, span: span(width) };
        x.resized(index.len() * width, kernel)
    };
    let m = rows.as_ref().map_or(all_rows, Buffer::len);
    if let Some(rows) = &rows {
        dy = pick(&dy, rows, dy.len() / all_rows)?;
    }
    if let Some(op) = run[run.len() - 1].activation {
        let picked = rows.as_ref().map(|rows| pick(y, rows, y.len() / all_rows)).transpose()?;
        let y = picked.as_ref().unwrap_or(y);
        dy.run(Kernel::UnaryGradient { op, x: y, y })?;
    }
    for (index, layer) in run.iter().enumerate().rev() {
        let ([_, k, n], x) = (layer.sizes, layer.x.as_ref().unwrap_or(&input.value.buffer));
        let [weight, bias] = layer.parameters(origin);
        let weight = weight.expect("a layer has a weight");
        if let Some(bias) = bias.filter(|bias| bias.tracked) {
            let span = Span { outer: 1, len: m, inner: n };
            deliver(bias, dy.resized(n, Kernel::Reduce { op: Reduction::Sum, x: &dy, span })?)?;
        }
        let weights = &weight.value.buffer;
        if weight.tracked {
            let product = Product::bare(Matrix::transposed(x), Matrix::plain(&dy), [k, m, n]);
            deliver(weight, weights.sibling(Kernel::Gemm(product))?)?;
        }
        if layer.x.is_none() && !input.tracked {
            return Ok(());
        }
        let activation = index.checked_sub(1).and_then(|before| run[before].activation);
        let picked = activation.and(rows.as_ref()).map(|rows| pick(x, rows, k)).transpose()?;
        let slope = activation.map(|op| (op, picked.as_ref().unwrap_or(x)));
        let bare = Product::bare(Matrix::plain(&dy), Matrix::transposed(weights), [m, n, k]);
        let len = if rows.is_some() { m * k } else { x.len() };
        dy = dy.resized(len, Kernel::Gemm(Product { slope, ..bare }))?;
    }
    if let Some(index) = &rows {
        dy = input.value.buffer.sibling(Kernel::Scatter {
            x: &dy,
            index,
            span: span(run[0].sizes[1]),
        })?;
    }
    deliver(input, dy)
}

/// Through frozen layers, a row whose gradient is zero stays zero and adds to no sum. That is half
/// of the rows of each of two critics whose minimum is taken. Gives the others, if that saves work.
fn rows_that_matter(run: &[Dense], origin: &Origin, dy: &Buffer) -> Result<Option<Buffer>> {
    let is_frozen = |layer: &Dense| layer.parameters(origin).iter().flatten().all(|it| !it.tracked);
    let [rows, _, width] = run[run.len() - 1].sizes;
    if run.len() < 2 || dy.len() == 0 || rows > u32::MAX as usize || !run.iter().all(is_frozen) {
        return Ok(None);
    }
    let nonzero = dy.known_nonzero_rows(width).transpose()?;
    Ok(nonzero.filter(|nonzero| (1..=rows / 4 * 3).contains(&nonzero.len())))
}
