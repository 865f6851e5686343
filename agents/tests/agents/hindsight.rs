//! Hindsight replay: where its goals come from, what it learns, and what it refuses.

use std::collections::BTreeSet;
use std::sync::Arc;

use thorndike_agents::network::{Relu, mlp};
use thorndike_agents::{dqn::Dqn, *};
use thorndike_envs::native::{BitFlipping, CartPole};
use thorndike_envs::wrappers::ActionRepeat;
use thorndike_envs::*;

use crate::parts::{Once, assert_refused};
use crate::probes::{score, settings, trained};

const OWN_GOAL: [f32; 2] = [-1.0; 2];

/// Achieves a number that is drawn for each episode, and its count of steps. The fifth step ends an
/// episode, in either way, and any step may fail. A goal pays minus the steps that are left to it.
#[derive(Clone, Default)]
struct Numbered {
    achieved: [f32; 2],
    /// What each step pays beyond `compute_reward`.
    bonus: f64,
    fails: bool,
}

fn pay(achieved: &[f32], desired: &[f32]) -> Outcome {
    Outcome::new(f64::from(achieved[1] - desired[1])).terminate_if(achieved == desired)
}

impl Numbered {
    fn envs(self, supervisor: Supervisor) -> VecEnvBuilder {
        supervisor.allow_restarts(1000);
        VecEnv::builder(move || Ok::<_, EnvError>(self.clone())).num_envs(3).supervisor(supervisor)
    }

    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe_part("desired_goal", &OWN_GOAL)?;
        context.observe_part("achieved_goal", &self.achieved)
    }
}

impl Env for Numbered {
    fn observation_space(&self) -> Space {
        let goal = || Space::array(&[2], -1.0, 1e7);
        Space::dict([("achieved_goal", goal()), ("desired_goal", goal())])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(1)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.achieved = [context.rng().below(10_000_000) as f32, 0.0];
        self.observe(context)
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        if self.fails && context.rng().chance(0.1) {
            return Err("it failed".into());
        }
        self.achieved[1] += 1.0;
        self.observe(context)?;
        let (ends, is_even) = (self.achieved[1] == 5.0, self.achieved[0] % 2.0 == 0.0);
        let outcome = Outcome::new(pay(&self.achieved, &OWN_GOAL).reward + self.bonus);
        Ok(outcome.truncate_if(ends).terminate_if(ends && is_even))
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        let rows = 0..achieved.rows();
        Ok(rows.map(|row| pay(achieved.row(row).all(), desired.row(row).all())).collect())
    }
}

fn hindsight(capacity: usize) -> Replay {
    Replay::hindsight(capacity, 4)
}

fn step(collector: &mut Collector) -> Result<(), Error> {
    collector.step(&Batch::zeros(collector.action_layout(), 3)).map(drop)
}

fn iterate_once<P: 'static>(envs: &VecEnvBuilder, agent: Once<P>, frame_stack: usize) {
    let mut settings = settings(10_000);
    settings.frame_stack = frame_stack;
    Trainer::new(envs, &agent, &settings).unwrap().iterate().unwrap();
}

/// Checks the rows of a batch with two frames. Gives each one's step, and that of its goal if it is new.
fn check_rows(batch: &Transitions, gamma: f64) -> Vec<(u32, Option<u32>)> {
    let [before, after] =
        [&batch.observations, &batch.next_observations].map(|it| it.features.as_vec());
    let (rewards, discounts) = (batch.rewards.as_vec(), batch.discounts.as_vec());
    let check = |row: usize| {
        let (before, after) = (&before[8 * row..][..8], &after[8 * row..][..8]);
        let ([episode, step], goal) = ([after[4], after[5]], &after[6..]);
        assert_eq!(before[4..6], [episode, step - 1.0]);
        assert!([&before[2..4], &before[6..], &after[2..4]].iter().all(|it| *it == goal));
        let is_new = goal != OWN_GOAL.map(f64::from);
        assert!(!is_new || (goal[0] == episode && goal[1] >= step), "{after:?}");
        let terminates = goal[1] == step || (step == 5.0 && episode % 2.0 == 0.0);
        let discount = if terminates { 0.0 } else { f64::from(gamma as f32) };
        assert_eq!((rewards[row], discounts[row]), (step - goal[1], discount));
        (step as u32, is_new.then_some(goal[1] as u32))
    };
    (0..rewards.len()).map(check).collect()
}

