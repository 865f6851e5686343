//! Checks that a GPU can be used, and says what to do if not. cudarc would panic instead.

use cudarc::cublas::sys as cublas;
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};

use super::driver::{call, describe};
use crate::error::{Error, Result};

/// As the driver counts: 12040 is CUDA 12.4.
const NVCC_VERSION: i32 = number(env!("THORNDIKE_NVCC_VERSION"));
const OLDEST_DRIVER: i32 = 12_000;
/// The compute capability that the kernels were built for: 75 is 7.5.
const CAPABILITY: i32 = number(env!("THORNDIKE_CUDA_CAPABILITY"));

const fn number(digits: &str) -> i32 {
    match i32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("build.rs gives a number"),
    }
}

pub(super) fn unavailable(remedy: impl Into<String>) -> Error {
    Error::DeviceUnavailable { device: "Cuda", remedy: remedy.into() }
}

pub(super) fn device(index: usize) -> Result<CUdevice> {
    check_driver()?;
    let (mut count, mut device) = (0, 0);
    call!(cuDeviceGetCount(&mut count))?;
    if index >= count as usize {
        let found = match count {
            0 => return Err(no_gpu()),
            1 => "only GPU 0".into(),
            _ => format!("GPUs 0 to {}", count - 1),
        };
        return Err(unavailable(format!(
            "there is no GPU {index}: the driver shows {found}. Choose another index, or check CUDA_VISIBLE_DEVICES"
        )));
    }
    call!(cuDeviceGet(&mut device, index as i32))?;
    check_capability(index, device)?;
    check_cublas()?;
    Ok(device)
}

fn no_gpu() -> Error {
    unavailable("the NVIDIA driver shows no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
}

fn check_driver() -> Result<()> {
    // SAFETY: this only loads the driver's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(unavailable(
            "no NVIDIA driver was found (libcuda.so.1). Install one or, in a container, pass the GPU through",
        ));
    }
    // SAFETY: the library is there, and every version has this function.
    match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_SUCCESS => {}
        CUresult::CUDA_ERROR_NO_DEVICE => return Err(no_gpu()),
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            return Err(unavailable(
                "the libcuda.so that was found is the toolkit's stub. Take its `stubs` folder off LD_LIBRARY_PATH",
            ));
        }
        other => {
            let problem = describe(other);
            return Err(unavailable(format!(
                "the NVIDIA driver did not start: {problem}. Check that `nvidia-smi` works"
            )));
        }
    }
    let mut version = 0;
    call!(cuDriverGetVersion(&mut version))?;
    // A driver compiles only PTX that is no newer than itself.
    let needed = NVCC_VERSION.max(OLDEST_DRIVER);
    if version >= needed {
        return Ok(());
    }
    let [has, needs] = [version, needed].map(|v| format!("{}.{}", v / 1000, v % 1000 / 10));
    let rebuild = format!(", or rebuild with the nvcc of CUDA {has}");
    let rebuild = if version >= OLDEST_DRIVER { &rebuild } else { "" };
    Err(unavailable(format!(
        "the NVIDIA driver is too old: it supports CUDA {has}, and this build needs {needs}. Update the driver{rebuild}"
    )))
}

fn check_capability(index: usize, device: CUdevice) -> Result<()> {
    use CUdevice_attribute::*;
    let (mut major, mut minor) = (0, 0);
    call!(cuDeviceGetAttribute(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
    call!(cuDeviceGetAttribute(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
    if 10 * major + minor >= CAPABILITY {
        return Ok(());
    }
    Err(unavailable(format!(
        "GPU {index} has compute capability {major}.{minor}, and this build needs {}.{}. Rebuild with \
         THORNDIKE_CUDA_ARCH=compute_{major}{minor}, which below 7.5 takes the nvcc of CUDA 12",
        CAPABILITY / 10,
        CAPABILITY % 10
    )))
}

fn check_cublas() -> Result<()> {
    // SAFETY: this loads the library and looks up a name, the newest that we call, without using it.
    let usable = unsafe {
        cublas::is_culib_present()
            && cublas::culib().get::<unsafe extern "C" fn()>(b"cublasSetWorkspace_v2").is_ok()
    };
    if usable {
        return Ok(());
    }
    Err(unavailable(
        "cuBLAS 12 or 13 was not found (libcublas.so.13). Install the CUDA toolkit or \
         `pip install nvidia-cublas`, and put the library's folder on LD_LIBRARY_PATH",
    ))
}
