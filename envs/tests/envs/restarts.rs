//! Faults that are survived, and last observations that are never used.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use thorndike_envs::*;

use crate::saving::play;

type Trouble = fn(&mut Context<'_>) -> Result<Outcome, EnvError>;

/// Observes the steps that this copy has taken, and meets trouble in one of 40.
struct Flaky {
    steps: f32,
    trouble: Trouble,
    alive: Arc<AtomicUsize>,
}

impl Env for Flaky {
    fn observation_space(&self) -> Space {
        Space::array(&[1], 0.0, 1e6)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[self.steps])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        if context.rng().below(40) == 0 {
            return (self.trouble)(context);
        }
        self.steps += 1.0;
        context.observe(&[self.steps])?;
        Ok(Outcome::new(1.0).terminate_if(self.steps % 5.0 == 0.0))
    }
}

impl Drop for Flaky {
    fn drop(&mut self) {
        self.alive.fetch_sub(1, Relaxed);
    }
}

/// Four copies, which fail to be made while `most` are alive.
fn flaky(trouble: Trouble, most: usize, restarts: u64) -> (VecEnvBuilder, Supervisor) {
    let (alive, supervisor) = (Arc::new(AtomicUsize::new(0)), Supervisor::default());
    supervisor.allow_restarts(restarts);
    let make = move || match alive.fetch_add(1, Relaxed) < most {
        true => Ok(Flaky { steps: 0.0, trouble, alive: Arc::clone(&alive) }),
        false => Err("too many are open"),
    };
    (VecEnv::builder(make).num_envs(4).supervisor(supervisor.clone()), supervisor)
}

#[test]
fn a_copy_that_fails_is_made_anew_alike_on_any_workers() {
    let troubles: [Trouble; 3] = [
        |_| Err("it blew up".into()),
        |_| panic!("it blew up"),
        |context| context.observe(&[f32::NAN]).map(|()| Outcome::new(1.0)),
    ];
    let mut runs = Vec::new();
    for (trouble, workers) in troubles.into_iter().zip([0, 1, 3]) {
        let (builder, supervisor) = flaky(trouble, 4, 100);
        let steps = play(&mut builder.workers(Some(workers)).start().unwrap(), 200).unwrap();
        let places = supervisor.take_restarts().into_iter().map(|fault| match fault {
            Fault::Env { env, step, .. } => (env, step as usize),
            other => panic!("{other}"),
        });
        runs.push((places.collect::<Vec<_>>(), steps));
    }
    assert!(runs[0] == runs[1] && runs[0] == runs[2]);

    let (places, steps) = &runs[0];
    let idle = steps.iter().flat_map(|step| &step.outcomes).filter(|outcome| outcome.idle);
    assert!(places.len() > 10 && places.len() == idle.count());
    for &(env, step) in places {
        let Steps { outcomes, observations, .. } = &steps[step - 1];
        assert_eq!((outcomes[env], observations.values::<f32>()[env]), (Outcome::idle(), 0.0));
    }
    assert!(steps.iter().flat_map(|step| &step.episodes).all(|episode| episode.length == 5));

    let (builder, _) = flaky(troubles[0], 4, 3);
    let fault = play(&mut builder.workers(Some(2)).start().unwrap(), 200).unwrap_err();
    let (env, step) = places[3];
    assert_eq!(fault.to_string(), format!("env {env} failed at its step {step}: it blew up"));
}

#[test]
fn a_timeout_restarts_all_the_copies_of_its_worker_and_counts_once() {
    let hang: Trouble = |_| loop {
        std::thread::park();
    };
    let (builder, supervisor) = flaky(hang, 99, 99);
    let builder = builder.workers(Some(2)).timeout(Some(Duration::from_millis(300)));
    let steps = play(&mut builder.start().unwrap(), 30).unwrap();
    let halves = steps.iter().flat_map(|step| step.outcomes.chunks(2));
    let idle: Vec<_> = halves.filter(|half| half[0].idle || half[1].idle).collect();
    assert!(!idle.is_empty() && idle.iter().all(|half| half[0] == half[1]));
    assert_eq!(supervisor.take_restarts().len(), idle.len());
}

#[test]
fn a_terminated_episodes_last_observation_may_be_anything_but_a_truncated_ones_may_not() {
    let troubles: [(Trouble, bool); 4] = [
        (|_| Ok(Outcome::new(0.0).terminate_if(true)), true),
        (|it| it.observe(&[f32::NAN]).map(|()| Outcome::new(0.0).terminate_if(true)), true),
        (|_| Ok(Outcome::new(0.0).truncate_if(true)), false),
        (|it| it.observe(&[f32::NAN]).map(|()| Outcome::new(0.0).truncate_if(true)), false),
    ];
    for (trouble, is_allowed) in troubles {
        let played = play(&mut flaky(trouble, 4, 0).0.workers(Some(0)).start().unwrap(), 100);
        assert_eq!(played.is_ok(), is_allowed);
        let mut finals =
            played.iter().flatten().flat_map(|it| it.final_observations.values::<f32>());
        assert!(finals.all(|value| value.is_finite()));
    }
}