#[test]
fn goals_come_from_the_rest_of_the_episode_as_the_ring_turns_and_envs_fail() {
    // The first ring is shorter than an episode.
    let builds: [fn(&mut Setup) -> _; 2] = [
        |setup| ReplaySampler::new(&hindsight(9), 1, setup),
        |setup| ReplaySampler::new(&hindsight(50), 1, setup),
    ];
    for build in builds {
        let run = |sampler: &mut ReplaySampler, collector: &mut Collector, _: &mut Metrics| {
            let mut rows = Vec::new();
            // Some gaps between batches are longer than the ring.
            for gap in [4, 1, 1, 2, 1, 23, 1, 1].repeat(12) {
                (0..gap).try_for_each(|_| step(collector))?;
                let batch = sampler.sample(collector, 100)?.transitions;
                rows.extend(check_rows(&batch, collector.discount()));
            }
            let share = rows.iter().filter(|row| row.1.is_some()).count() as f64 / 9600.0;
            assert!((share - 0.8).abs() < 0.02, "{share}");
            assert!(rows.contains(&(5, Some(5))) && rows.contains(&(3, Some(5))));
            Ok(())
        };
        let supervisor = Supervisor::new(|warning| assert!(!warning.contains("disagree")));
        let envs = Numbered { fails: true, ..Numbered::default() }.envs(supervisor);
        iterate_once(&envs.workers(Some(2)), Once { build, run }, 2);
    }
}

#[test]
fn each_later_step_is_as_likely_a_goal_as_any_other() {
    let build = |setup: &mut Setup| ReplaySampler::new(&hindsight(99), 1, setup);
    let run = |sampler: &mut ReplaySampler, collector: &mut Collector, _: &mut Metrics| {
        (0..30).try_for_each(|_| step(collector))?;
        let rows = check_rows(&sampler.sample(collector, 50_000)?.transitions, 0.99);
        for (step, goal) in (1..=5).flat_map(|step| (step..=5).map(move |goal| (step, goal))) {
            let count = rows.iter().filter(|&&row| row == (step, Some(goal))).count() as f64;
            let expected = 50_000.0 / 5.0 * 0.8 / f64::from(6 - step);
            assert!((count / expected - 1.0).abs() < 0.1, "{step} to {goal}: {count}");
        }
        Ok(())
    };
    iterate_once(&Numbered::default().envs(Supervisor::default()), Once { build, run }, 2);
}

#[test]
fn a_misused_relabelling_says_why() {
    let envs = Numbered::default().envs(Supervisor::default());
    let run = |(): &mut (), collector: &mut Collector, _: &mut Metrics| {
        step(collector)?;
        let first = collector.position(0);
        assert_refused(collector.relabel(&[first], &[]), "was given 0 sources for 1 steps");
        step(collector)?;
        let second = collector.position(0);
        assert_refused(collector.relabel(&[second], &[Some(first)]), "no transition is stored");
        Ok(())
    };
    iterate_once(&envs, Once { build: |setup| setup.keep_goals("goals"), run }, 1);
    let run = |(): &mut (), collector: &mut Collector, _: &mut Metrics| {
        assert_refused(collector.relabel(&[], &[]), "needs `Setup::keep_goals`");
        step(collector)
    };
    iterate_once(&envs, Once { build: |_| Ok(()), run }, 1);
}

fn dqn(replay: Replay) -> Dqn {
    let mut dqn = Dqn::default();
    (dqn.network, dqn.replay) = (mlp(&[128], Named::new(Relu)), replay);
    (dqn.gamma, dqn.batch_size, dqn.learning_starts) = (0.9, 64, 100);
    dqn.optimizer = OptimizerConfig::adam(Schedule::linear(5e-3, 0.0, 1.0));
    dqn.target = Target::Copy { every: 200 };
    dqn
}

fn bit_flipping(bits: usize) -> VecEnvBuilder {
    let mut env = BitFlipping::default();
    env.bits = bits;
    VecEnv::of(Arc::new(env)).num_envs(4).workers(Some(0))
}

#[test]
fn it_solves_bit_flipping_where_uniform_replay_finds_nothing() {
    let envs = bit_flipping(16);
    let [with, without] = [hindsight(30_000), Replay::Uniform { capacity: 30_000 }]
        .map(|replay| score(&trained(&envs, &dqn(replay), &settings(30_000)), &envs, 400));
    // Eight bits differ on average, and the last flip is free. A failure costs 16.
    assert!(with > -7.5 && without < -15.9, "{with}, {without}");
}

