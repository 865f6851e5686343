//! Builds a Transformer, loads PyTorch's weights and runs it, without the standard library.
//! If any dependency linked that library, its panic handler would clash with the one here.

#![no_std]
#![no_main]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{c_char, c_int};

use thorndike_engine::prelude::*;

#[link(name = "c")]
#[link(name = "m")]
#[link(name = "gcc_s")]
unsafe extern "C" {
    fn aligned_alloc(alignment: usize, size: usize) -> *mut u8;
    fn free(pointer: *mut u8);
    fn printf(format: *const c_char, ...) -> c_int;
    safe fn abort() -> !;
}

struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

// SAFETY: C's allocator gives blocks of the requested size and alignment, and frees its own.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the padded size is a multiple of the alignment.
        unsafe { aligned_alloc(layout.align(), layout.pad_to_align().size()) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        // SAFETY: the pointer came from `alloc`.
        unsafe { free(pointer) }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// The prebuilt `alloc` names this, though nothing unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let dev = Cpu::default();
    let mut model = dev.build_module::<Transformer<16, 4, 3, 3, 8>, f32>();
    model.load_safetensors_bytes(include_bytes!("../fixtures/transformer.safetensors")).unwrap();
    let wave = dev.tensor::<[f32; 224]>(core::array::from_fn(|i| (i + 1) as f32)).sin();
    let target = wave.rows(0..160).reshape::<Rank3<2, 5, 16>>();
    for value in model.forward((wave.reshape::<Rank3<2, 7, 16>>(), target)).as_vec() {
        // SAFETY: the format takes one double.
        unsafe { printf(c"%.9g\n".as_ptr(), f64::from(value)) };
    }
    0
}
