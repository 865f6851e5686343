//! Once warm, no agent allocates a tensor buffer. This needs an allocator, and so a binary, of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_agents::{AgentConfig, Trainer, TrainerSettings, dqn::Dqn, ppo::Ppo, sac::Sac};
use thorndike_envs::native::{CartPole, Pendulum};
use thorndike_envs::{EnvConfig, VecEnv};

/// Counts allocations that are aligned to a cache line, as only tensor buffers are.
struct CountBuffers(AtomicUsize);

#[global_allocator]
static BUFFERS: CountBuffers = CountBuffers(AtomicUsize::new(0));

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for CountBuffers {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(usize::from(layout.align() == 64), Relaxed);
        // SAFETY: the caller's contract is the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from the system allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The buffers allocated in the first `steps`, and in as many again.
fn allocations(env: impl EnvConfig, agent: &dyn AgentConfig, steps: u64) -> [usize; 2] {
    let mut settings = TrainerSettings::new(2 * steps);
    settings.threads = Some(NonZeroUsize::MIN);
    let envs = VecEnv::builder(move || env.build()).num_envs(4);
    let mut trainer = Trainer::new(&envs, agent, &settings).unwrap();
    [steps, 2 * steps].map(|end| {
        let (before, updates) = (BUFFERS.0.load(Relaxed), trainer.updates());
        while trainer.steps() < end {
            trainer.iterate().unwrap();
        }
        assert!(trainer.updates() >= updates + 100);
        BUFFERS.0.load(Relaxed) - before
    })
}

#[test]
fn acting_and_updating_allocate_no_buffer_once_warm() {
    let counts = [
        allocations(CartPole::default(), &Dqn::default(), 3000),
        allocations(Pendulum::default(), &Ppo::default(), 16_384),
        allocations(Pendulum::default(), &Sac::default(), 240),
    ];
    assert!(counts.iter().all(|&[cold, warm]| cold > 0 && warm == 0), "{counts:?}");
}
