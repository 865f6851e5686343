//! What no native game has: three seats that leave one by one, simultaneous or continuous moves,
//! chance and an env parameter.

use serde::{Deserialize, Serialize};
use thorndike::envs::game::{Game, GameConfig, GameContext, Moves, Seat};
use thorndike::envs::{Context, EnvError, SettingError, Space, State, StateError};

const SEATS: usize = 3;

/// A move on the side of `target` pays the mover, and costs the next seat. A mover may then leave.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Crowd {
    simultaneous: bool,
    continuous: bool,
    level: f64,
    target: f64,
    has_left: [bool; SEATS],
}

impl GameConfig for Crowd {
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Crowd {
    fn give_turns(&mut self, first: usize, context: &mut GameContext<'_>) {
        self.target = context.rng().uniform(-1.0, 1.0) + self.level;
        let seats = (first..first + SEATS).map(|seat| seat % SEATS);
        let movers = if self.simultaneous { SEATS } else { 1 };
        seats
            .filter(|&seat| !self.has_left[seat])
            .take(movers)
            .for_each(|it| context.give_turn(it));
    }
}

impl Game for Crowd {
    fn seats(&self) -> Vec<Seat> {
        let actions =
            if self.continuous { Space::array(&[1], 0.0, 1.0) } else { Space::Discrete(2) };
        let seat = |name| Seat::new(name, Space::array(&[4], -9.0, 9.0), actions.clone());
        ["a", "b", "c"].map(seat).into()
    }

    fn is_simultaneous(&self) -> bool {
        self.simultaneous
    }

    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        self.has_left = [false; SEATS];
        self.give_turns(0, context);
        Ok(())
    }

    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError> {
        let movers: Vec<_> = (0..SEATS).filter(|&seat| context.is_moving(seat)).collect();
        for &seat in &movers {
            let side = match moves.of(seat).all::<f32>() {
                [amount] => f64::from(*amount),
                _ => moves.of(seat).discrete()? as f64,
            };
            let (reward, next) = ((side - 0.5) * self.target, (seat + 1) % SEATS);
            context.reward(seat, reward);
            context.reward(next, if self.has_left[next] { 0.0 } else { -reward });
        }
        for &seat in &movers {
            self.has_left[seat] = context.rng().chance(0.25);
            match (self.has_left[seat], seat) {
                (true, 0) => context.truncate(seat),
                (true, _) => context.terminate(seat),
                (false, _) => {}
            }
        }
        self.give_turns(movers[0] + 1, context);
        Ok(())
    }

    fn observe(&self, seat: usize, context: &mut Context<'_>) -> Result<(), EnvError> {
        let [a, b, c] = [0, 1, 2].map(|it| f32::from(it == seat));
        context.observe(&[self.target as f32, a, b, c])
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        self.level = value;
        if name == "level" { Ok(()) } else { Err(format!("no parameter `{name}`").into()) }
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("crowd", self)
    }
}
