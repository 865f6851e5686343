//! The vector env: episode ends, workers and faults.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use thorndike_envs::native::CartPole;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::*;

/// Observes its step count. Action 1 runs `special` in place of the usual step.
struct Counter<F> {
    count: f32,
    special: F,
}

impl<F: Fn(&mut Context<'_>) -> Result<Outcome, EnvError>> Env for Counter<F> {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[f32::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.count = 0.0;
        context.observe(&[self.count])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        if action.discrete()? == 1 {
            return (self.special)(context);
        }
        self.count += 1.0;
        context.observe(&[self.count])?;
        context.info("count", self.count.into());
        Ok(Outcome::new(2.0))
    }
}

fn counters(
    special: impl Fn(&mut Context<'_>) -> Result<Outcome, EnvError> + Clone + Send + Sync + 'static,
) -> VecEnvBuilder {
    VecEnv::builder(move || {
        TimeLimit(3).wrap(Box::new(Counter { count: 0.0, special: special.clone() }))
    })
}

fn actions(envs: &VecEnv, values: &[u32]) -> Batch {
    let mut batch = Batch::zeros(envs.action_layout(), values.len());
    batch.values_mut().copy_from_slice(values);
    batch
}

fn finish(context: &mut Context<'_>) -> Result<Outcome, EnvError> {
    context.observe(&[9.0]).map(|()| Outcome::new(0.0).terminate_if(true))
}

#[test]
fn an_episode_end_resets_in_the_same_step_and_keeps_the_final_observation() {
    for workers in [0, 1] {
        let mut envs = counters(finish).workers(Some(workers)).start().unwrap();
        let mut seen = Vec::new();
        for action in [0, 0, 0, 0, 1, 0, 0, 1] {
            let before = envs.last().observations.values::<f32>()[0];
            let steps = envs.step(&actions(&envs, &[action])).unwrap();
            let outcome = steps.outcomes[0];
            let next =
                if outcome.ended() { &steps.final_observations } else { &steps.observations };
            let episode =
                steps.episodes.first().map(|episode| (episode.total_reward, episode.length));
            seen.push((
                before,
                next.values::<f32>()[0],
                outcome.terminated,
                outcome.truncated,
                episode,
            ));
        }
        let expected = [
            (0.0, 1.0, false, false, None),
            (1.0, 2.0, false, false, None),
            (2.0, 3.0, false, true, Some((6.0, 3))),
            (0.0, 1.0, false, false, None),
            (1.0, 9.0, true, false, Some((2.0, 2))),
            (0.0, 1.0, false, false, None),
            (1.0, 2.0, false, false, None),
            (2.0, 9.0, true, true, Some((4.0, 3))),
        ];
        assert_eq!(seen, expected);
    }
}

#[test]
fn results_depend_on_the_seed_and_not_on_the_workers() {
    let run = |builder: &VecEnvBuilder, seed, workers| {
        let mut envs = builder.clone().num_envs(5).seed(seed).workers(workers).start().unwrap();
        assert_eq!(envs.workers(), workers.unwrap_or(0).min(5));
        let mut rng = Rng::stream(0, "actions", 0);
        let step = |_| {
            let chosen = actions(&envs, &[(); 5].map(|()| rng.below(2) as u32));
            envs.step(&chosen).unwrap().clone()
        };
        (0..200).map(step).collect::<Vec<_>>()
    };
    let cart_poles = VecEnv::builder(|| CartPole::default().build());
    for builder in [&cart_poles, &counters(finish)] {
        let inline = run(builder, 1, Some(0));
        assert!(inline.iter().any(|steps| !steps.episodes.is_empty()));
        for workers in [None, Some(1), Some(3), Some(7)] {
            assert!(run(builder, 1, workers) == inline, "{workers:?} workers");
        }
    }
    assert!(run(&cart_poles, 1, Some(0)) != run(&cart_poles, 2, Some(0)));
}

#[test]
fn workers_step_at_the_same_time() {
    let all_stepping = Arc::new(Barrier::new(3));
    let builder = counters(move |context| {
        all_stepping.wait();
        finish(context)
    });
    let mut envs = builder.num_envs(3).workers(Some(3)).start().unwrap();
    assert_eq!(envs.step(&actions(&envs, &[1; 3])).unwrap().episodes.len(), 3);
}

#[test]
fn slow_envs_get_a_worker_for_each_core() {
    struct Slow;
    impl wrappers::Wrapper for Slow {
        fn step(
            &mut self,
            env: &mut Box<dyn Env>,
            action: Row<'_>,
            context: &mut Context<'_>,
        ) -> Result<Outcome, EnvError> {
            std::thread::sleep(Duration::from_millis(1));
            env.step(action, context)
        }
    }
    let slow = VecEnv::builder(|| {
        CartPole::default().build().map(|env| wrappers::Wrapped::boxed(Slow, env))
    });
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(
        slow.num_envs(8).start().unwrap().workers(),
        if cores > 1 { cores.min(8) } else { 0 }
    );
}

#[test]
fn a_fault_names_the_env_the_step_and_the_cause() {
    type Special = fn(&mut Context<'_>) -> Result<Outcome, EnvError>;
    let cases: [(Special, &str); 7] = [
        (|_| panic!("gear {}", 7), "it panicked: gear 7"),
        (|_| Err("no fuel".into()), "no fuel"),
        (|_| Ok(Outcome::new(0.0)), "no observation was written"),
        (|c| c.observe(&[0.0]).map(|()| Outcome::new(f64::NAN)), "the reward is NaN"),
        (
            |c| c.observe(&[f32::INFINITY]).map(|()| Outcome::new(0.0)),
            "entry 0 of the observation is inf",
        ),
        (
            |c| c.observe(&[0.0, 0.0]).map(|()| Outcome::new(0.0)),
            "2 values were observed for Box([1])",
        ),
        (
            |c| c.observe(&[0u32]).map(|()| Outcome::new(0.0)),
            "Box([1]) does not have exactly one u32 part",
        ),
    ];
    for (special, cause) in cases {
        for workers in [0, 1, 3] {
            let mut envs = counters(special).num_envs(4).workers(Some(workers)).start().unwrap();
            let (usual, faulty) = (actions(&envs, &[0; 4]), actions(&envs, &[0, 0, 1, 1]));
            (1..10).for_each(|_| assert!(envs.step(&usual).is_ok()));
            let expected = format!("env 2 failed at its step 10: {cause}");
            let fault = envs.step(&faulty).unwrap_err();
            assert_eq!(fault.to_string(), expected);
            assert_eq!(envs.step(&usual).unwrap_err(), fault);
        }
    }
}

#[test]
fn a_timeout_is_for_each_env_and_nobody_waits_for_a_hung_one() {
    let timeout = Some(Duration::from_millis(400));
    let slow = counters(|context| {
        std::thread::sleep(Duration::from_millis(30));
        finish(context)
    });
    let mut envs = slow.num_envs(20).workers(Some(0)).timeout(timeout).start().unwrap();
    assert_eq!(envs.workers(), 1);
    envs.step(&actions(&envs, &[1; 20])).unwrap();

    let hung = counters(|_| {
        loop {
            std::thread::park()
        }
    });
    let mut envs = hung.num_envs(4).workers(Some(2)).timeout(timeout).start().unwrap();
    envs.step(&actions(&envs, &[0; 4])).unwrap();
    assert_eq!(
        envs.step(&actions(&envs, &[0, 0, 0, 1])).unwrap_err().to_string(),
        "env 3 failed at its step 2: it timed out, taking over the 0.4 s of `env_timeout`"
    );
}

#[test]
fn an_env_without_a_state_method_starts_new_episodes_and_says_so() {
    for workers in [0, 2] {
        let builder = counters(|_| Err("stop".into())).num_envs(3).workers(Some(workers));
        let (mut envs, mut resumed) = (builder.start().unwrap(), builder.start().unwrap());
        let (go, mut snapshot) = (actions(&envs, &[0; 3]), Snapshot::default());
        (0..2).for_each(|_| assert!(envs.step(&go).is_ok()));
        let mut saving = State::saving(&mut snapshot);
        envs.state(&mut saving).unwrap();
        let losses = saving.losses().to_vec();
        assert!(losses.len() == 1 && losses[0].contains("Counter"), "{losses:?}");

        let mut loading = State::loading(&mut snapshot);
        resumed.state(&mut loading).unwrap();
        assert_eq!((loading.losses(), resumed.restarted()), (&*losses, &[0, 1, 2][..]));
        assert_eq!(resumed.last().observations.values::<f32>(), [0.0; 3]);
        assert!(resumed.step(&go).unwrap().episodes.is_empty());
        let fault = resumed.step(&actions(&envs, &[0, 0, 1])).unwrap_err();
        assert_eq!(fault.to_string(), "env 2 failed at its step 4: stop");
    }
}

#[test]
fn misuse_is_refused() {
    for workers in [0, 2] {
        let mut envs = counters(finish).num_envs(4).workers(Some(workers)).start().unwrap();
        let mut error =
            |values: &[u32]| envs.step(&actions(&envs, values)).unwrap_err().to_string();
        assert_eq!(
            error(&[0, 0]),
            "2 actions of Discrete(2) were given to 4 envs that take Discrete(2)"
        );
        assert_eq!(
            error(&[0, 0, 0, 2]),
            "env 3 failed at its step 1: the action 2 is outside 0..2"
        );

        let broken = VecEnv::builder(|| Err::<Box<dyn Env>, _>("no licence")).num_envs(2);
        let fault = broken.workers(Some(workers)).start().unwrap_err();
        assert_eq!(fault.to_string(), "env 0 failed at its step 0: no licence");
    }
    assert!(counters(finish).num_envs(0).start().is_err());
}

#[test]
fn a_time_limit_that_would_have_no_effect_is_refused() {
    let wrap = |limit| TimeLimit(limit).wrap(CartPole::default().build().unwrap());
    assert_eq!(wrap(200).unwrap().time_limit(), Some(200));
    assert!(wrap(501).err().unwrap().to_string().contains("already truncates episodes at 500"));
}

#[test]
fn a_layout_places_each_leaf_and_refuses_malformed_spaces() {
    let arm =
        Space::dict([("joints", Space::array(&[2, 3], -1.0, 1.0)), ("tool", Space::Discrete(4))]);
    let space = Space::dict([
        ("goal", Space::vector(&[0.0], &[1.0])),
        ("arm", arm),
        ("eye", Space::Image([1, 2, 2])),
    ]);
    let layout = Layout::of(space).unwrap();
    let places: Vec<_> =
        layout.leaves().iter().map(|leaf| (&*leaf.name, leaf.range.clone())).collect();
    assert_eq!(places, [("goal", 0..1), ("arm.joints", 1..7), ("arm.tool", 0..1), ("eye", 0..4)]);

    let mut batch = Batch::zeros(&layout, 2);
    batch.row_mut::<f32>(1)[1] = 5.0;
    assert_eq!(batch.row(1).part::<f32>("arm.joints").unwrap(), [5.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert!(batch.row(1).part::<f32>("eye").is_err());

    for malformed in [
        Space::Discrete(0),
        Space::dict([]),
        Space::vector(&[1.0], &[0.0]),
        Space::vector(&[0.0], &[1.0, 2.0]),
        Space::vector(&[f32::NAN], &[1.0]),
        Space::Image([usize::MAX, 2, 2]),
        Space::dict([("a", Space::Discrete(2)), ("a", Space::Discrete(2))]),
    ] {
        assert!(Layout::of(malformed.clone()).is_err(), "{malformed}");
    }
}
