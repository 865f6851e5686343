//! A policy that is read from bytes starts no thread. It has a process of its own, to count them.
#![cfg(target_os = "linux")]

use std::num::NonZeroUsize;

use thorndike_agents::network::{LayerSpec, Relu, mlp};
use thorndike_agents::{Policy, Registry, Trainer, TrainerSettings, dqn::Dqn};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike_envs::{Batch, EnvConfig, VecEnv, native::CartPole};

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn a_policy_from_bytes_plays_a_large_batch_on_the_callers_thread() {
    let (mut dqn, mut settings) = (Dqn::default(), TrainerSettings::new(1));
    (dqn.network, settings.threads) =
        (mlp(&[512, 512], LayerSpec::new(Relu)), NonZeroUsize::new(1));
    let envs = VecEnv::builder(|| CartPole::default().build()).workers(Some(0));
    let bytes = Trainer::new(&envs, &dqn, &settings).unwrap().policy().unwrap().to_bytes().unwrap();
    let play = |policy: &Policy| {
        policy.player(512).act(&Batch::zeros(policy.observation_layout(), 512)).unwrap().clone()
    };

    let before = threads();
    let policy = Policy::from_bytes(&bytes, &Registry::standard_layers()).unwrap();
    let actions = play(&policy);
    assert_eq!(threads(), before);

    // The same work does start one on a device that may.
    let cpu = Cpu::default().with_threads(NonZeroUsize::new(2).unwrap());
    let device = AnyDevice::cpu(cpu, Precision::F32);
    let shared = Policy::restore(policy.spec(), policy.arrays().unwrap(), &device).unwrap();
    assert_eq!((play(&shared), threads()), (actions, before + 1));
}
