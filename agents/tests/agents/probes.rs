//! Tiny envs, and helpers to train on them.

use thorndike_agents::*;
use thorndike_engine::prelude::*;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::*;

/// One state that pays 1 for any action. Its episodes end after five steps, in one way or the other.
#[derive(Clone)]
pub struct OneState {
    pub actions: Space,
    pub terminates: bool,
    pub steps: u32,
}

impl OneState {
    pub fn envs(actions: Space, terminates: bool) -> VecEnvBuilder {
        let env = Self { actions, terminates, steps: 0 };
        VecEnv::builder(move || TimeLimit(5).wrap(Box::new(env.clone())))
    }
}

impl Env for OneState {
    fn observation_space(&self) -> Space {
        Space::vector(&[1.0], &[1.0])
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.steps = 0;
        context.observe(&[1.0f32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.steps += 1;
        context.observe(&[1.0f32])?;
        context.info("steps", self.steps.into());
        Ok(Outcome::new(1.0).terminate_if(self.terminates && self.steps == 5))
    }
}

/// Shows one of three cues in some kind of observation, and pays 1 for naming it.
#[derive(Clone)]
pub struct NameTheCue {
    pub shown_as: Space,
    pub cue: usize,
}

impl NameTheCue {
    pub fn spaces() -> [Space; 4] {
        let dict =
            Space::dict([("noise", Space::Discrete(2)), ("cue", Space::array(&[3], 0.0, 1.0))]);
        [Space::array(&[3], 0.0, 1.0), Space::Discrete(3), Space::Image([1, 1, 3]), dict]
    }

    pub fn envs(shown_as: Space) -> VecEnvBuilder {
        VecEnv::builder(move || Ok::<_, EnvError>(Self { shown_as: shown_as.clone(), cue: 0 }))
    }
}

impl Env for NameTheCue {
    fn observation_space(&self) -> Space {
        self.shown_as.clone()
    }

    fn action_space(&self) -> Space {
        Space::Discrete(3)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.cue = context.rng().below(3);
        let lit = [0, 1, 2].map(|place| place == self.cue);
        match self.shown_as {
            Space::Discrete(_) => context.observe(&[self.cue as u32]),
            Space::Image(_) => context.observe(&lit.map(|lit| 255 * u8::from(lit))),
            Space::Box(_) => context.observe(&lit.map(f32::from)),
            _ => {
                let noise = context.rng().below(2) as u32;
                context.observe_part("noise", &[noise])?;
                context.observe_part("cue", &lit.map(f32::from))
            }
        }
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let reward = f64::from(action.discrete()? == self.cue);
        self.reset(context)?;
        Ok(Outcome::new(reward).terminate_if(true))
    }
}

pub fn settings(steps: u64) -> TrainerSettings {
    let mut settings = TrainerSettings::new(steps);
    settings.threads = Some(std::num::NonZeroUsize::MIN);
    settings
}

/// Trains to the end. The metrics are then those of the last twentieth of the run.
pub fn trained(
    envs: &VecEnvBuilder,
    agent: &dyn AgentConfig,
    settings: &TrainerSettings,
) -> Trainer {
    let mut trainer = Trainer::new(envs.start().unwrap(), agent, settings).unwrap();
    while trainer.steps() < settings.steps {
        if trainer.steps() < settings.steps - settings.steps / 20 {
            trainer.take_metrics().for_each(drop);
        }
        trainer.iterate().unwrap();
    }
    trainer
}

pub fn metric(trainer: &mut Trainer, tag: &str) -> f64 {
    trainer.take_metrics().find(|(name, _)| name == tag).unwrap_or_else(|| panic!("no {tag}")).1
}

pub fn score(trainer: &Trainer, envs: &VecEnvBuilder, episodes: usize) -> f64 {
    let envs = envs.clone().seed(1234).num_envs(10).start().unwrap();
    evaluate(&trainer.policy().unwrap(), envs, episodes).unwrap().return_mean()
}

pub const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::F64];
