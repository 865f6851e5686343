//! All that one GPU's lock guards: the program that is being written, and the way to run it.

use cudarc::driver::sys::CUdevice;

use super::driver::{Driver, call};
use super::escape::escape;
use super::graphs::Graphs;
use super::memory::Allocator;
use super::program::Program;
use super::staging::{Downloads, Uploads};
use crate::error::{Error, Result};

/// A longer program would keep the GPU idle while it is written.
const MOST_LAUNCHES: usize = 1024;

/// What has been asked of a GPU's queue so far. It shows whether a loop is being replayed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CudaActivity {
    /// Kernels and matrix products that were launched one by one.
    pub launches: u64,
    /// CUDA graphs that were launched.
    pub replays: u64,
    /// Kernels and matrix products that ran as part of those graphs.
    pub replayed_launches: u64,
    /// Times that the host waited for the GPU to finish, as it must to read a tensor.
    pub waits: u64,
}

pub(super) struct Queue {
    pub activity: CudaActivity,
    pub allocator: Allocator,
    driver: Driver,
    program: Program,
    /// `None` under THORNDIKE_CUDA_EAGER.
    graphs: Option<Graphs>,
    uploads: Uploads,
    downloads: Downloads,
    /// Once work has been lost, no later result can be trusted.
    failure: Option<Error>,
}

// SAFETY: the driver's handles and pinned memory may be used from any thread, one at a time, once
// the context is current there. `guarded` sees to that.
unsafe impl Send for Queue {}

impl Queue {
    pub fn new(device: CUdevice) -> Result<Self> {
        let eager = std::env::var_os("THORNDIKE_CUDA_EAGER")
            .is_some_and(|value| !value.is_empty() && value != "0");
        Ok(Self {
            driver: Driver::new(device)?,
            activity: CudaActivity::default(),
            allocator: Allocator::new(eager),
            program: Program::default(),
            graphs: (!eager).then(Graphs::default),
            uploads: Uploads::new()?,
            downloads: Downloads::new()?,
            failure: None,
        })
    }

    /// The program, with room for a launch.
    pub fn program(&mut self) -> Result<&mut Program> {
        if self.program.launches.len() >= MOST_LAUNCHES || self.failure.is_some() {
            self.submit()?;
        }
        Ok(&mut self.program)
    }

    pub fn submit(&mut self) -> Result<()> {
        self.guarded(|Self { program, driver, graphs, uploads, activity, .. }| {
            uploads.send(driver.stream)?;
            let launches = program.launches.len() as u64;
            if graphs.as_mut().map_or(Ok(false), |graphs| graphs.replay(program, driver))? {
                activity.replays += 1;
                activity.replayed_launches += launches;
            } else {
                driver.issue(program)?;
                activity.launches += launches;
            }
            program.clear();
            Ok(())
        })
    }

    pub fn synchronize(&mut self) -> Result<()> {
        self.submit()?;
        self.activity.waits += 1;
        self.guarded(|queue| call!(cuStreamSynchronize(queue.driver.stream)))
    }

    /// `fill` writes the bytes, of which there are at most `LARGEST_PART`.
    pub fn upload(
        &mut self,
        address: u64,
        bytes: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> Result<()> {
        if !self.uploads.has_room(bytes) {
            self.submit()?;
        }
        self.program()?;
        fill(self.uploads.pack(&mut self.program, address, bytes));
        Ok(())
    }

    pub fn download(
        &mut self,
        sources: &[(u64, usize)],
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        self.submit()?;
        self.activity.waits +=
            self.guarded(|queue| queue.downloads.fetch(sources, queue.driver.stream, take))?;
        Ok(())
    }

    /// An address, and the size that it must be given back with.
    pub fn allocate(&mut self, bytes: usize) -> Result<(u64, usize)> {
        let size = self.allocator.size_for(bytes);
        if let Some(address) = self.allocator.reuse(size) {
            return Ok((address, size));
        }
        self.driver.enter()?;
        let address = Driver::allocate(size).or_else(|_| {
            // Spare blocks may still be named by launches that have not run.
            self.synchronize()?;
            self.allocator.drain().try_for_each(|address| call!(cuMemFree_v2(address)))?;
            Driver::allocate(size)
        });
        match address {
            Err(Error::OutOfGpuMemory { free, total, .. }) => {
                Err(Error::OutOfGpuMemory { bytes, free, total })
            }
            other => other.map(|address| (address, size)),
        }
    }

    fn guarded<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        if let Some(failure) = &self.failure {
            return Err(escape(failure.clone()));
        }
        let result = self.driver.enter().and_then(|()| work(self));
        result.inspect_err(|error| self.failure = Some(error.clone())).map_err(escape)
    }
}
