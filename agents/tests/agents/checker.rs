//! `check_agent` on the built-in agents, and on an agent that has each fault in turn.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thorndike_agents::network::{
    BatchNorm, Dropout, Gru, LayerSpec, Linear, Network, NetworkSpec, Relu,
};
use thorndike_agents::{dqn::Dqn, ppo::Ppo, pqn::Pqn, sac::Sac, td3::Td3, *};
use thorndike_engine::prelude::*;
use thorndike_envs::native::{CartPole, Pendulum};
use thorndike_envs::{Batch, EnvConfig, Rng, State, VecEnv};

fn problems(
    config: &(impl AgentConfig + Settings + Clone),
    env: impl EnvConfig,
    steps: u64,
) -> Vec<String> {
    let envs = VecEnv::builder(move || env.build()).num_envs(2);
    let mut settings = TrainerSettings::new(steps);
    (settings.frame_stack, settings.normalize.observations) = (2, true);
    check_agent(config.clone(), &envs, &settings, &Registry::standard())
}

#[test]
fn the_built_in_agents_pass() {
    let [linear, relu] = [LayerSpec::new(Linear(8)), LayerSpec::new(Relu)];
    let dropout = vec![linear.clone(), LayerSpec::new(Dropout(0.1)), relu.clone()];
    let batch_norm = vec![linear, LayerSpec::new(BatchNorm::default()), relu];
    let replay = Replay::Prioritized { capacity: 90, alpha: 0.6, beta: 0.4.into() };
    for network in [dropout, batch_norm] {
        let (mut dqn, mut ppo, mut sac) = (Dqn::default(), Ppo::default(), Sac::default());
        (dqn.learning_starts, dqn.noisy, dqn.replay) = (20, true, replay.clone());
        (sac.learning_starts, sac.noise_correlation, sac.replay) = (20, 0.5, replay.clone());
        // The last minibatch of an epoch has one row.
        (ppo.rollout_steps, ppo.batch_size, ppo.epochs) = (66, 131, 2);
        let (mut td3, mut pqn) = (Td3::default(), Pqn::default());
        (td3.learning_starts, td3.policy_delay, td3.replay) = (20, 7, replay.clone());
        (pqn.rollout_steps, pqn.batch_size) = (66, 131);
        (td3.network, pqn.network) = (network.clone(), network.clone());
        assert_eq!(problems(&td3, Pendulum::default(), 120), [""; 0]);
        assert_eq!(problems(&pqn, CartPole::default(), 800), [""; 0]);
        (dqn.network, ppo.network, sac.network) = (network.clone(), network.clone(), network);
        assert_eq!(problems(&dqn, CartPole::default(), 200), [""; 0]);
        assert_eq!(problems(&ppo, CartPole::default(), 800), [""; 0]);
        assert_eq!(problems(&sac, Pendulum::default(), 120), [""; 0]);
    }
    let mut ppo = Ppo::default();
    (ppo.network, ppo.rollout_steps, ppo.batch_size) = (vec![LayerSpec::new(Gru(4))], 8, 8);
    assert_eq!(problems(&ppo, Pendulum::default(), 160), [""; 0]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Fault {
    #[default]
    None,
    Panics,
    NeverUpdates,
    GivesAnOldPolicy,
    SharesACounter,
    AsksWhichThread,
    ForgetsModel,
    ForgetsLearner,
    ForgetsRng,
    DrawsAsItSaves,
    NeverLoads,
}

/// Acts at random, and fits its outputs to random numbers.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Faulty {
    fault: Fault,
    names: HashSet<u32>,
    #[serde(skip)]
    offset: f64,
    #[serde(skip_deserializing)]
    unread: u32,
}

struct FaultyAgent {
    config: Faulty,
    network: Network,
    first: Network,
    learner: Learner,
    rng: Rng,
}

impl AgentConfig for Faulty {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        let network = setup.policy_network("network", NetworkSpec::new(&[], 2))?;
        let learner = Learner::new("optimizer", &OptimizerConfig::adam(0.01), None, &network)?;
        let (first, rng) = (network.clone(), setup.rng("acting"));
        Ok(Box::new(FaultyAgent { config: self.clone(), network, first, learner, rng }))
    }
}

