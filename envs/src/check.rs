//! Finds common mistakes in an env before hours are spent training on it.

use std::sync::Arc;

use crate::{
    Batch, EnvConfig, Fault, Rng, Snapshot, State, StateError, Steps, VecEnv, VecEnvBuilder,
};

const UNREPEATABLE: &str = "it is not reproducible";
const STEPS: usize = 5000;
/// The steps between saves. It is prime, so that they fall at different points of the episodes.
const SAVE_EVERY: usize = 457;

/// Plays 5,000 random legal actions in two copies of an env, and describes whatever is wrong.
/// Now and then the env is saved and loaded into a new copy, which must go on in the same way.
/// An empty list means that nothing was found.
///
/// ```
/// # use thorndike_envs::{check_env, native::Taxi};
/// assert_eq!(check_env(Taxi::default()), [""; 0]);
/// ```
pub fn check_env(config: impl EnvConfig) -> Vec<String> {
    let mut problems = Problems::default();
    if let Err(fault) = play(Arc::new(config), &mut problems) {
        problems.0.push(fault.to_string());
    }
    problems.0
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    /// Keeps the first problem of each kind, which is what stands before its colon.
    fn note(&mut self, problem: String) {
        if !self.0.iter().any(|known| known.split(':').next() == problem.split(':').next()) {
            self.0.push(problem);
        }
    }

    fn inspect(&mut self, step: usize, ours: &Steps, twin: &Steps) {
        if (&ours.observations, &ours.outcomes) != (&twin.observations, &twin.outcomes) {
            self.note(format!(
                "{UNREPEATABLE}: two copies with one seed differ at step {step}; take all \
                 randomness from `context.rng()`, and share no state between copies"
            ));
        }
        let ended = ours.outcomes[0].ended().then_some(&ours.final_observations);
        for observations in ended.into_iter().chain([&ours.observations]) {
            let entries = observations.values::<f32>().iter().zip(observations.layout().limits());
            for (entry, (value, [low, high])) in entries.enumerate() {
                if !(low..=high).contains(value) {
                    self.note(format!(
                        "an observation is outside its space: entry {entry} is {value} at step \
                         {step}, and its limits are {low} and {high}"
                    ));
                }
            }
        }
    }
}

/// A new copy that was given the state of `envs`, if that could be done.
fn reload(
    envs: &mut VecEnv,
    builder: &VecEnvBuilder,
    problems: &mut Problems,
) -> Result<Option<VecEnv>, Fault> {
    let (mut copy, mut snapshot) = (builder.clone().seed(1).start()?, Snapshot::default());
    let saved = envs.state(&mut State::saving(&mut snapshot));
    let mut state = State::loading(&mut snapshot);
    let whole = saved
        .and_then(|()| copy.state(&mut state))
        .and_then(|()| state.losses().first().map_or(Ok(()), |loss| Err(StateError::new(loss))));
    let whole = whole.inspect_err(|error| problems.note(format!("its state is not kept: {error}")));
    Ok(whole.ok().map(|()| copy))
}

fn play(config: Arc<dyn EnvConfig>, problems: &mut Problems) -> Result<(), Fault> {
    let builder = VecEnv::of(config).workers(Some(0));
    let (mut envs, mut twin) = (builder.start()?, builder.start()?);
    let (mut action, mut rng) = (Batch::zeros(envs.action_layout(), 1), Rng::stream(0, "check", 0));
    let first = envs.last().observations.clone();
    let (mut ended, mut changed) = (false, false);
    problems.inspect(0, envs.last(), twin.last());
    let mut loaded = None;
    for step in 1..=STEPS {
        if step % SAVE_EVERY == 0 {
            loaded = reload(&mut envs, &builder, problems)?;
        }
        action.randomize(0, envs.last().observations.row(0), &mut rng);
        let steps = envs.step(&action)?;
        problems.inspect(step, steps, twin.step(&action)?);
        if let Some(loaded) = &mut loaded
            && problems.0.iter().all(|problem| !problem.starts_with(UNREPEATABLE))
            && loaded.step(&action).ok().is_none_or(|loaded| loaded != steps)
        {
            problems.note(format!(
                "its state is incomplete: a copy that was saved and loaded differs at step {step}; \
                 name in `state` everything that `reset` and `step` change"
            ));
        }
        ended |= steps.outcomes[0].ended();
        changed |= steps.observations != first;
    }
    if !ended && envs.time_limit().is_none() {
        problems
            .note(format!("no episode ended: {STEPS} random steps ended none; add a `TimeLimit`"));
    }
    if !changed {
        problems.note("the observation never changed: the agent has nothing to go on".into());
    }
    Ok(())
}
