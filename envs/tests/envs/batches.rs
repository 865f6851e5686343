//! The batch interface, as an outside crate uses it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thorndike_envs::wrappers::*;
use thorndike_envs::*;

use crate::saving::play;

/// Random walks that end past ±2, or after `level` steps. It counts the calls that step it.
#[derive(Clone, Default)]
struct Walks {
    calls: Arc<AtomicUsize>,
    /// Whether a row takes a step to be reset.
    waits: bool,
}

struct WalkArrays {
    config: Walks,
    places: Vec<f32>,
    steps_left: Vec<f64>,
    levels: Vec<f64>,
}

impl Walks {
    fn arrays(&self, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        let rows = copies.count();
        let (places, steps_left, levels) = (vec![0.0; rows], vec![0.0; rows], vec![9.0; rows]);
        Ok(Box::new(WalkArrays { config: self.clone(), places, steps_left, levels }))
    }
}

impl EnvConfig for Walks {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Copies::single(|copies| self.arrays(copies))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        self.arrays(copies)
    }
}

impl WalkArrays {
    fn begin(&mut self, row: usize, context: &mut BatchContext<'_>) {
        (self.places[row], self.steps_left[row]) = (0.0, self.levels[row]);
        context.observations_mut().row_mut(row)[0] = 0.0f32;
        context.info(row, "began", 1.0);
    }
}

impl BatchEnv for WalkArrays {
    fn observation_space(&self) -> Space {
        Space::array(&[1], -9.0, 9.0)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        for &row in rows {
            if self.config.waits { context.wait(row) } else { self.begin(row, context) }
        }
        Ok(())
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        self.config.calls.fetch_add(1, Relaxed);
        for &row in rows {
            if context.outcome(row).idle {
                self.begin(row, context);
                continue;
            }
            let push = actions.row(row).discrete()? as f64 - 0.5;
            self.places[row] += (push + context.rng(row).uniform(-1.0, 1.0)) as f32;
            self.steps_left[row] -= 1.0;
            context.observations_mut().row_mut(row)[0] = self.places[row];
            context.info(row, "place", self.places[row].into());
            let has_ended = self.places[row].abs() > 2.0 || self.steps_left[row] <= 0.0;
            context.set_outcome(row, Outcome::new(2.0).terminate_if(has_ended));
        }
        Ok(())
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("place", &mut self.places[row])?;
        state.value("steps_left", &mut self.steps_left[row])
    }

    fn set_parameter(&mut self, row: usize, name: &str, value: f64) -> Result<(), EnvError> {
        (name == "level").then(|| self.levels[row] = value).ok_or("there is only `level`".into())
    }
}

/// A user's wrapper, which knows nothing of batches. It negates the observation.
struct Mirror;

impl WrapperConfig for Mirror {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        Ok(Wrapped::boxed(Self, env))
    }
}

impl Wrapper for Mirror {
    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        env.step(action, context).inspect(|_| context.observation_mut::<f32>()[0] *= -1.0)
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }
}

fn wrapped(walks: &Walks, wrappers: &[Arc<dyn WrapperConfig>]) -> VecEnvBuilder {
    let envs = VecEnv::of(Arc::new(walks.clone())).num_envs(5).workers(Some(0));
    wrappers.iter().cloned().fold(envs, VecEnvBuilder::wrapper)
}

#[test]
fn a_batch_in_any_wrappers_steps_as_its_copies_would_alone_and_in_few_calls() {
    let [repeat, limit, clip, mirror]: [Arc<dyn WrapperConfig>; 4] = [
        Arc::new(ActionRepeat(2)),
        Arc::new(TimeLimit(3)),
        Arc::new(ClipReward(1.0)),
        Arc::new(Mirror),
    ];
    for (wrappers, most_calls) in [
        (vec![], 1),
        (vec![limit.clone(), clip.clone()], 1),
        (vec![clip, repeat.clone(), limit.clone()], 2),
        (vec![limit.clone(), mirror.clone()], 5),
        (vec![mirror, repeat, limit], 10),
    ] {
        let (walks, own) = (Walks::default(), wrappers.clone());
        let alone = move || own.iter().try_fold(Walks::default().build()?, |env, it| it.wrap(env));
        let mut alone = VecEnv::builder(alone).num_envs(5).workers(Some(0)).start().unwrap();
        let expected = play(&mut alone, 50).unwrap();
        let batched = wrapped(&walks, &wrappers);
        assert!(play(&mut batched.start().unwrap(), 50).unwrap() == expected);
        assert!((50..=50 * most_calls).contains(&walks.calls.load(Relaxed)), "{most_calls}");
        assert!(play(&mut batched.workers(Some(3)).start().unwrap(), 50).unwrap() == expected);

        let ended = expected.iter().find(|steps| !steps.episodes.is_empty()).unwrap();
        let (episode, place) = (&ended.episodes[0], ended.final_observations.values::<f32>());
        assert_eq!((episode.infos.len(), &*episode.infos[0].name), (1, "place"));
        assert_eq!(episode.infos[0].value.abs(), f64::from(place[episode.env].abs()));
    }
}

