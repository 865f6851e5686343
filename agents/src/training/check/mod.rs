//! Finds common mistakes in an agent before hours are spent training it.

mod record;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};

use thorndike_envs::{State, VecEnvBuilder};

use crate::error::{Error, Result};
use crate::registry::{from_ron, to_ron};
use crate::{AgentConfig, Named, Registry, Settings, Trainer, TrainerSettings};
use record::Record;

/// The shares of the run after which it is saved. They fall at different points of most cycles.
const SAVE_AT: [f64; 3] = [0.31, 0.57, 0.83];

/// Trains an agent several times for `settings.steps`, and describes whatever is wrong. An empty
/// list means that nothing was found. A few dozen updates are enough.
///
/// | A problem begins with | When |
/// |---|---|
/// | `it fails` | Building or training gives an error, or panics |
/// | `it does not learn` | No update is counted, or the policy never changes |
/// | `it is not reproducible` | Two runs with one seed differ |
/// | `it depends on threads` | Runs on one thread and on three differ |
/// | `its state is not kept` | Saving or loading fails, or saving changes the run |
/// | `its state is incomplete` | A run that is saved and loaded goes on differently |
/// | `its settings cannot be read back` | They do not survive being written and read with `registry` |
///
/// ```
/// # use thorndike_agents::{Registry, TrainerSettings, check_agent, dqn::Dqn};
/// # use thorndike_envs::{EnvConfig, VecEnv, native::CartPole};
/// let envs = VecEnv::builder(|| CartPole::default().build()).num_envs(2);
/// let problems =
///     check_agent(Dqn::default(), &envs, &TrainerSettings::new(1400), &Registry::standard());
/// assert_eq!(problems, [""; 0]);
/// ```
pub fn check_agent<C: AgentConfig + Settings>(
    config: C,
    envs: &VecEnvBuilder,
    settings: &TrainerSettings,
    registry: &Registry,
) -> Vec<String> {
    let mut settings = settings.clone();
    settings.threads = Some(NonZeroUsize::MIN);
    let case = Case { config: Named::new(config), envs, settings };
    let (reference, mut problems) = match caught(|| case.reference()) {
        Ok(found) => found,
        Err(error) => return vec![format!("it fails: {error}")],
    };
    let mut check = |kind: &str, check: &dyn Fn() -> Result<Option<String>>| {
        let problem = caught(check).unwrap_or_else(|error| Some(format!("{kind}: {error}")));
        let passes = problem.is_none();
        problems.extend(problem);
        passes
    };
    // Nothing can be compared with a run that does not repeat.
    let repeats = check("it fails", &|| case.repeats(&reference));
    let reference = repeats.then_some(&reference);
    if let Some(reference) = reference {
        check("it depends on threads", &|| case.on_threads(reference));
        check("its state is not kept", &|| case.resumes(reference));
    }
    let registry = registry.clone().agent::<C>();
    check(UNREADABLE, &|| case.reads_back(reference, &registry));
    problems
}

const UNREADABLE: &str = "its settings cannot be read back";

struct Case<'a> {
    config: Named<dyn AgentConfig>,
    envs: &'a VecEnvBuilder,
    settings: TrainerSettings,
}

