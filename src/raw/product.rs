//! Matrix products, alone or as a whole dense layer.

use super::{Lent, Op, Origin, Raw};
use crate::backend::{Buffer, Kernel, Matrix, Product, Reduction, Span, Unary};
use crate::error::{Error, Result};

/// `activation(x · weight + bias)`, where `x` is `[m, k]` and `weight` is `[k, n]`, or both are
/// stacks of such matrices.
#[derive(Clone, Copy)]
pub(super) struct Dense {
    sizes: [usize; 3],
    activation: Option<Unary>,
}

impl Raw {
    /// `self` is `[..., k]`, `weight` is `[k, n]` and `bias` is `[n]`. The activation must be one
    /// whose gradient needs only its output.
    pub fn dense(
        self,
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
        let y = self.buffer().resized(dims.elements(), Kernel::Gemm(product))?;
        if !(self.tracked || lent_weight.is_tracked() || lent_bias.is_some_and(Lent::is_tracked)) {
            return Ok(Self::new(y, dims));
        }
        let op = Op::Dense(Dense { sizes, activation });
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
        Ok(Self::derived(y, dims, Op::Dense(Dense { sizes, activation: None }), [self, other]))
    }
}

impl Dense {
    pub fn activation(self) -> Option<Unary> {
        self.activation
    }

    /// `dz` is the gradient of `x · weight + bias`, before the activation.
    pub fn gradient<'a>(self, origin: &'a Origin, operand: usize, dz: &'a Buffer) -> Kernel<'a> {
        let [m, k, n] = self.sizes;
        let [x, weight] = [0, 1].map(|index| Matrix::transposed(origin.operand(index)));
        match operand {
            0 => Kernel::Gemm(Product::bare(Matrix::plain(dz), weight, [m, n, k])),
            1 => Kernel::Gemm(Product::bare(x, Matrix::plain(dz), [k, m, n])),
            _ => Kernel::Reduce {
                op: Reduction::Sum,
                x: dz,
                span: Span { outer: 1, len: m, inner: n },
            },
        }
    }
}
