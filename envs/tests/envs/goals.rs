//! Goals in observations, and `compute_reward` through wrappers and workers.

use std::sync::Arc;

use thorndike_envs::native::BitFlipping;
use thorndike_envs::wrappers::*;
use thorndike_envs::*;

use crate::saving::play;

#[test]
fn goals_of_several_parts_are_found_among_other_parts() {
    let floats = |len| Space::array(&[len], 0.0, 99.0);
    let goal = || Space::dict([("place", floats(2)), ("colour", Space::Discrete(99))]);
    let layout = Layout::of(Space::dict([
        ("sensors", Space::dict([("speed", floats(1)), ("gear", Space::Discrete(99))])),
        ("desired_goal", goal()),
        ("fuel", floats(1)),
        ("achieved_goal", goal()),
    ]));
    let mut batch = Batch::zeros(&layout.unwrap(), 1);
    batch.values_mut::<f32>().copy_from_slice(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    batch.values_mut::<u32>().copy_from_slice(&[10, 11, 12]);
    let parts = GoalParts::of(batch.layout()).unwrap();
    let desired = parts.desired([batch.row(0)].into_iter());
    assert_eq!((desired.values::<f32>(), desired.values::<u32>()), (&[1.0, 2.0][..], &[11][..]));
    let achieved = parts.achieved([batch.row(0)].into_iter());
    parts.set_desired(&mut batch, 0, achieved.row(0));
    assert_eq!(batch.values::<f32>(), [0.0, 4.0, 5.0, 3.0, 4.0, 5.0]);
    assert_eq!(batch.values::<u32>(), [10, 12, 12]);

    let unlike = Space::dict([("achieved_goal", floats(2)), ("desired_goal", floats(3))]);
    let error = GoalParts::of(&Layout::of(unlike).unwrap()).unwrap_err().to_string();
    assert!(error.contains("must have the same form"), "{error}");
}

fn bit_flipping(continuous: bool) -> VecEnvBuilder {
    let mut env = BitFlipping::default();
    (env.bits, env.continuous) = (3, continuous);
    VecEnv::of(Arc::new(env)).num_envs(4)
}

#[test]
fn compute_reward_gives_what_the_steps_gave_through_wrappers_and_workers() {
    for (continuous, workers) in [(false, 0), (true, 3)] {
        let builder = bit_flipping(continuous).workers(Some(workers));
        let builder = builder.wrapper(Arc::new(ClipReward(0.5))).wrapper(Arc::new(TimeLimit(1)));
        let mut envs = builder.wrapper(Arc::new(ActionRepeat(1))).start().unwrap();
        let (parts, mut rewards) = (GoalParts::of(envs.observation_layout()).unwrap(), Vec::new());
        for steps in play(&mut envs, 20).unwrap() {
            let rows = || (0..4).map(|env| steps.final_observations.row(env));
            let computed = envs.compute_reward(&parts.achieved(rows()), &parts.desired(rows()));
            for (computed, given) in computed.unwrap().into_iter().zip(steps.outcomes) {
                assert_eq!(computed.truncate_if(true), given);
                rewards.push(given.reward);
            }
        }
        assert!(rewards.contains(&0.0) && rewards.contains(&-0.5));
    }
}

/// With no `compute_reward`.
struct Plain;

impl Wrapper for Plain {}

/// Answers with these rewards, whatever it is asked.
struct Answers(&'static [f64]);

impl Wrapper for Answers {
    fn compute_reward(
        &mut self,
        _: &mut Box<dyn Env>,
        _: &Batch,
        _: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        Ok(self.0.iter().copied().map(Outcome::new).collect())
    }
}

#[test]
fn a_compute_reward_that_cannot_be_trusted_is_refused() {
    type Wrap = fn(Box<dyn Env>) -> Box<dyn Env>;
    let cases: [(Wrap, &str); 4] = [
        (|env| Wrapped::boxed(Plain, env), "goals::Plain` has no `compute_reward` method"),
        (|env| HideObservation(vec![29]).wrap(env).unwrap(), "hides an entry of a goal"),
        (|env| Wrapped::boxed(Answers(&[0.0, 0.0]), env), "it gave 2 outcomes for 3 goals"),
        (|env| Wrapped::boxed(Answers(&[0.0, f64::NAN]), env), "the reward is NaN"),
    ];
    for (wrap, expected) in cases {
        let mut spare =
            VecEnv::builder(move || BitFlipping::default().build().map(wrap)).spare().unwrap();
        let error = spare.check_compute_reward().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let mut envs = bit_flipping(false).start().unwrap();
    let whole = envs.last().observations.clone();
    let error = envs.compute_reward(&whole, &whole).unwrap_err().to_string();
    assert!(error.contains("takes two equal batches of"), "{error}");
}
