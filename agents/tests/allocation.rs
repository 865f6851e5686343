//! Once warm, no agent allocates anything as it acts and updates. This needs an allocator, and so a
//! binary, of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_agents::network::{LayerSpec, Relu, mlp};
use thorndike_agents::{
    AgentConfig, Trainer, TrainerSettings, dqn::Dqn, ppo::Ppo, pqn::Pqn, sac::Sac, td3::Td3,
};
use thorndike_envs::native::{CartPole, MountainCar, Pendulum};
use thorndike_envs::{EnvConfig, VecEnv};

struct Counting(AtomicUsize);

#[global_allocator]
static COUNT: Counting = Counting(AtomicUsize::new(0));

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        // SAFETY: the caller's contract is the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from the system allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many of the iterations that update, among the last quarter of `steps`, allocate at all; and
/// how many there are.
fn allocating(
    env: impl EnvConfig,
    agent: &dyn AgentConfig,
    steps: u64,
    threads: usize,
) -> [u32; 2] {
    let mut settings = TrainerSettings::new(steps);
    settings.threads = NonZeroUsize::new(threads);
    let envs = VecEnv::builder(move || env.build()).num_envs(4);
    let mut trainer = Trainer::new(&envs, agent, &settings).unwrap();
    assert!(COUNT.0.load(Relaxed) > 0);
    let [mut allocating, mut all] = [0; 2];
    while trainer.steps() < steps {
        let (count, updates) = (COUNT.0.load(Relaxed), trainer.updates());
        trainer.iterate().unwrap();
        if trainer.steps() > steps / 4 * 3 && trainer.updates() > updates {
            allocating += u32::from(COUNT.0.load(Relaxed) > count);
            all += 1;
        }
    }
    [allocating, all]
}

#[test]
fn acting_and_updating_allocate_nothing_once_warm() {
    let (mut ppo, mut sac) = (Ppo::default(), Sac::default());
    (ppo.rollout_steps, ppo.epochs) = (100, 2);
    (sac.network, sac.batch_size) = (mlp(&[32, 32], LayerSpec::new(Relu)), 100);
    let (mut td3, mut pqn) = (Td3::default(), Pqn::default());
    (td3.network, td3.batch_size) = (sac.network.clone(), 100);
    pqn.network = sac.network.clone();
    // Episodes that never end keep the lists of ended ones from growing.
    let mut pendulum = Pendulum::default();
    pendulum.max_episode_steps = None;
    let mut mountain_car = MountainCar::default();
    mountain_car.max_episode_steps = None;
    let counts = |threads| {
        [
            allocating(CartPole::default(), &Dqn::default(), 6000, threads),
            allocating(pendulum.clone(), &ppo, 32_000, threads),
            allocating(pendulum.clone(), &sac, 1000, threads),
            allocating(pendulum.clone(), &td3, 1000, threads),
            allocating(mountain_car.clone(), &pqn, 12_000, threads),
        ]
    };
    let alone = counts(1);
    assert!(alone.iter().all(|&[allocating, all]| allocating == 0 && all >= 20), "{alone:?}");
    // A thread that stands in for the other for the first time needs buffers of its own.
    let shared = counts(2);
    assert!(shared.iter().all(|&[allocating, all]| allocating <= all / 4), "{shared:?}");
}
