//! Finds common mistakes in an env before hours are spent training on it.

use std::sync::{Arc, mpsc};

use crate::{
    Batch, EnvConfig, Fault, Rng, Snapshot, State, StateError, Steps, Supervisor, VecEnv,
    VecEnvBuilder,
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
    check(VecEnv::of(Arc::new(config)))
}

/// [`check_env`] for a game, played at random from each seat. It also finds seats whose spaces
/// differ, a seat that never gets a turn, and turns or rewards that break the rules of
/// [`Game`](crate::game::Game).
///
/// ```
/// # use thorndike_envs::{game::check_game, native::ConnectFour};
/// assert_eq!(check_game(ConnectFour::default()), [""; 0]);
/// ```
pub fn check_game(config: impl EnvConfig) -> Vec<String> {
    if !config.is_game() {
        return vec!["it is not a game; `check_env` checks other envs".into()];
    }
    let (warn, warnings) = mpsc::channel();
    let supervisor = Supervisor::new(move |warning| drop(warn.send(warning.to_owned())));
    let mut problems = check(VecEnv::of(Arc::new(config)).supervisor(supervisor));
    problems.extend(warnings.try_iter());
    problems
}

fn check(builder: VecEnvBuilder) -> Vec<String> {
    let mut problems = Problems::default();
    if let Err(fault) = play(&builder.workers(Some(0)), &mut problems) {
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
        let ended = ours.episodes.iter().map(|episode| ours.final_observations.row(episode.env));
        let playing = (0..ours.waiting.len()).filter(|&row| !ours.waiting[row]);
        for observation in ended.chain(playing.map(|row| ours.observations.row(row))) {
            let entries = observation.all::<f32>().iter().zip(observation.layout().limits());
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

fn play(builder: &VecEnvBuilder, problems: &mut Problems) -> Result<(), Fault> {
    let (mut envs, mut twin) = (builder.start()?, builder.start()?);
    let mut action = Batch::zeros(envs.action_layout(), envs.num_envs());
    let mut rng = Rng::stream(0, "check", 0);
    let first = envs.last().observations.clone();
    let (mut ended, mut changed) = (false, false);
    problems.inspect(0, envs.last(), twin.last());
    let mut loaded = None;
    for step in 1..=STEPS {
        if step % SAVE_EVERY == 0 {
            loaded = reload(&mut envs, builder, problems)?;
        }
        for row in 0..action.rows() {
            action.randomize(row, envs.last().observations.row(row), &mut rng);
        }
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
        ended |= !steps.episodes.is_empty();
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
