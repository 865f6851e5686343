//! Once warm, training allocates nothing. This needs an allocator, and so a binary, of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_engine::prelude::*;

struct Counting;

static COUNT: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.fetch_add(1, Relaxed);
        // SAFETY: the caller's contract is the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from the system allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// One test, since another that ran beside it would add to the count.
#[test]
fn warm_training_allocates_nothing() {
    let dev = Cpu::default().with_threads(NonZeroUsize::MIN);
    a_thousand_accumulations_and_updates(&dev);
    convolutions_and_recurrent_layers(&dev);
}

fn convolutions_and_recurrent_layers(dev: &Cpu) {
    type Images = (Conv2D<3, 8, 3, 1, 1>, Tanh, Conv2D<8, 4, 2>, ReLU, Flatten2D);
    let mut model = dev.build_module::<(Images, GRU<64, 5>, LSTM<5, 3>), f32>();
    let mut adam = Adam::new(&model, Default::default());
    let x: Tensor<Rank4<6, 3, 5, 5>> = dev.sample_normal();
    let mut train = |updates| {
        for _ in 0..updates {
            let gradients = model.forward(x.trace()).sum::<Rank0, _>().backward();
            adam.update(&mut model, &gradients).unwrap();
        }
        COUNT.load(Relaxed)
    };
    assert_eq!(train(3), train(20));
}

fn a_thousand_accumulations_and_updates(dev: &Cpu) {
    let mut model = dev.build_module::<(Linear<4, 32>, Tanh, Linear<32, 1>), f32>();
    let mut adam = Adam::new(&model, Default::default());
    let x: Tensor<Rank2<200, 4>> = dev.sample_normal();
    let mut total = Gradients::default();
    let mut train = |updates| {
        for _ in 0..updates {
            let losses = |rows| Ok((model.forward(x.rows(rows).taped()).sum::<(usize,), _>(), ()));
            total.accumulate(dev.batch_gradients(200, losses).unwrap().gradients);
            adam.update(&mut model, &total).unwrap();
        }
        COUNT.load(Relaxed)
    };
    let warm = train(3);
    assert!(warm > 0);
    assert_eq!(train(1000), warm);
}
