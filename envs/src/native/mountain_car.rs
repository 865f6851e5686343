//! Moore's (1990) underpowered car in a valley, with discrete or continuous actions.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREEN, GREY, INK, towards};
use super::{motion_state, symmetric};
use crate::wrappers::TimeLimit;
use crate::{
    BatchEnv, Context, Copies, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space,
    State, StateError,
};

const LEFT_WALL: f64 = -1.2;
const RIGHT_END: f64 = 0.6;
const TOP_SPEED: f64 = 0.07;
const GRAVITY: f64 = 0.0025;

/// `MountainCar-v0`: reach the hilltop by accelerating left (0), not at all (1) or right (2).
///
/// It observes position and velocity, and pays -1 a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MountainCar {
    /// The time limit, at which an episode is truncated; 200 steps by default.
    pub max_episode_steps: Option<u64>,
    /// The least velocity with which the car must arrive; 0 by default.
    pub goal_velocity: f64,
}

/// `MountainCarContinuous-v0`: [`MountainCar`] with a throttle in `[-1, 1]`.
///
/// It pays 100 at the hilltop, less a tenth of each squared action.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MountainCarContinuous {
    /// The time limit, at which an episode is truncated; 999 steps by default.
    pub max_episode_steps: Option<u64>,
    /// The least velocity with which the car must arrive; 0 by default.
    pub goal_velocity: f64,
}

impl Default for MountainCar {
    fn default() -> Self {
        Self { max_episode_steps: Some(200), goal_velocity: 0.0 }
    }
}

impl Default for MountainCarContinuous {
    fn default() -> Self {
        Self { max_episode_steps: Some(999), goal_velocity: 0.0 }
    }
}

impl MountainCar {
    pub(super) fn at(&self, state: [f64; 2]) -> Car {
        Car { state, goal_velocity: self.goal_velocity, continuous: false }
    }
}

impl MountainCarContinuous {
    pub(super) fn at(&self, state: [f64; 2]) -> Car {
        Car { state, goal_velocity: self.goal_velocity, continuous: true }
    }
}

impl EnvConfig for MountainCar {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        self.at([0.0; 2]).limited(self.max_episode_steps)
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        TimeLimit::apply_to_batch(
            self.max_episode_steps,
            || self.at([0.0; 2]),
            self.clone(),
            copies,
        )
    }

    fn may_hang(&self) -> bool {
        false
    }
}

impl EnvConfig for MountainCarContinuous {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        self.at([0.0; 2]).limited(self.max_episode_steps)
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        TimeLimit::apply_to_batch(
            self.max_episode_steps,
            || self.at([0.0; 2]),
            self.clone(),
            copies,
        )
    }

    fn may_hang(&self) -> bool {
        false
    }
}

pub(super) struct Car {
    /// Position and velocity.
    state: [f64; 2],
    goal_velocity: f64,
    continuous: bool,
}

impl Car {
    fn limited(self, max_episode_steps: Option<u64>) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_range("goal_velocity", self.goal_velocity, -TOP_SPEED..=TOP_SPEED)?;
        TimeLimit::apply(max_episode_steps, self)
    }

    fn goal(&self) -> f64 {
        if self.continuous { 0.45 } else { 0.5 }
    }

    /// Moves one step, and says whether the car has arrived.
    fn drive(&mut self, acceleration: f64) -> bool {
        let [position, velocity] = self.state;
        let velocity = velocity + (acceleration - GRAVITY * libm::cos(3.0 * position));
        let velocity = velocity.clamp(-TOP_SPEED, TOP_SPEED);
        let position = (position + velocity).clamp(LEFT_WALL, RIGHT_END);
        self.state = [position, if position == LEFT_WALL { velocity.max(0.0) } else { velocity }];
        position >= self.goal() && velocity >= self.goal_velocity
    }
}

impl Env for Car {
    fn observation_space(&self) -> Space {
        Space::vector(&[LEFT_WALL as f32, -TOP_SPEED as f32], &[RIGHT_END as f32, TOP_SPEED as f32])
    }

    fn action_space(&self) -> Space {
        if self.continuous { symmetric([1.0]) } else { Space::Discrete(3) }
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.state = [context.rng().uniform(-0.6, -0.4), 0.0];
        context.observe(&self.state.map(|value| value as f32))
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let outcome = if self.continuous {
            let throttle = f64::from(action.all::<f32>()[0]);
            let arrived = self.drive(0.0015 * throttle.clamp(-1.0, 1.0));
            let prize = if arrived { 100.0 } else { 0.0 };
            Outcome::new(prize - 0.1 * throttle * throttle).terminate_if(arrived)
        } else {
            Outcome::new(-1.0).terminate_if(self.drive(0.001 * (action.discrete()? as f64 - 1.0)))
        };
        context.observe(&self.state.map(|value| value as f32))?;
        Ok(outcome)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        motion_state(state, &mut self.state)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let ground = |x: f64| [x, 0.4 * libm::sin(3.0 * x)];
        let mut canvas = Canvas::new([LEFT_WALL - 0.1, -0.5], [RIGHT_END + 0.1, 0.65], 500);
        let road = |part: i32| ground(LEFT_WALL + (RIGHT_END - LEFT_WALL) * f64::from(part) / 90.0);
        (0..90).for_each(|part| canvas.line(road(part), road(part + 1), 0.006, GREY));
        let top = towards(ground(self.goal()), 0.0, 0.18);
        canvas.line(ground(self.goal()), top, 0.004, INK);
        canvas.rectangle([top[0] + 0.04, top[1] - 0.025], [0.04, 0.025], GREEN);
        let tilt = -libm::atan(1.2 * libm::cos(3.0 * self.state[0]));
        let on_car = |ahead, above| {
            towards(towards(ground(self.state[0]), tilt, above), tilt + FRAC_PI_2, ahead)
        };
        canvas.line(on_car(-0.045, 0.06), on_car(0.045, 0.06), 0.028, BLUE);
        [-0.04, 0.04].into_iter().for_each(|ahead| canvas.disc(on_car(ahead, 0.026), 0.02, INK));
        canvas.finish(30.0)
    }
}
