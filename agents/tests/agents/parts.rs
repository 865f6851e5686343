//! The public parts, used and misused by an agent of one iteration.

use thorndike_agents::network::{NetworkSpec, Tanh, mlp};
use thorndike_agents::{dqn::Dqn, ppo::Ppo, sac::Sac, *};
use thorndike_engine::prelude::*;
use thorndike_envs::native::{CartPole, Pendulum};
use thorndike_envs::{Batch, EnvConfig, Layout, Outcome, Space, State, VecEnv};

use crate::probes::{NameTheCue, metric, settings};

const _: fn() = || {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(ReplaySampler, ReplayBatch, Cadence, Rollout, Minibatch, SquashedGaussian)>();
    is_shareable::<(ppo::ActorCritic, sac::Alpha, sac::Exploration, Upload<f64, Rank0>)>();
};

/// Builds a part, and makes one iteration of `run` with it.
pub struct Once<P> {
    pub build: fn(&mut Setup) -> Result<P, Error>,
    pub run: fn(&mut P, &mut Collector, &mut Metrics) -> Result<(), Error>,
}

struct OnceAgent<P>(P, fn(&mut P, &mut Collector, &mut Metrics) -> Result<(), Error>);

impl<P: 'static> AgentConfig for Once<P> {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        Ok(Box::new(OnceAgent((self.build)(setup)?, self.run)))
    }
}

impl<P> Agent for OnceAgent<P> {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        self.1(&mut self.0, collector, metrics)
    }

    fn policy(&self, _: &Collector) -> Result<Policy, Error> {
        Err(Error::Other("it has no policy".into()))
    }

    fn state(&mut self, _: &mut State<'_>, _: &Collector) -> Result<(), Error> {
        Ok(())
    }
}

/// In two envs whose episodes are truncated after three steps, with everything normalised.
fn once<P: 'static>(
    build: fn(&mut Setup) -> Result<P, Error>,
    run: fn(&mut P, &mut Collector, &mut Metrics) -> Result<(), Error>,
) -> Trainer {
    let (mut env, mut settings) = (CartPole::default(), settings(100));
    (env.max_episode_steps, settings.frame_stack) = (Some(3), 2);
    (settings.normalize.observations, settings.normalize.rewards) = (true, true);
    let envs = VecEnv::builder(move || env.build()).num_envs(2);
    let mut trainer = Trainer::new(&envs, &Once { build, run }, &settings).unwrap();
    trainer.iterate().unwrap();
    trainer
}

