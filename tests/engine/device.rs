//! The dtype and the device that the test bodies run on. Only this file knows of the features.

use thorndike_engine::prelude::*;

#[cfg(not(feature = "test-f64"))]
pub type TestDtype = f32;
#[cfg(feature = "test-f64")]
pub type TestDtype = f64;

#[cfg(not(any(feature = "cblas", feature = "test-cuda")))]
pub type TestDevice = Cpu;
#[cfg(all(feature = "cblas", not(feature = "test-cuda")))]
pub type TestDevice = Blas;
#[cfg(feature = "test-cuda")]
pub type TestDevice = Cuda;

/// [`TestDevice`] as a run-time choice.
pub fn any_device(seed: u64, precision: Precision) -> AnyDevice {
    let cpu = Cpu::seed_from_u64(seed);
    if cfg!(feature = "test-cuda") {
        AnyDevice::cuda(0, cpu, precision).unwrap()
    } else if cfg!(feature = "cblas") {
        AnyDevice::blas(cpu, precision).unwrap()
    } else {
        AnyDevice::cpu(cpu, precision)
    }
}

pub type TestTensor<S, T = NoneTape> = Tensor<S, TestDtype, TestDevice, T>;

/// What rounding may add to a short sum in [`TestDtype`].
pub const TOLERANCE: f64 =
    500.0 * if size_of::<TestDtype>() == 4 { f32::EPSILON as f64 } else { f64::EPSILON };

pub fn values<S: Shape, T: Tape>(x: &TestTensor<S, T>) -> Vec<f64> {
    x.clone().to_dtype::<f64>().as_vec()
}
