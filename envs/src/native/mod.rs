//! Envs written in Rust. Each type here is an env's settings, and [`EnvConfig::build`] makes one.
//!
//! Those that Gymnasium also has follow its dynamics, rewards, start states and time limits. They
//! call `libm`, because the standard library's `sin` and `cos` differ between processors.
//!
//! [`EnvConfig::build`]: crate::EnvConfig::build

mod acrobot;
mod bit_flipping;
mod canvas;
mod cart_pole;
mod catch;
mod frozen_lake;
#[cfg(test)]
mod gymnasium_tests;
mod in_a_row;
mod mountain_car;
mod pendulum;
mod taxi;

pub use acrobot::Acrobot;
pub use bit_flipping::BitFlipping;
pub use cart_pole::CartPole;
pub use catch::Catch;
pub use frozen_lake::FrozenLake;
pub use in_a_row::{ConnectFour, TicTacToe};
pub use mountain_car::{MountainCar, MountainCarContinuous};
pub use pendulum::Pendulum;
pub use taxi::Taxi;

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use crate::{Space, State, StateError};

/// Saves or loads positions and velocities.
fn motion_state(state: &mut State<'_>, motion: &mut [f64]) -> Result<(), StateError> {
    state.array("motion", motion)?;
    match motion.iter().find(|&&value| !(value as f32).is_finite()) {
        Some(value) => Err(state.refuse("motion", format!("{value:e} is out of range"))),
        None => Ok(()),
    }
}

fn check_index(
    state: &State<'_>,
    name: &str,
    index: usize,
    allowed: Range<usize>,
) -> Result<(), StateError> {
    if allowed.contains(&index) {
        return Ok(());
    }
    Err(state.refuse(name, format!("{index} is outside {allowed:?}")))
}

/// A vector whose entries lie within `±limits`.
fn symmetric<const LEN: usize>(limits: [f64; LEN]) -> Space {
    Space::vector(&limits.map(|limit| -limit as f32), &limits.map(|limit| limit as f32))
}

/// The same angle in `[-π, π]`.
fn wrap_angle(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { (angle + PI).rem_euclid(TAU) - PI }
}