impl Agent for FaultyAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        static ITERATIONS: AtomicU64 = AtomicU64::new(0);
        collector.step(&Batch::zeros(collector.action_layout(), collector.num_envs()))?;
        let (fault, mut target) = (self.config.fault, self.config.offset + self.rng.normal());
        match fault {
            Fault::Panics => panic!("out of ideas"),
            Fault::NeverUpdates => return Ok(()),
            Fault::SharesACounter => target += ITERATIONS.fetch_add(1, Relaxed) as f64,
            _ => {}
        }
        let features = collector.observations_before(&[collector.position(0); 256])?.features;
        let caller = std::thread::current().id();
        let gradients = loss_gradients(collector.device(), 256, |rows| {
            let mut target = target;
            if fault == Fault::AsksWhichThread {
                // Long enough for another thread to take a piece.
                std::thread::sleep(Duration::from_millis(1));
                target += f64::from(std::thread::current().id() != caller);
            }
            let outputs = self.network.try_forward(features.rows(rows).taped())?;
            Ok(((outputs - target).square().sum::<_, Axis<1>>(), ()))
        })?;
        self.learner.update(&mut self.network, &gradients, collector.progress(), metrics)?;
        metrics.count_update();
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        let is_old = self.config.fault == Fault::GivesAnOldPolicy;
        Policy::new(collector, if is_old { &self.first } else { &self.network }, Greedy::Mode)
    }

    fn state(&mut self, state: &mut State<'_>, _: &Collector) -> Result<(), Error> {
        let fault = self.config.fault;
        if fault != Fault::ForgetsModel {
            state.model("network", &mut self.network)?;
        }
        if fault != Fault::ForgetsLearner {
            state.learner("learner", &mut self.learner, &self.network)?;
        }
        if fault == Fault::DrawsAsItSaves {
            self.rng.bits();
        }
        if fault != Fault::ForgetsRng && !(fault == Fault::NeverLoads && state.is_loading()) {
            state.value("rng", &mut self.rng)?;
        }
        Ok(())
    }
}

#[track_caller]
fn assert_reported(config: &Faulty, kind: &str, detail: &str) {
    let problems = problems(config, CartPole::default(), 40);
    let is_right = |problem: &String| problem.starts_with(kind) && problem.contains(detail);
    assert!(matches!(&problems[..], [only] if is_right(only)), "{:?}: {problems:?}", config.fault);
}

#[test]
fn each_fault_of_an_agent_is_named_and_nothing_else() {
    assert_eq!(problems(&Faulty::default(), CartPole::default(), 40), [""; 0]);
    for (fault, kind, detail) in [
        (Fault::Panics, "it fails", "out of ideas"),
        (Fault::NeverUpdates, "it does not learn", "no update was counted in 40 steps"),
        (Fault::GivesAnOldPolicy, "it does not learn", "the same weights"),
        (Fault::SharesACounter, "it is not reproducible", "`0.weight`"),
        (Fault::AsksWhichThread, "it depends on threads", "`0.weight`"),
        (Fault::ForgetsModel, "its state is incomplete", "at once, in the policy's `0.weight`"),
        (Fault::ForgetsLearner, "its state is incomplete", "at step 12 differs later"),
        (Fault::ForgetsRng, "its state is incomplete", "at step 12 differs later"),
        (Fault::DrawsAsItSaves, "its state is not kept", "differ in `agent.rng`"),
        (Fault::NeverLoads, "its state is not kept", "`agent.rng` is saved, but not loaded"),
    ] {
        assert_reported(&Faulty { fault, ..Faulty::default() }, kind, detail);
    }
}

#[test]
fn settings_that_cannot_be_read_back_are_named() {
    let (kind, sound) = ("its settings cannot be read back", Faulty::default);
    let with_a_set = Faulty { names: (0..64).collect(), ..sound() };
    assert_eq!(problems(&with_a_set, CartPole::default(), 40), [""; 0]);
    assert_reported(&Faulty { unread: 7, ..sound() }, kind, "`unread: 7` is read as `unread: 0`");
    assert_reported(&Faulty { offset: 1.0, ..sound() }, kind, "skip no field");

    let mut ppo = Ppo::default();
    (ppo.rollout_steps, ppo.extra_rewards) = (32, vec![Named::new(crate::extras::Bonus(1.0))]);
    let problems = problems(&ppo, CartPole::default(), 256);
    assert!(
        matches!(&problems[..], [only] if only.starts_with(kind) && only.contains("`Bonus`")),
        "{problems:?}"
    );
}