fn step(collector: &mut Collector) -> Result<Vec<Outcome>, Error> {
    let mut actions = Batch::zeros(collector.action_layout(), 2);
    actions.values_mut::<u32>()[1] = 1;
    Ok(collector.step(&actions)?.to_vec())
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, expected: &str) {
    let error = result.err().expect("it was accepted").to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn raw_rows_encode_to_the_collectors_own_transitions() {
    once(
        |setup| setup.keep_steps("", 4),
        |(), collector, _| {
            step(collector)?;
            let dropped = collector.position(0);
            (0..4).try_for_each(|_| step(collector).map(drop))?;
            let steps: Vec<_> = (0..8).map(|index| collector.position(index)).collect();
            let own = collector.transitions(&steps, 1)?;
            let mut before = collector.raw_observations_before(&steps)?;
            let after = collector.raw_observations_after(&steps)?;
            assert_eq!(
                collector.encode(&before)?.features.as_vec(),
                own.observations.features.as_vec()
            );
            let next = own.next_observations.features.as_vec();
            assert_eq!(collector.encode(&after)?.features.as_vec(), next);
            assert_eq!(collector.raw_actions(&steps)?.values::<u32>(), [0, 1].repeat(4));
            assert_eq!(collector.raw_rewards(&steps)?, [1.0; 8]);
            assert_eq!(own.rewards.as_vec(), [f64::from(collector.scale_reward(1.0) as f32); 8]);

            assert_refused(collector.raw_rewards(&[dropped]), "no transition is stored");
            let other = Batch::zeros(&Layout::of(Space::Discrete(2)).unwrap(), 2);
            assert_refused(collector.encode(&other), "but was given 2 of Discrete(2)");
            before.values_mut::<f32>()[5] = f32::NAN;
            assert_refused(collector.encode(&before), "row 1: entry 1 of the observation is NaN");
            before.resize(3);
            assert_refused(collector.encode(&before), "stacks of 2 frames");
            Ok(())
        },
    );
}

#[test]
fn a_misused_sampler_says_why() {
    once(
        |setup| {
            let replay = Replay::Prioritized { capacity: 8, alpha: 1.0, beta: 1.0.into() };
            ReplaySampler::new(&replay, 1, setup)
        },
        |sampler, collector, _| {
            assert_refused(sampler.sample(collector, 4), "before it had a transition");
            step(collector)?;
            let batch = sampler.sample(collector, 4)?;
            let three = batch.transitions.rewards.rows(0..3);
            assert_refused(batch.priority_errors(&[&three]), "4 rows was given 3 TD errors");
            assert_refused(batch.weigh(three), "do not match");
            assert_refused(sampler.update_priorities([1.0].iter()), "4 rows was given 1 TD errors");
            let some = sampler.gradients(collector, 3, |piece, _| {
                Ok((piece.transitions.rewards.clone().with_tape(), ()))
            });
            assert_refused(some, "the cut is for 3 rows, but 4 were drawn");

            sampler.update_priorities([0.0, 0.0, 1.0, 1.0].iter())?;
            sampler.sample(collector, 4)?;
            assert_eq!(sampler.positions(), [collector.position(1); 4]);
            Ok(())
        },
    );
}

#[test]
fn a_misused_rollout_says_why() {
    once(
        |setup| Ok((Rollout::new(2, 3, setup)?, setup.rng("minibatches"))),
        |(rollout, rng), collector, _| {
            let device = collector.device().clone();
            let zeros = |seen: &Observations, _: Option<&HiddenState>| {
                Ok(device.zeros_like(&(seen.features.shape().0,)))
            };
            let losses = |_, piece: &Minibatch, _| Ok((piece.returns.trace(), ()));
            assert_refused(rollout.finish(collector, 1.0, zeros), "needs 4 steps, but has 0");
            assert_refused(rollout.shuffle(rng), "before `finish`");
            assert_refused(rollout.select(0, true), "has no minibatch 0");
            assert_eq!(rollout.explained_variance(), None);
            let (outcomes, hidden) = (step(collector)?, collector.observations()?.features);
            assert_refused(rollout.push(&[0.0], None, &outcomes), "has 2 envs");
            assert_refused(rollout.push(&[0.0; 2], Some(&hidden), &outcomes), "not (2, 8)");
            rollout.push(&[0.0; 2], None, &outcomes)?;
            rollout.push(&[0.0; 2], None, &step(collector)?)?;
            assert_refused(rollout.push(&[0.0; 2], None, &outcomes), "is full");
            assert_refused(
                rollout.finish(collector, 1.0, |_, _| Ok(device.zeros_like(&(0,)))),
                "0 values for 3 steps",
            );

            rollout.finish(collector, 1.0, zeros)?;
            assert_eq!(rollout.shuffle(rng)?, 0..2);
            assert_eq!(rollout.select(1, true)?.rows(), 1);
            let batch = rollout.select(0, true)?;
            let some = rollout.gradients(&batch, collector, 2, losses);
            assert_refused(some, "a minibatch of 3 rows, but its cut is for 2");
            assert_refused(rollout.select(2, true), "has no minibatch 2");
            assert_refused(rollout.add_rewards(collector, |_, _| Ok(vec![])), "is finished");
            step(collector)?;
            assert_refused(
                rollout.gradients(&batch, collector, 3, losses),
                "until the envs step again",
            );
            Ok(())
        },
    );
}

#[test]
fn the_logged_norm_is_that_of_the_gradients_before_clipping() {
    let mut trainer = once(
        |setup| {
            let network = setup.network("", NetworkSpec::new(&mlp(&[3], Named::new(Tanh)), 1))?;
            let learner = Learner::new("", &OptimizerConfig::adam(0.1), Some(1e-3), &network)?;
            Ok((network, learner.logging_grad_norm("logged")))
        },
        |(network, learner), collector, metrics| {
            step(collector)?;
            let features = collector.observations()?.features;
            let batch = loss_gradients(collector.device(), 2, |_| {
                Ok((network.try_forward(features.clone().taped())?.sum::<_, Axis<1>>(), ()))
            })?;
            let named = network.named_parameters();
            let all = named.iter().flat_map(|named| batch.gradients.get(named.parameter));
            let norm = all.map(|slope| slope * slope).sum::<f64>().sqrt();
            learner.update(network, &batch, collector.progress(), metrics)?;
            metrics.record("logged", -norm);
            assert!(norm > 1.0);
            Ok(())
        },
    );
    assert!(metric(&mut trainer, "logged").abs() < 1e-6);
}

#[test]
fn each_agent_logs_its_gradient_norms() {
    let (mut dqn, mut ppo, mut sac) = (Dqn::default(), Ppo::default(), Sac::default());
    (dqn.learning_starts, ppo.rollout_steps, sac.network) = (100, 64, Vec::new());
    ppo.critic_optimizer = Some(OptimizerConfig::adam(1e-3));
    let discrete = VecEnv::builder(|| CartPole::default().build());
    let continuous = VecEnv::builder(|| Pendulum::default().build());
    let agents: [(&dyn AgentConfig, _, _); 3] =
        [(&dqn, &discrete, 1), (&ppo, &discrete, 2), (&sac, &continuous, 2)];
    for (agent, envs, count) in agents {
        let mut trainer = Trainer::new(envs, agent, &settings(128)).unwrap();
        while trainer.steps() < 128 {
            trainer.iterate().unwrap();
        }
        let tags = ["charts/grad_norm", "charts/critic_grad_norm"];
        let norms = trainer.take_metrics().filter(|it| tags[..count].contains(&&*it.tag));
        assert_eq!(norms.filter(|norm| norm.mean > 0.0).count(), count);
    }
}

#[test]
fn reserved_memory_is_counted_and_too_much_is_refused_before_it_is_made() {
    let envs = VecEnv::builder(|| CartPole::default().build());
    let plan = |build| {
        let agent = Once { build, run: |(), collector, _| step(collector).map(drop) };
        Trainer::new(&envs, &agent, &settings(1)).map(|trainer| trainer.plan().clone())
    };
    let (none, some) = (
        plan(|_| Ok(())).unwrap(),
        plan(|setup| {
            setup.reserve_worst_case(&[5, 100]);
            setup.reserve("table", &[3, 1000])
        }),
    );
    let some = some.unwrap();
    assert_eq!(
        [some.certain_bytes - none.certain_bytes, some.total_bytes - none.total_bytes],
        [3000, 3500]
    );
    let refused = plan(|setup| {
        assert!(setup.is_dry_run());
        setup.within("part", |setup| setup.reserve("table", &[usize::MAX, 2]))
    });
    assert_refused(refused, "agent.part.table: the run would need");
}

#[test]
fn critic_only_needs_a_critic_and_leaves_the_policy_something() {
    let [.., dict] = NameTheCue::spaces();
    let start = |agent: &dyn AgentConfig, continuous, parts: &[&str]| {
        let mut settings = settings(10_000);
        settings.critic_only = parts.iter().map(|part| part.to_string()).collect();
        Trainer::new(&NameTheCue::envs(dict.clone(), continuous), agent, &settings)
    };
    let (ppo, mut shared) = (Ppo::default(), Ppo::default());
    (shared.shared, shared.extra_losses) = (true, vec![Named::new(crate::extras::Pull(vec![]))]);
    for agent in [&Dqn::default() as &dyn AgentConfig, &shared] {
        assert_refused(start(agent, false, &["flag"]), "critic_only: the agent has no separate");
    }
    assert_refused(start(&ppo, false, &["flog"]), "critic_only.0: the observation has no part");
    assert_refused(start(&ppo, false, &["flag", "eye"]), "critic_only: it leaves the policy");
    for agent in [&ppo as &dyn AgentConfig, &Sac::default()] {
        let policy = start(agent, true, &["flag"]).unwrap().policy().unwrap();
        assert_eq!(policy.network().named_parameters()[0].parameter.dims()[1], 6);
    }
}