#[test]
fn a_row_that_waits_has_an_idle_step_that_no_episode_or_time_limit_counts() {
    let walks = Walks { waits: true, ..Walks::default() };
    for wrappers in [vec![], vec![Arc::new(TimeLimit(2)) as Arc<dyn WrapperConfig>]] {
        let builder = wrapped(&walks, &wrappers).parameter("level", 2.0 + wrappers.len() as f64);
        let mut envs = builder.start().unwrap();
        let steps = play(&mut envs, 30).unwrap();
        for (step, before) in steps[1..].iter().zip(&steps) {
            for env in 0..5 {
                let [now, last] = [step, before].map(|steps| steps.outcomes[env]);
                assert_eq!([now.idle, before.waiting[env]], [last.ended() && !last.idle; 2]);
            }
            assert!(step.episodes.iter().all(|it| (it.length, it.total_reward) == (2, 4.0)));
        }
        let mut snapshot = Snapshot::default();
        envs.state(&mut State::saving(&mut snapshot)).unwrap();
        let mut loaded = builder.workers(Some(2)).start().unwrap();
        loaded.state(&mut State::loading(&mut snapshot)).unwrap();
        assert!(loaded.last().waiting.contains(&true));
        assert!(play(&mut loaded, 9).unwrap() == play(&mut envs, 9).unwrap());
    }
}

#[test]
fn a_parameter_takes_hold_at_each_envs_next_reset_and_is_saved() {
    let builder = wrapped(&Walks::default(), &[Arc::new(Mirror)]).parameter("level", 2.0);
    let lengths = |envs: &mut VecEnv| -> Vec<_> {
        let steps = play(envs, 3).unwrap();
        steps.iter().map(|step| step.episodes.first().map(|episode| episode.length)).collect()
    };
    let mut envs = builder.clone().num_envs(1).start().unwrap();
    envs.set_parameter("level", 1.0);
    let mut snapshot = Snapshot::default();
    envs.state(&mut State::saving(&mut snapshot)).unwrap();
    let mut loaded = builder.clone().num_envs(1).workers(Some(1)).start().unwrap();
    loaded.state(&mut State::loading(&mut snapshot)).unwrap();
    assert_eq!([lengths(&mut envs), lengths(&mut loaded)], [[None, Some(2), Some(1)]; 2]);

    let fault = builder.parameter("levle", 1.0).start().unwrap_err();
    assert_eq!(fault.to_string(), "parameters.levle: there is only `level`");
    let cart_pole = VecEnv::of(Arc::new(native::CartPole::default())).parameter("mass", 1.0);
    let fault = cart_pole.start().unwrap_err();
    assert_eq!(fault.to_string(), "parameters.mass: the env has no parameter `mass`");
}

#[test]
fn a_batch_env_passes_the_checker() {
    assert_eq!(check_env(Walks::default()), [""; 0]);
}

/// Shows one pixel of this value. Action 1 takes its time.
struct Pixel(u8);

impl Env for Pixel {
    fn observation_space(&self) -> Space {
        Space::Image([1, 1, 1])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[self.0])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        std::thread::sleep(Duration::from_secs(4 * action.discrete()? as u64));
        self.reset(context).map(|()| Outcome::new(0.0))
    }
}

fn warnings_of(pixel: u8, actions: &[[u32; 2]]) -> Vec<String> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let own = Arc::clone(&heard);
    let supervisor = Supervisor::new(move |warning| own.lock().unwrap().push(warning.to_owned()));
    let envs =
        VecEnv::builder(move || Ok::<_, EnvError>(Pixel(pixel))).num_envs(2).workers(Some(0));
    let mut envs = envs.supervisor(supervisor.warn_after(Duration::from_secs(1))).start().unwrap();
    let mut batch = Batch::zeros(envs.action_layout(), 2);
    for actions in actions {
        batch.values_mut().copy_from_slice(actions);
        envs.step(&batch).unwrap();
    }
    heard.lock().unwrap().clone()
}

#[test]
fn an_image_that_never_passes_one_is_warned_of() {
    assert!(matches!(&warnings_of(1, &[[0; 2]; 99])[..], [it] if it.contains("only 0 and 1")));
    assert_eq!([0, 2].map(|pixel| warnings_of(pixel, &[[0; 2]; 99]).len()), [0, 0]);
}

#[test]
fn an_env_that_does_not_return_is_named() {
    let warnings = warnings_of(0, &[[0, 0], [0, 1]]);
    assert!(
        matches!(&warnings[..], [it] if it.starts_with("env 1 has not returned from its step 2"))
    );
}
