//! Once warm, no agent allocates a tensor buffer, and its other allocations do not grow. This needs
//! an allocator, and so a binary, of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_agents::{AgentConfig, Trainer, TrainerSettings, dqn::Dqn, ppo::Ppo, sac::Sac};
use thorndike_envs::native::{CartPole, Pendulum};
use thorndike_envs::{EnvConfig, VecEnv};

/// Counts small objects, and then allocations aligned to a cache line, as only tensor buffers are.
struct Counting([AtomicUsize; 2]);

#[global_allocator]
static COUNTS: Counting = Counting([const { AtomicUsize::new(0) }; 2]);

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0[usize::from(layout.align() == 64)].fetch_add(1, Relaxed);
        // SAFETY: the caller's contract is the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from the system allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// In the first `steps`, and in as many again: the small objects for each update, and the buffers.
fn allocations(env: impl EnvConfig, agent: &dyn AgentConfig, steps: u64) -> [[usize; 2]; 2] {
    let mut settings = TrainerSettings::new(2 * steps);
    settings.threads = Some(NonZeroUsize::MIN);
    let envs = VecEnv::builder(move || env.build()).num_envs(4);
    let mut trainer = Trainer::new(&envs, agent, &settings).unwrap();
    [steps, 2 * steps].map(|end| {
        let updates = trainer.updates();
        COUNTS.0.iter().for_each(|count| count.store(0, Relaxed));
        while trainer.steps() < end {
            trainer.iterate().unwrap();
        }
        assert!(trainer.updates() >= updates + 100);
        let [objects, buffers] = COUNTS.0.each_ref().map(|count| count.load(Relaxed));
        [objects / (trainer.updates() - updates) as usize, buffers]
    })
}

#[test]
fn acting_and_updating_allocate_no_buffer_once_warm() {
    let counts = [
        allocations(CartPole::default(), &Dqn::default(), 3000),
        allocations(Pendulum::default(), &Ppo::default(), 16_384),
        allocations(Pendulum::default(), &Sac::default(), 240),
    ];
    // These ceilings are in docs/performance.md.
    for ([[_, cold], [objects, warm]], ceiling) in counts.into_iter().zip([70, 80, 450]) {
        assert!(cold > 0 && warm == 0 && objects <= ceiling, "{counts:?}");
    }
    println!("{counts:?}");
}
