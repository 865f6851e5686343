//! The CUDA backend.
//!
//! An op does not call the driver: it appends its launches to the GPU's [`Program`], which is
//! submitted after an optimiser's step, before a download, or when it is full. A program that keeps
//! coming back, word for word, is captured as a CUDA graph and replayed from then on. So host code
//! runs for every update, and no value can go stale inside a graph.
//!
//! A queue has one stream and its own memory, so memory can be reused as soon as its last launch is in the program.

mod blas;
mod conv;
mod driver;
mod escape;
mod graphs;
mod indices;
mod launch;
mod lease;
mod memory;
mod probe;
mod program;
mod queue;
mod recurrent;
mod staging;
mod words;

pub(crate) use escape::catching;
pub(super) use launch::{run, total};
pub(crate) use lease::with_own_queue;
pub(super) use memory::Memory;
pub use queue::CudaActivity;

use core::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use num_traits::AsPrimitive;

use super::{Buffer, Kind, Storage, for_kind};
use crate::error::Result;
use crate::shapes::Scalar;
use queue::Queue;

/// One queue of one GPU. It is opened once, and stays open for as long as the process lives.
pub struct Gpu {
    index: usize,
    /// Which of the GPU's queues this is.
    lease: usize,
    queue: Mutex<Queue>,
}

impl Gpu {
    pub(crate) fn open(index: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let lease = lease::current();
        if let Some(gpu) = open.iter().find(|gpu| (gpu.index, gpu.lease) == (index, lease)) {
            return Ok(gpu);
        }
        let queue = Mutex::new(Queue::new(probe::device(index)?)?);
        Ok(open.push_mut(Box::leak(Box::new(Self { index, lease, queue }))))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the work that has been queued.
    pub(crate) fn submit(&self) -> Result<()> {
        self.queue().submit()
    }

    /// Returns when all the work that has been queued is done.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.queue().synchronize()
    }

    pub(crate) fn activity(&self) -> CudaActivity {
        self.queue().activity
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({})", self.index)
    }
}

impl Buffer {
    fn on_gpu(&self) -> &Memory {
        match &self.storage {
            Storage::Cuda(memory) => memory,
            Storage::Host(_) => unreachable!("a kernel's operands are in one place"),
        }
    }
}

/// Overwrites `out` from element `first` on.
pub(super) fn upload<H: Scalar>(values: &[H], first: usize, out: &mut Buffer) -> Result<()> {
    fn cast<H: Scalar, T: Pod>(values: &[H], staged: &mut [u8])
    where
        f64: AsPrimitive<T>,
    {
        for (staged, value) in bytemuck::cast_slice_mut::<_, T>(staged).iter_mut().zip(values) {
            *staged = value.widen().as_();
        }
    }
    assert!(first + values.len() <= out.len);
    indices::note_upload(values, out);
    let (memory, size) = (out.on_gpu(), out.kind.bytes());
    let mut address = memory.address + (first * size) as u64;
    for values in values.chunks(staging::LARGEST_PART / size) {
        let fill = &mut |staged: &mut [u8]| for_kind!(out.kind, T => cast::<H, T>(values, staged));
        memory.gpu.queue().upload(address, values.len() * size, fill)?;
        address += (values.len() * size) as u64;
    }
    Ok(())
}

/// The elements of all the buffers, one after another. They share a GPU and a kind, and are
/// fetched with one wait if they are small.
pub(super) fn download<H: Scalar>(buffers: &[&Buffer]) -> Result<Vec<H>> {
    let mut values = Vec::with_capacity(buffers.iter().map(|buffer| buffer.len).sum());
    let Some(first) = buffers.first() else { return Ok(values) };
    let sources = buffers.iter().map(|x| (x.on_gpu().address, x.len * x.kind.bytes()));
    first.on_gpu().gpu.queue().download(&sources.collect::<Vec<_>>(), &mut |bytes| {
        for_kind!(first.kind, T => {
            values.extend(bytemuck::cast_slice::<_, T>(bytes).iter().map(|x| H::narrow(x.as_())));
        });
    })?;
    Ok(values)
}
