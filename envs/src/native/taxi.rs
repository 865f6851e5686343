//! Dietterich's (2000) taxi.

use serde::{Deserialize, Serialize};

use super::canvas::{BLUE, Canvas, GREEN, GREY, INK, YELLOW, square_at};
use super::check_index;
use crate::wrappers::TimeLimit;
use crate::{
    Context, Env, EnvConfig, EnvError, Frame, Outcome, Row, SettingError, Space, State, StateError,
};

/// Squares of the 5 x 5 grid are numbered row by row.
const STANDS: [usize; 4] = [0, 4, 20, 23];
const WALLS_TO_THE_EAST: [usize; 6] = [1, 6, 15, 17, 20, 22];
/// The passenger is at the stand with their number, or else here.
const ABOARD: usize = STANDS.len();

/// `Taxi-v4` in dry weather: go south (0), north (1), east (2) or west (3), pick up (4), drop off (5).
///
/// It observes one of 500 states. It pays -1 a step, -10 for a wrong pick-up or drop-off, and 20
/// for a delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Taxi {
    /// The time limit, at which an episode is truncated; 200 steps by default.
    pub max_episode_steps: Option<u64>,
    /// Whether the `state` comes with an `action_mask` of the moves that change it; true by default.
    pub mask: bool,
}

impl Default for Taxi {
    fn default() -> Self {
        Self { max_episode_steps: Some(200), mask: true }
    }
}

impl Taxi {
    pub(super) fn at(&self, state: usize) -> impl Env + use<> {
        TaxiEnv {
            masked: self.mask,
            now: Situation { taxi: state / 20, passenger: state / 4 % 5, destination: state % 4 },
        }
    }
}

impl EnvConfig for Taxi {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        TimeLimit::apply(self.max_episode_steps, self.at(0))
    }

    fn may_hang(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Situation {
    taxi: usize,
    passenger: usize,
    destination: usize,
}

impl Situation {
    /// An action that is not possible changes nothing.
    fn after(self, action: usize) -> Self {
        let Self { taxi, passenger, .. } = self;
        let open_east_of = |square: usize| square % 5 < 4 && !WALLS_TO_THE_EAST.contains(&square);
        match (action, STANDS.iter().position(|&stand| stand == taxi)) {
            (0, _) if taxi < 20 => Self { taxi: taxi + 5, ..self },
            (1, _) if taxi >= 5 => Self { taxi: taxi - 5, ..self },
            (2, _) if open_east_of(taxi) => Self { taxi: taxi + 1, ..self },
            (3, _) if taxi > 0 && open_east_of(taxi - 1) => Self { taxi: taxi - 1, ..self },
            (4, Some(stand)) if passenger == stand => Self { passenger: ABOARD, ..self },
            (5, Some(stand)) if passenger == ABOARD => Self { passenger: stand, ..self },
            _ => self,
        }
    }
}

struct TaxiEnv {
    masked: bool,
    now: Situation,
}

impl TaxiEnv {
    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let now = self.now;
        if self.masked {
            context
                .observe(&[0, 1, 2, 3, 4, 5].map(|action| u8::from(now.after(action) != now)))?;
        }
        context.observe(&[(20 * now.taxi + 4 * now.passenger + now.destination) as u32])
    }
}

impl Env for TaxiEnv {
    fn observation_space(&self) -> Space {
        let state = Space::Discrete(500);
        if self.masked {
            Space::dict([("state", state), ("action_mask", Space::Mask(6))])
        } else {
            state
        }
    }

    fn action_space(&self) -> Space {
        Space::Discrete(6)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        let [taxi, passenger, onward] = [25, 4, 3].map(|count| context.rng().below(count));
        self.now = Situation { taxi, passenger, destination: (passenger + 1 + onward) % 4 };
        self.observe(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let (before, action) = (self.now, action.discrete()?);
        self.now = before.after(action);
        self.observe(context)?;
        let delivered = before.passenger == ABOARD && self.now.passenger == before.destination;
        let reward = match action {
            _ if delivered => 20.0,
            4 | 5 if self.now == before => -10.0,
            _ => -1.0,
        };
        Ok(Outcome::new(reward).terminate_if(delivered))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("now", &mut self.now)?;
        check_index(state, "now.taxi", self.now.taxi, 0..25)?;
        check_index(state, "now.passenger", self.now.passenger, 0..ABOARD + 1)?;
        check_index(state, "now.destination", self.now.destination, 0..STANDS.len())
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        let Situation { taxi, passenger, destination } = self.now;
        let mut canvas = Canvas::grid(5, 5);
        for square in 0..25 {
            let colour = match STANDS.iter().position(|&stand| stand == square) {
                Some(stand) if stand == destination => GREEN,
                Some(_) => GREY,
                None => [232, 233, 235],
            };
            canvas.rectangle(square_at(square, 5), [0.485; 2], colour);
        }
        for [x, y] in WALLS_TO_THE_EAST.map(|square| square_at(square, 5)) {
            canvas.rectangle([x + 0.5, y], [0.047, 0.5], INK);
        }
        canvas.rectangle(square_at(taxi, 5), [0.36, 0.22], YELLOW);
        let [x, y] = square_at(STANDS.get(passenger).copied().unwrap_or(taxi), 5);
        canvas.disc([x, if passenger == ABOARD { y } else { y + 0.3 }], 0.14, BLUE);
        canvas.finish(4.0)
    }
}