impl Case<'_> {
    fn start(&self) -> Result<Trainer> {
        Trainer::new(self.envs, &*self.config, &self.settings)
    }

    fn finish(&self, mut trainer: Trainer) -> Result<Record> {
        advance(&mut trainer, self.settings.steps)?;
        Record::of_results(&mut trainer)
    }

    /// An unbroken run, and what is wrong with it.
    fn reference(&self) -> Result<(Record, Vec<String>)> {
        let mut trainer = self.start()?;
        let first = Record::of_weights(&trainer)?;
        advance(&mut trainer, self.settings.steps)?;
        let steps = trainer.steps();
        let problem = if trainer.updates() == 0 {
            Some(format!(
                "it does not learn: no update was counted in {steps} steps; check for longer, \
                 and call `Metrics::count_update`"
            ))
        } else {
            first.difference(&Record::of_weights(&trainer)?).is_none().then(|| {
                format!("it does not learn: its policy has the same weights after {steps} steps")
            })
        };
        Ok((Record::of_results(&mut trainer)?, problem.into_iter().collect()))
    }

    fn repeats(&self, reference: &Record) -> Result<Option<String>> {
        Ok(self.finish(self.start()?)?.difference(reference).map(|name| {
            format!(
                "it is not reproducible: two runs with one seed differ in {name}; take all \
                 randomness from `Setup::rng` or the device, and share nothing between agents"
            )
        }))
    }

    fn on_threads(&self, reference: &Record) -> Result<Option<String>> {
        let settings = TrainerSettings { threads: NonZeroUsize::new(3), ..self.settings.clone() };
        let threaded = self.finish(Trainer::new(self.envs, &*self.config, &settings)?)?;
        Ok(threaded.difference(reference).map(|name| {
            format!(
                "it depends on threads: runs on one and on three differ in {name}; the pieces of \
                 a batch must change nothing that they share, and give their results as reports"
            )
        }))
    }

    fn resumes(&self, reference: &Record) -> Result<Option<String>> {
        let mut trainer = self.start()?;
        for share in SAVE_AT {
            advance(&mut trainer, (share * self.settings.steps as f64) as u64)?;
            let (step, mut saved) = (trainer.steps(), Record::of_state(&mut trainer)?);
            if let Some(name) = saved.difference(&Record::of_state(&mut trainer)?) {
                return Err(Error::Other(format!("two saves at step {step} differ in {name}")));
            }
            let (mut loaded, mut state) = (self.start()?, State::loading(&mut saved));
            loaded.state(&mut state)?;
            if let Some(loss) = state.losses().first() {
                return Err(Error::Other(loss.clone()));
            }
            if let Some(name) = saved.first_unread() {
                return Err(Error::Other(format!("`{name}` is saved, but not loaded")));
            }
            let at_once = Record::of_policy(&loaded)?.difference(&Record::of_policy(&trainer)?);
            let difference = match at_once {
                Some(name) => Some(format!("at once, in {name}")),
                None => {
                    self.finish(loaded)?.difference(reference).map(|it| format!("later, in {it}"))
                }
            };
            if let Some(difference) = difference {
                return Ok(Some(format!(
                    "its state is incomplete: a run that was saved and loaded at step {step} \
                     differs {difference}; name in `state` every model, learner, generator and \
                     counter that an iteration changes"
                )));
            }
        }
        match self.finish(trainer)?.difference(reference) {
            Some(name) => Err(Error::Other(format!("a run that was saved differs in {name}"))),
            None => Ok(None),
        }
    }

    fn reads_back(
        &self,
        reference: Option<&Record>,
        registry: &Registry,
    ) -> Result<Option<String>> {
        let written = to_ron(&self.config).map_err(Error::Other)?;
        // Plain RON cannot read flattened fields, which an experiment file may have. JSON can.
        let through_json = || serde_json::from_value(serde_json::to_value(&self.config).ok()?).ok();
        let read = || {
            from_ron::<Named<dyn AgentConfig>>(&written)
                .or_else(|error| through_json().ok_or(error))
        };
        let read = registry.reading(read).map_err(Error::Other)?;
        let again = to_ron(&read).map_err(Error::Other)?;
        if let Some((was, is)) = written.lines().zip(again.lines()).find(|(was, is)| was != is) {
            let [was, is] = [was, is].map(|line| line.trim().trim_end_matches(','));
            return Ok(Some(format!("{UNREADABLE}: `{was}` is read as `{is}`")));
        }
        let Some(reference) = reference else { return Ok(None) };
        let trained = self.finish(Trainer::new(self.envs, &*read, &self.settings)?)?;
        Ok(trained.difference(reference).map(|name| {
            format!("{UNREADABLE}: a run from the written ones differs in {name}; skip no field")
        }))
    }
}

fn advance(trainer: &mut Trainer, steps: u64) -> Result<()> {
    while trainer.steps() < steps {
        trainer.iterate()?;
    }
    Ok(())
}

/// Turns a panic into an error.
fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::Other(format!("it panicked: {text}")))
    })
}
