//! Copies of a Python env, as a [`BatchEnv`]. `batch.py` and `vector.py` are the other end.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::history::History;
use super::pool::Pool;
use super::remote::{Description, Remote};
use super::wire::{Call, Event, Exception, Failure, OUTCOME_BYTES, Reader, put};
use crate::{
    Batch, BatchContext, BatchEnv, Copies, EnvError, Frame, Layout, Outcome, Rng, SettingError,
    Space, State, StateError,
};

/// What takes the results of steps and resets.
pub(super) trait Receiver {
    /// The seed of a row's first reset.
    fn seed(&mut self, row: usize) -> u32;
    fn result(&mut self, row: usize, call: Call, result: Reader<'_>) -> Result<(), Failure>;
    fn fail(&mut self, row: usize, cause: Exception);
    fn info(&mut self, _row: usize, _name: String, _value: f64) {}
    fn wait(&mut self, _row: usize) {}
}

/// Some simulators take nothing larger than an `int32`.
pub(super) fn draw_seed(rng: &mut Rng) -> u32 {
    rng.below(1 << 31) as u32
}

impl Receiver for BatchContext<'_> {
    fn seed(&mut self, row: usize) -> u32 {
        draw_seed(self.rng(row))
    }

    fn result(&mut self, row: usize, call: Call, mut result: Reader<'_>) -> Result<(), Failure> {
        let outcome = result.outcome()?;
        if call == Call::Step {
            self.set_outcome(row, outcome);
        }
        self.observations_mut().set_leaf_bytes(row, result.0);
        Ok(())
    }

    fn fail(&mut self, row: usize, cause: Exception) {
        BatchContext::fail(self, row, cause);
    }

    fn info(&mut self, row: usize, name: String, value: f64) {
        BatchContext::info(self, row, name, value);
    }

    fn wait(&mut self, row: usize) {
        BatchContext::wait(self, row);
    }
}

/// A row is one copy of an env, or one copy of a game with all of its seats.
pub(super) struct PythonBatch {
    pub name: String,
    pub remote: Remote,
    pub description: Description,
    pub is_masked: bool,
    /// Of the observations with their mask, and of the actions.
    pub layouts: [Arc<Layout>; 2],
    pub histories: Vec<History>,
    /// Why a vector env's state is not kept, as its first row found.
    pub vector_loss: Option<String>,
    /// They are sent with each reset.
    parameters: BTreeMap<String, f64>,
}

impl PythonBatch {
    pub fn make(
        name: &str,
        settings: &Value,
        copies: &Copies,
        pool: &Pool,
    ) -> Result<Self, SettingError> {
        let (remote, description, is_masked) = Remote::make(settings, copies, pool)?;
        let of_copy = |spaces: &[Space; 2]| {
            let [observations, actions] = with_mask(spaces, is_masked)?;
            Layout::of_env(observations, actions)
        };
        let layouts = description.spaces.iter().map(of_copy).collect::<Result<Vec<_>, _>>()?;
        layouts.iter().try_for_each(|copy| Layout::check_alike(&layouts[0], copy))?;
        Ok(Self {
            name: name.to_owned(),
            remote,
            description,
            is_masked,
            layouts: layouts[0].clone(),
            histories: (0..copies.count()).map(|row| History::new(copies.seed(row))).collect(),
            vector_loss: None,
            parameters: BTreeMap::new(),
        })
    }

    pub fn is_game(&self) -> bool {
        !self.description.seats.is_empty()
    }

    /// The bytes of a row's action, which in a game has room for every seat's.
    pub fn action_bytes(&self) -> usize {
        self.layouts[1].row_bytes() * self.description.seats.len().max(1)
    }

    pub fn begin_episodes(
        &mut self,
        rows: &[usize],
        receiver: &mut impl Receiver,
    ) -> Result<(), Failure> {
        // A replay sets neither a `state_dict` nor parameters between its episodes.
        let is_always = self.description.has_state_dict || !self.parameters.is_empty();
        let action_bytes = self.action_bytes();
        self.reset_rows(rows, receiver, |history| is_always || history.is_origin_due(action_bytes))
    }

    /// Python takes an origin for the rows that `is_origin` chooses.
    pub fn reset_rows(
        &mut self,
        rows: &[usize],
        receiver: &mut impl Receiver,
        is_origin: impl Fn(&History) -> bool,
    ) -> Result<(), Failure> {
        let mut request = Vec::new();
        put(&mut request, rows.len());
        for &row in rows {
            let history = &mut self.histories[row];
            let first = history.seed.is_none().then(|| *history.seed.insert(receiver.seed(row)));
            let is_origin = first.is_some() || is_origin(history);
            history.begin_episode(is_origin);
            let numbers = [row, first.unwrap_or(u32::MAX) as usize, is_origin.into()];
            numbers.into_iter().for_each(|number| put(&mut request, number));
        }
        if !self.parameters.is_empty() {
            request.extend(json!(self.parameters).to_string().bytes());
        }
        self.advance(Call::Reset, rows, receiver, |bytes| bytes.extend(request))
    }

