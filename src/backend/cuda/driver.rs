//! The driver's context, stream and module, and the calls that run launches on them.

use core::ffi::c_void;
use core::ptr::null_mut;
use std::collections::HashMap;
use std::ffi::CString;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUfunction, CUmodule, CUresult, CUstream};

use super::blas::Cublas;
use super::probe::unavailable;
use super::program::{BLOCK, Function, Launch, Program};
use crate::error::{Error, Result};

const PTX: &str = concat!(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")), "\0");

/// Calls the driver. A failure is an error that names the function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: `probe` has found a driver with this function. Callers pass handles that the
        // driver gave them, and pointers that stay valid for as long as it uses them.
        let status = unsafe { cudarc::driver::sys::$function($($argument),*) };
        super::driver::check(stringify!($function), status)
    }};
}

pub(super) use call;

pub(super) fn check(function: &'static str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(Error::DeviceFailed { op: function, problem: describe(status) }),
    }
}

pub(super) fn describe(status: CUresult) -> String {
    match DriverError(status).error_string() {
        Ok(text) => format!("{} ({status:?})", text.to_string_lossy()),
        Err(_) => format!("{status:?}"),
    }
}

pub(super) struct Driver {
    context: CUcontext,
    pub stream: CUstream,
    module: CUmodule,
    functions: HashMap<Function, CUfunction>,
    cublas: Cublas,
}

impl Driver {
    pub fn new(device: CUdevice) -> Result<Self> {
        let (mut context, mut stream, mut module) = (null_mut(), null_mut(), null_mut());
        // The primary context is the one that cuBLAS works in.
        call!(cuDevicePrimaryCtxRetain(&mut context, device)).map_err(|error| {
            unavailable(format!(
                "{error}. Check with `nvidia-smi` whether another program has taken the GPU"
            ))
        })?;
        call!(cuCtxSetCurrent(context))?;
        // The default stream cannot be captured, and a blocking one would be tied to it.
        call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        call!(cuModuleLoadData(&mut module, PTX.as_ptr().cast()))?;
        Ok(Self {
            context,
            stream,
            module,
            functions: HashMap::new(),
            cublas: Cublas::new(stream)?,
        })
    }

    /// A context is current for one thread, which may last have used another GPU.
    pub fn enter(&self) -> Result<()> {
        call!(cuCtxSetCurrent(self.context))
    }

    /// A multiple of 256. `bytes` is not zero.
    pub fn allocate(bytes: usize) -> Result<u64> {
        // Beyond its address space, the driver may call the size invalid instead.
        if bytes.ilog2() >= 47 {
            return Err(Self::out_of_memory(bytes));
        }
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Self::out_of_memory(bytes)),
            status => check("cuMemAlloc", status).map(|()| address),
        }
    }

    pub fn out_of_memory(bytes: usize) -> Error {
        let (mut free, mut total) = (0, 0);
        let asked = call!(cuMemGetInfo_v2(&mut free, &mut total));
        asked.err().unwrap_or(Error::OutOfGpuMemory { bytes, free, total })
    }

    /// Puts each launch on the stream.
    pub fn issue(&mut self, program: &Program) -> Result<()> {
        program.launches.iter().try_for_each(|launch| match launch {
            Launch::Kernel { function, grid, words } => {
                self.launch(*function, *grid, &program.words[words.clone()])
            }
            Launch::Gemm(gemm) => self.cublas.multiply(gemm),
        })
    }

    fn launch(&mut self, function: Function, [x, y]: [u32; 2], words: &[u64]) -> Result<()> {
        let (function, bytes) = (self.function(function)?, size_of_val(words));
        // The driver copies the arguments before it returns, and does not write to them.
        let mut arguments = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize as *mut c_void,
            words.as_ptr().cast_mut().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize as *mut c_void,
            (&raw const bytes).cast_mut().cast(),
            null_mut(),
        ];
        let (block, extra) = (BLOCK as u32, arguments.as_mut_ptr());
        call!(cuLaunchKernel(function, x, y, 1, block, 1, 1, 0, self.stream, null_mut(), extra))
    }

    fn function(&mut self, function @ (family, kind): Function) -> Result<CUfunction> {
        if let Some(&found) = self.functions.get(&function) {
            return Ok(found);
        }
        let name =
            CString::new(format!("{family}_{kind:?}").to_lowercase()).expect("a name has no NUL");
        let mut found = null_mut();
        call!(cuModuleGetFunction(&mut found, self.module, name.as_ptr()))?;
        self.functions.insert(function, found);
        Ok(found)
    }
}
