//! The device that every example runs on.

#[cfg(not(any(feature = "cblas", feature = "cuda")))]
pub type Dev = thorndike_engine::tensor::Cpu;
#[cfg(all(feature = "cblas", not(feature = "cuda")))]
pub type Dev = thorndike_engine::tensor::Blas;
#[cfg(feature = "cuda")]
pub type Dev = thorndike_engine::tensor::Cuda;
