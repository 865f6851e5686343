//! The two-link swing-up task, with the equations of Sutton and Barto's book (1998, section 11.3).

use std::f64::consts::PI;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREEN, INK, YELLOW, towards};
use super::{motion_state, symmetric, wrap_angle};
use crate::wrappers::TimeLimit;
use crate::{
    BatchEnv, Context, Copies, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space,
    State, StateError,
};

const GRAVITY: f64 = 9.8;
const STEP_SECONDS: f64 = 0.2;
const TOP_SPEEDS: [f64; 2] = [4.0 * PI, 9.0 * PI];

/// `Acrobot-v1`: swing a chain's tip above a line, with a torque of -1, 0 or 1 at its elbow.
///
/// It observes the cosine and sine of both angles, then both angular velocities, and pays -1 for
/// each step that ends below the line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Acrobot {
    /// The time limit, at which an episode is truncated; 500 steps by default.
    pub max_episode_steps: Option<u64>,
}

impl Default for Acrobot {
    fn default() -> Self {
        Self { max_episode_steps: Some(500) }
    }
}

impl Acrobot {
    pub(super) fn at(&self, state: Joints) -> impl Env + use<> {
        AcrobotEnv(state)
    }
}

impl EnvConfig for Acrobot {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        TimeLimit::apply(self.max_episode_steps, self.at([0.0; 4]))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        TimeLimit::apply_to_batch(
            self.max_episode_steps,
            || self.at([0.0; 4]),
            self.clone(),
            copies,
        )
    }

    fn may_hang(&self) -> bool {
        false
    }
}

/// The shoulder's angle from straight down, the elbow's angle, and the rates of both.
type Joints = [f64; 4];

struct AcrobotEnv(Joints);

/// Each link has unit mass, length and moment of inertia, with its mass centred halfway along.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: Joints, torque: f64) -> Joints {
    let (sin, cos) = libm::sincos(elbow);
    // The mass matrix is [[whole, shared], [shared, lower]].
    let (whole, shared, lower) = (3.5 + cos, 1.25 + 0.5 * cos, 1.25);
    let lower_weight = 0.5 * GRAVITY * libm::sin(shoulder + elbow);
    let shoulder_load = 1.5 * GRAVITY * libm::sin(shoulder) + lower_weight
        - sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin);
    let elbow_load = lower_weight + 0.5 * sin * shoulder_spin * shoulder_spin;
    let elbow_rate =
        (torque - elbow_load + shared / whole * shoulder_load) / (lower - shared * shared / whole);
    [shoulder_spin, elbow_spin, -(shared * elbow_rate + shoulder_load) / whole, elbow_rate]
}

/// One step of the classical fourth-order Runge-Kutta method.
fn integrate(state: Joints, torque: f64) -> Joints {
    let advance =
        |rate: Joints, seconds: f64| std::array::from_fn(|i| state[i] + seconds * rate[i]);
    let first = rates(state, torque);
    let second = rates(advance(first, STEP_SECONDS / 2.0), torque);
    let third = rates(advance(second, STEP_SECONDS / 2.0), torque);
    let fourth = rates(advance(third, STEP_SECONDS), torque);
    let blend = std::array::from_fn(|i| first[i] + 2.0 * (second[i] + third[i]) + fourth[i]);
    advance(blend, STEP_SECONDS / 6.0)
}

impl AcrobotEnv {
    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = self.0;
        let [(sin1, cos1), (sin2, cos2)] = [shoulder, elbow].map(libm::sincos);
        context
            .observe(&[cos1, sin1, cos2, sin2, shoulder_spin, elbow_spin].map(|value| value as f32))
    }
}

impl Env for AcrobotEnv {
    fn observation_space(&self) -> Space {
        symmetric([1.0, 1.0, 1.0, 1.0, TOP_SPEEDS[0], TOP_SPEEDS[1]])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(3)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.0 = [(); 4].map(|()| context.rng().uniform(-0.1, 0.1));
        self.observe(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let next = integrate(self.0, action.discrete()? as f64 - 1.0);
        let [shoulder, elbow] = [next[0], next[1]].map(wrap_angle);
        let spin = |joint: usize| next[2 + joint].clamp(-TOP_SPEEDS[joint], TOP_SPEEDS[joint]);
        self.0 = [shoulder, elbow, spin(0), spin(1)];
        self.observe(context)?;

        let above = -libm::cos(shoulder) - libm::cos(shoulder + elbow) > 1.0;
        Ok(Outcome::new(if above { 0.0 } else { -1.0 }).terminate_if(above))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        motion_state(state, &mut self.0)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let elbow = towards([0.0; 2], PI - self.0[0], 1.0);
        let tip = towards(elbow, PI - self.0[0] - self.0[1], 1.0);
        let mut canvas = Canvas::new([-2.2; 2], [2.2; 2], 360);
        canvas.line([-2.2, 1.0], [2.2, 1.0], 0.015, GREEN);
        canvas.line([0.0; 2], elbow, 0.09, BLUE);
        canvas.line(elbow, tip, 0.09, YELLOW);
        [[0.0; 2], elbow].into_iter().for_each(|joint| canvas.disc(joint, 0.05, INK));
        // Three times the true speed, as in Gymnasium.
        canvas.finish(3.0 / STEP_SECONDS)
    }
}
