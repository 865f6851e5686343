//! The device that every example runs on.

#[cfg(not(feature = "cblas"))]
pub type Dev = thorndike_engine::tensor::Cpu;
#[cfg(feature = "cblas")]
pub type Dev = thorndike_engine::tensor::Blas;
