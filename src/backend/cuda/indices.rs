//! Refuses an index outside its axis at once, as the CPU does, and nearly always without waiting for
//! the GPU: the host keeps a bound on what each buffer of u32s holds.

use crate::backend::{Buffer, Kernel, Kind, Storage};
use crate::error::{Error, Result};
use crate::shapes::Scalar;

fn set_largest(out: &mut Buffer, largest: u32) {
    if let Storage::Cuda(memory) = &mut out.storage {
        memory.largest = largest;
    }
}

pub(super) fn note_upload<H: Scalar>(values: &[H], out: &mut Buffer) {
    if out.kind == Kind::U32 {
        let kept = if values.len() == out.len { 0 } else { out.on_gpu().largest };
        set_largest(out, values.iter().map(|value| value.widen() as u32).fold(kept, u32::max));
    }
}

pub(super) fn note_kernel(kernel: &Kernel<'_>, out: &mut Buffer) {
    if out.kind != Kind::U32 {
        return;
    }
    let largest = match *kernel {
        Kernel::Fill { value } => value as u32,
        Kernel::ArgMax { len, .. } => (len - 1) as u32,
        Kernel::Copy { x }
        | Kernel::Extract { x, .. }
        | Kernel::Transpose { x, .. }
        | Kernel::Broadcast { x, .. }
        | Kernel::Gather { x, .. } => x.on_gpu().largest,
        Kernel::AccumulateSection { x, .. } => {
            out.on_gpu().largest.saturating_add(x.on_gpu().largest)
        }
        _ => u32::MAX,
    };
    set_largest(out, largest);
}

pub(super) fn check(op: &'static str, index: &Buffer, len: usize) -> Result<()> {
    if index.len == 0 || (index.on_gpu().largest as usize) < len {
        return Ok(());
    }
    match super::download::<u32>(&[index])?.into_iter().find(|&index| index as usize >= len) {
        Some(index) => Err(Error::IndexOutOfRange { op, index: index as usize, len }),
        None => Ok(()),
    }
}
