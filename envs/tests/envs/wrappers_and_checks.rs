//! Wrappers, masks and the env checker.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use thorndike_envs::native::*;
use thorndike_envs::wrappers::*;
use thorndike_envs::*;

fn wrapped(env: impl EnvConfig, wrapper: impl WrapperConfig) -> VecEnv {
    VecEnv::builder(move || wrapper.wrap(env.build()?)).start().unwrap()
}

/// Holds one action to the end of the episode, and gives every step.
fn episode(mut envs: VecEnv, action: u32) -> Vec<Steps> {
    let mut actions = Batch::zeros(envs.action_layout(), 1);
    actions.values_mut().fill(action);
    let mut steps = vec![envs.last().clone()];
    while envs.last().episodes.is_empty() {
        steps.push(envs.step(&actions).unwrap().clone());
    }
    steps
}

#[test]
fn repeating_an_action_sums_its_rewards_and_stops_at_the_episode_end() {
    let plain = episode(wrapped(CartPole::default(), ActionRepeat(1)), 0);
    let repeated = episode(wrapped(CartPole::default(), ActionRepeat(4)), 0);
    let length = plain.len() - 1;
    assert!(!length.is_multiple_of(4), "the test needs an end within a repeat");
    let rewards: Vec<_> = repeated[1..].iter().map(|steps| steps.outcomes[0].reward).collect();
    assert_eq!(rewards, [vec![4.0; length / 4], vec![(length % 4) as f64]].concat());
    assert_eq!(repeated[1].observations, plain[4].observations);
    assert_eq!(repeated.last().unwrap().final_observations, plain[length].final_observations);
}

#[test]
fn repeating_never_plays_an_action_that_has_become_illegal() {
    let (mut envs, mut rng) =
        (wrapped(Taxi::default(), ActionRepeat(3)), Rng::stream(0, "test", 0));
    let mut action = Batch::zeros(envs.action_layout(), 1);
    let mut rewards = std::collections::BTreeSet::new();
    for _ in 0..5000 {
        action.randomize(0, envs.last().observations.row(0), &mut rng);
        rewards.insert(envs.step(&action).unwrap().outcomes[0].reward as i32);
    }
    assert_eq!(Vec::from_iter(rewards), [-3, -2, -1, 20]);
}

#[test]
fn a_clipped_reward_leaves_the_raw_return() {
    let steps = episode(wrapped(Taxi::default(), ClipReward(0.5)), 5);
    assert_eq!((steps[1].outcomes[0].reward, steps[200].episodes[0].total_reward), (-0.5, -2000.0));
}

#[test]
fn hidden_entries_are_zero_in_every_observation() {
    let plain = episode(wrapped(CartPole::default(), HideObservation(vec![])), 1);
    let hidden = episode(wrapped(CartPole::default(), HideObservation(vec![1, 3])), 1);
    for (plain, hidden) in plain.iter().zip(&hidden) {
        for (plain, hidden) in [
            (&plain.observations, &hidden.observations),
            (&plain.final_observations, &hidden.final_observations),
        ] {
            assert_eq!(hidden.values::<f32>(), [plain.values()[0], 0.0, plain.values()[2], 0.0]);
        }
    }
    assert!(HideObservation(vec![4]).wrap(CartPole::default().build().unwrap()).is_err());
}

#[test]
fn catch_pays_only_for_being_under_the_ball() {
    let mut envs = VecEnv::builder(|| Catch::default().build()).num_envs(40).start().unwrap();
    let column =
        |env| envs.last().observations.row(env).all::<u8>().iter().position(|&pixel| pixel == 255);
    let expected: Vec<_> =
        (0..40).map(|env| if column(env) == Some(0) { 1.0 } else { -1.0 }).collect();
    assert!(expected.contains(&1.0) && expected.contains(&-1.0));
    let left = Batch::zeros(envs.action_layout(), 40);
    (0..8).for_each(|_| assert!(envs.step(&left).unwrap().episodes.is_empty()));
    assert!(
        envs.step(&left).unwrap().episodes.iter().map(|episode| episode.total_reward).eq(expected)
    );
}

#[test]
fn the_checker_passes_every_native_env() {
    let problems = [
        check_env(CartPole::default()),
        check_env(Acrobot::default()),
        check_env(MountainCar::default()),
        check_env(MountainCarContinuous::default()),
        check_env(Pendulum::default()),
        check_env(FrozenLake::default()),
        check_env(Taxi::default()),
        check_env(Catch::default()),
        check_env(BitFlipping::default()),
    ];
    assert_eq!(problems.concat(), [""; 0]);
}

/// Observes a number in `0..=1` and a mask, both from the number of the step.
#[derive(Clone)]
struct Flawed {
    mask_len: usize,
    observe: fn(u32) -> (f32, u8),
    length: u32,
    step: u32,
    keeps_step: bool,
}

impl EnvConfig for Flawed {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Flawed {
    fn observation_space(&self) -> Space {
        Space::dict([("x", Space::vector(&[0.0], &[1.0])), ("mask", Space::Mask(self.mask_len))])
    }

    fn action_space(&self) -> Space {
        Space::MultiDiscrete(vec![1, 1])
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.step = 0;
        context.observe(&[0.0f32]).and(context.observe(&[1u8, 1]))
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.step += 1;
        let (x, legal) = (self.observe)(self.step);
        context.observe(&[x]).and(context.observe(&[1, legal]))?;
        Ok(Outcome::new(0.0).terminate_if(self.step == self.length))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        match self.keeps_step {
            true => state.value("step", &mut self.step),
            false => Ok(()),
        }
    }
}

#[test]
fn the_checker_names_each_flaw() {
    static SHARED: AtomicU32 = AtomicU32::new(0);
    let sound = Flawed {
        mask_len: 2,
        observe: |step| (0.5, u8::from(step != 9)),
        length: 9,
        step: 0,
        keeps_step: true,
    };
    assert_eq!(check_env(sound.clone()), [""; 0]);
    for (flawed, expected) in [
        (
            Flawed { length: 10, ..sound },
            "env 0 failed at its step 9: the mask leaves no legal action",
        ),
        (
            Flawed { mask_len: 3, ..sound },
            "Mask(3) does not fit MultiDiscrete([1, 1]), which has 2 choices",
        ),
        (
            Flawed { observe: |step| (step as f32, 1), ..sound },
            "outside its space: entry 0 is 2 at step 2",
        ),
        (
            Flawed {
                observe: |_| ((SHARED.fetch_add(1, Relaxed) % 2) as f32 / 2.0 + 0.1, 1),
                ..sound
            },
            "not reproducible",
        ),
        (Flawed { keeps_step: false, ..sound }, "its state is incomplete"),
        (Flawed { observe: |_| (0.5, 1), length: 0, ..sound }, "no episode ended"),
        (Flawed { observe: |_| (0.0, 1), ..sound }, "the observation never changed"),
    ] {
        let problems = check_env(flawed);
        assert!(problems.len() == 1 && problems[0].contains(expected), "{problems:?}");
    }
}