    /// `action` appends the bytes of a row's action.
    pub fn step_rows(
        &mut self,
        rows: &[usize],
        receiver: &mut impl Receiver,
        action: impl Fn(usize, &mut Vec<u8>),
    ) -> Result<(), Failure> {
        if !self.description.is_vector {
            rows.iter().for_each(|&row| self.histories[row].add_action(|bytes| action(row, bytes)));
        }
        self.advance(Call::Step, rows, receiver, |request| {
            put(request, rows.len());
            rows.iter().for_each(|&row| put(request, row));
            rows.iter().for_each(|&row| action(row, request));
        })
    }

    /// Makes a step or a reset, and hands on what it gives.
    fn advance(
        &mut self,
        call: Call,
        rows: &[usize],
        receiver: &mut impl Receiver,
        request: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Failure> {
        // A game's result has only the seats that a move concerns, so its length varies.
        let length = (!self.is_game()).then(|| OUTCOME_BYTES + self.layouts[0].row_bytes());
        let Self { remote: Remote { id, lease, copies }, histories, .. } = self;
        rows.first().inspect(|&&row| copies.set_active_row(row));
        let mut server = lease.server();
        let mut answer = Reader(server.call((*id, copies), call, request)?);
        for &row in rows {
            let result = match length {
                Some(length) => answer.bytes(length)?,
                None => answer.counted()?,
            };
            histories[row].add_result(result);
            receiver.result(row, call, Reader(result))?;
        }
        while let Some((row, event)) = answer.event()? {
            match event {
                Event::Infos(infos) => infos.infos(|name, value| match value.is_finite() {
                    true => receiver.info(row, name, value),
                    false => copies.warn(format_args!(
                        "the env reported `{name}` as NaN or infinite; such values are left out of \
                         its means"
                    )),
                })?,
                Event::Failure(cause) => receiver.fail(row, cause),
                Event::Warning(warning) => copies.warn(warning),
                Event::Wait => receiver.wait(row),
            }
        }
        Ok(())
    }

    pub fn remake_row(&mut self, row: usize, seed: u64) -> Result<(), Failure> {
        self.histories[row] = History::new(seed);
        self.remote.call(Call::Remake, &json!([row, seed])).map(drop)
    }
}

/// The env's own parts keep their names, which an exported policy's inputs bear.
pub(super) fn with_mask(spaces: &[Space; 2], is_masked: bool) -> Result<[Space; 2], SettingError> {
    let [own, actions] = spaces.clone();
    if !is_masked {
        return Ok([own, actions]);
    }
    let [_, action_layout] = Layout::of_env(own.clone(), actions.clone())?;
    let choices = action_layout.discrete_sizes().iter().map(|&size| size as usize).sum();
    let mut parts = match own {
        Space::Dict(parts) => parts,
        own => vec![("observation".into(), own)],
    };
    let mut name = String::from("action_mask");
    while parts.iter().any(|part| part.0 == name) {
        name.insert(0, '_');
    }
    parts.push((name, Space::Mask(choices)));
    Ok([Space::Dict(parts), actions])
}

impl BatchEnv for PythonBatch {
    fn observation_space(&self) -> Space {
        self.layouts[0].space().clone()
    }

    fn action_space(&self) -> Space {
        self.layouts[1].space().clone()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        Ok(self.begin_episodes(rows, context)?)
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        Ok(self.step_rows(rows, context, |row, bytes| actions.row(row).append_leaf_bytes(bytes))?)
    }

    fn is_lockstep(&self) -> bool {
        self.description.is_vector
    }

    fn time_limit(&self) -> Option<u64> {
        self.description.time_limit
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        match self.description.is_vector {
            true => self.vector_state(row, state),
            false => self.row_state(row, state),
        }
    }

    /// All rows that are reset together are given the same values, so one map serves them.
    fn set_parameter(&mut self, _: usize, name: &str, value: f64) -> Result<(), EnvError> {
        if !value.is_finite() {
            return Err(format!("it is {value}").into());
        }
        match self.parameters.get_mut(name) {
            Some(known) => *known = value,
            None => {
                self.remote.call(Call::CheckParameter, &json!([name]))?;
                self.parameters.insert(name.into(), value);
            }
        }
        Ok(())
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.remote.compute_reward(achieved, desired)
    }

    fn render(&mut self, row: usize) -> Result<Option<Frame>, EnvError> {
        let answer = self.remote.call(Call::Render, &json!([row]))?;
        (!answer.is_empty()).then(|| Reader(&answer).frame()).transpose()
    }

    fn remake(&mut self, row: usize, copies: &Copies) -> Result<bool, EnvError> {
        if !self.description.is_vector {
            self.remake_row(row, copies.seed(row))?;
        }
        Ok(!self.description.is_vector)
    }
}