#[test]
fn steps_that_disagree_with_compute_reward_are_warned_of_once() {
    for (bonus, expected) in [(0.0, 0), (0.5, 1)] {
        let (sender, warnings) = std::sync::mpsc::channel();
        let supervisor = Supervisor::new(move |warning| sender.send(warning.to_owned()).unwrap());
        let envs = Numbered { bonus, ..Numbered::default() }.envs(supervisor);
        trained(&envs, &dqn(hindsight(99)), &settings(200));
        let warnings: Vec<_> = warnings.try_iter().collect();
        assert_eq!(warnings.len(), expected);
        assert!(warnings.iter().all(|it| it.contains("disagree with its `compute_reward`")));
    }
}

#[test]
fn a_goal_that_never_changes_is_normalised_on_the_scale_of_the_achieved_ones() {
    let build = |setup: &mut Setup| ReplaySampler::new(&hindsight(99), 1, setup);
    let run = |sampler: &mut ReplaySampler, collector: &mut Collector, _: &mut Metrics| {
        (0..30).try_for_each(|_| step(collector))?;
        let features = sampler.sample(collector, 500)?.transitions.observations.features.as_vec();
        let steps: BTreeSet<_> = features.chunks(4).map(|row| row[3].to_bits()).collect();
        assert_eq!(steps.len(), 6, "the env's own goal, and five that were achieved");
        Ok(())
    };
    let (envs, mut settings) = (Numbered::default().envs(Supervisor::default()), settings(100));
    settings.normalize.observations = true;
    Trainer::new(&envs, &Once { build, run }, &settings).unwrap().iterate().unwrap();
}

#[test]
fn it_resumes_exactly_and_takes_over_from_other_kinds_of_replay() {
    let start = |replay, workers| {
        let (envs, mut settings) = (bit_flipping(3).workers(Some(workers)), settings(200));
        (settings.frame_stack, settings.normalize.observations) = (2, true);
        let mut dqn = dqn(replay);
        dqn.optimizer = OptimizerConfig::adam(1e-3);
        Trainer::new(&envs, &dqn, &settings).unwrap()
    };
    let finish = |mut trainer: Trainer, saved: Option<&mut Trainer>| {
        if let Some(saved) = saved {
            let mut snapshot = Snapshot::default();
            saved.state(&mut State::saving(&mut snapshot)).unwrap();
            trainer.state(&mut State::loading(&mut snapshot)).unwrap();
        }
        while trainer.steps() < 600 {
            trainer.iterate().unwrap();
        }
        trainer.policy().unwrap().arrays().unwrap()
    };
    // The ring grows past the run's 200 steps, and then turns.
    let unbroken = finish(start(hindsight(300), 0), None);
    for vector_steps in [30, 60, 101] {
        let mut first = start(hindsight(300), 3);
        (0..vector_steps).for_each(|_| first.iterate().unwrap());
        assert!(finish(start(hindsight(300), 2), Some(&mut first)) == unbroken);
        finish(start(Replay::Uniform { capacity: 100 }, 0), Some(&mut first));
    }

    // These kept no terminal observations, so a goal from one would be the next episode's.
    let prioritized = Replay::Prioritized { capacity: 300, alpha: 0.6, beta: 0.4.into() };
    let mut first = start(prioritized, 0);
    (0..60).for_each(|_| first.iterate().unwrap());
    finish(start(hindsight(300), 0), Some(&mut first));
}

#[test]
fn what_cannot_work_is_refused_before_training() {
    let refused = |envs: VecEnvBuilder, dqn: &Dqn, critic_only: &[&str], expected: &str| {
        let mut settings = settings(1000);
        settings.critic_only = critic_only.iter().map(|&name| name.into()).collect();
        assert_refused(Trainer::new(&envs, dqn, &settings), expected);
    };
    let mut dqn = dqn(hindsight(100));
    let no_goals = "agent.replay: hindsight needs an env with goals: the observation has no part \
                    `achieved_goal`";
    refused(VecEnv::of(Arc::new(CartPole::default())), &dqn, &[], no_goals);
    let repeated = bit_flipping(4).wrapper(Arc::new(ActionRepeat(2)));
    refused(repeated, &dqn, &[], "agent.replay: in `compute_reward`: `ActionRepeat` adds up");
    refused(bit_flipping(4), &dqn, &["desired_goal"], "`critic_only` hides `desired_goal`");
    dqn.n_step = 3;
    refused(bit_flipping(4), &dqn, &[], "agent.n_step: is 3, but `Hindsight` needs 1");
    (dqn.n_step, dqn.replay) = (1, Replay::hindsight(100, 0));
    refused(bit_flipping(4), &dqn, &[], "agent.replay.goals: must be at least 1");
}
