//! Matrix products by cuBLAS.

use core::ptr::null_mut;

use cudarc::cublas::sys::{self, cublasHandle_t, cublasMath_t, cublasOperation_t, cublasStatus_t};
use cudarc::driver::sys::CUstream;

use super::driver::Driver;
use super::probe::unavailable;
use crate::backend::{Kind, Matrix};
use crate::error::{Error, Result};

/// What NVIDIA advises for Hopper, and more than older cards need.
const WORKSPACE_BYTES: usize = 32 << 20;

/// `pairs` row-major products of `[m, k]` with `[k, n]`. No size is zero.
#[derive(Clone, PartialEq)]
pub(super) struct Gemm {
    pub kind: Kind,
    pub a: Matrix<u64>,
    pub b: Matrix<u64>,
    pub out: u64,
    pub sizes: [i32; 3],
    pub pairs: i32,
}

pub(super) struct Cublas(cublasHandle_t);

fn check(op: &'static str, status: cublasStatus_t) -> Result<()> {
    status.result().map_err(|_| Error::DeviceFailed { op, problem: format!("{status:?}") })
}

impl Cublas {
    pub fn new(stream: CUstream) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: `probe` has found the library, and the pointer is to a local.
        check("cublasCreate", unsafe { sys::cublasCreate_v2(&mut handle) }).map_err(|error| {
            unavailable(format!("{error}. Check that cuBLAS is no newer than the driver, and that the GPU has memory free"))
        })?;
        // With a workspace of ours, cuBLAS allocates nothing during a capture, and picks its
        // algorithm the same way in and out of one.
        let workspace = Driver::allocate(WORKSPACE_BYTES)? as *mut _;
        // SAFETY: the handle, the stream and the workspace are never freed.
        unsafe {
            // Setting the stream resets the workspace, so it comes first.
            check("cublasSetStream", sys::cublasSetStream_v2(handle, stream.cast()))?;
            check(
                "cublasSetWorkspace",
                sys::cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES),
            )?;
            // The whole of f32, never TF32.
            check(
                "cublasSetMathMode",
                sys::cublasSetMathMode(handle, cublasMath_t::CUBLAS_DEFAULT_MATH),
            )?;
        }
        Ok(Self(handle))
    }

    /// To column-major cuBLAS, a row-major matrix is its transpose. So it is asked for `bᵀ · aᵀ`.
    pub fn multiply(
        &self,
        &Gemm { kind, a, b, out, sizes: [m, k, n], pairs }: &Gemm,
    ) -> Result<()> {
        let side = |matrix: Matrix<u64>, rows: i32, columns: i32| {
            let stride = i64::from(rows) * i64::from(columns);
            if matrix.transposed {
                (cublasOperation_t::CUBLAS_OP_T, rows, stride)
            } else {
                (cublasOperation_t::CUBLAS_OP_N, columns, stride)
            }
        };
        let ((a_op, a_lead, a_stride), (b_op, b_lead, b_stride)) = (side(a, m, k), side(b, k, n));
        let out_stride = i64::from(m) * i64::from(n);
        macro_rules! multiply {
            ($float:ty: $one:ident, $many:ident) => {{
                let [a, b, out] = [a.data, b.data, out].map(|address| address as *mut $float);
                // SAFETY: the buffers have these sizes. cuBLAS reads the two factors before it
                // returns, even in a capture, and with the second at zero it does not read `out`.
                unsafe {
                    if pairs == 1 {
                        sys::$one(
                            self.0, b_op, a_op, n, m, k, &1.0, b, b_lead, a, a_lead, &0.0, out, n,
                        )
                    } else {
                        sys::$many(
                            self.0, b_op, a_op, n, m, k, &1.0, b, b_lead, b_stride, a, a_lead,
                            a_stride, &0.0, out, n, out_stride, pairs,
                        )
                    }
                }
            }};
        }
        let status = match kind {
            Kind::F64 => multiply!(f64: cublasDgemm_v2, cublasDgemmStridedBatched),
            _ => multiply!(f32: cublasSgemm_v2, cublasSgemmStridedBatched),
        };
        check("cublasGemm", status)
    }
}
