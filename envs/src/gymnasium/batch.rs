//! Copies of a Python env, as a [`BatchEnv`]. `batch.py` and `vector.py` are the other end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::Deserialize;
use serde_json::{Value, json};

use super::history::History;
use super::pool::{Lease, Pool};
use super::process::TIME_TO_CLOSE;
use super::wire::{Call, Event, Failure, OUTCOME_BYTES, Reader, put};
use crate::{
    Batch, BatchContext, BatchEnv, Copies, EnvError, Frame, Layout, Purpose, SettingError, Space,
    State, StateError,
};

pub(super) struct PythonBatch {
    pub name: String,
    pub remote: Remote,
    pub description: Description,
    /// Of the observations with their mask, and of the actions.
    pub layouts: [Arc<Layout>; 2],
    pub histories: Vec<History>,
    /// Why a vector env's state is not kept, as its first row found.
    pub vector_loss: Option<String>,
    /// They are sent with each reset.
    parameters: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
pub(super) struct Description {
    /// The observations' and the actions', of the first copy and of any that differs from it.
    spaces: Vec<[Space; 2]>,
    time_limit: Option<u64>,
    /// `None` if it takes a reset to find out.
    is_masked: Option<bool>,
    has_state_dict: bool,
    pub is_vector: bool,
    warnings: Vec<String>,
}

/// The batch in its server.
pub(super) struct Remote {
    id: usize,
    lease: Lease,
    pub copies: Copies,
}

impl Remote {
    fn make(
        settings: &Value,
        copies: &Copies,
        pool: &Pool,
        is_spare: bool,
    ) -> Result<(Self, Description), SettingError> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);

        let (lease, rows) = (pool.lease(copies)?, 0..copies.count());
        let sender = pool.host.as_ref().filter(|host| !host.is_own_thread());
        let sent = sender.map(|host| host.pack(&settings.to_string())).transpose();
        let sent = sent.map_err(|problem| SettingError::new("", problem))?;
        let remote = Self { id: NEXT_ID.fetch_add(1, Relaxed), lease, copies: copies.clone() };
        let recorded = copies.recorded_space().and_then(|space| Layout::of(space.clone()).ok());
        let request = json!({
            "settings": settings,
            "indices": Vec::from_iter(rows.clone().map(|row| copies.index(row))),
            "seeds": Vec::from_iter(rows.map(|row| copies.seed(row))),
            "sent": sent,
            "is_spare": is_spare,
            "is_rendering": copies.is_rendering(),
            "grid_axes": copies.grid_axes(),
            "has_spare_core": copies.has_spare_core(),
            "recorded_mask": recorded.map(|layout| layout.mask_len().is_some()),
        });
        let answer = remote.call(Call::Make, &json!([request]))?;
        // By way of `Value`, a limit that is too large for f32 becomes infinite.
        let description = serde_json::from_slice(&answer).and_then(serde_json::from_value);
        let description: Description = description.map_err(|error| {
            SettingError::new("", format!("its spaces cannot be used: {error}"))
        })?;
        description.warnings.iter().for_each(|warning| copies.warn(warning));
        Ok((remote, description))
    }

    /// Any call but a step or a reset, whose speed does not matter. `request` lists its arguments.
    pub fn call(&self, call: Call, request: &Value) -> Result<Vec<u8>, Failure> {
        let request = |bytes: &mut Vec<u8>| bytes.extend(request.to_string().bytes());
        self.lease.server().call((self.id, &self.copies), call, request).map(<[u8]>::to_vec)
    }

    /// Resets the first copy, which is then no longer fresh.
    fn find_mask(&self) -> Result<bool, Failure> {
        self.copies.turn_to(0);
        let answer = self.call(Call::FindMask, &json!([]))?;
        let (is_masked, warnings): (bool, Vec<String>) =
            serde_json::from_slice(&answer).map_err(|error| Failure::Ended(error.to_string()))?;
        warnings.iter().for_each(|warning| self.copies.warn(warning));
        Ok(is_masked)
    }
}

impl Drop for Remote {
    /// A failure here changes no result, but the env may have had something to save.
    fn drop(&mut self) {
        if !self.lease.server().is_running() {
            return;
        }
        match self.call(Call::Close, &json!([])) {
            Ok(_) => {}
            Err(Failure::Raised { problem, .. }) => {
                self.copies.warn(format_args!("an env could not be closed: {problem}"));
            }
            Err(Failure::Ended(cause)) => self.copies.warn(format_args!(
                "an env's `close`, which may take {} s, was cut off: {cause}",
                TIME_TO_CLOSE.as_secs()
            )),
        }
    }
}

impl PythonBatch {
    pub fn make(
        name: &str,
        settings: &Value,
        copies: &Copies,
        pool: &Pool,
    ) -> Result<Self, SettingError> {
        // A copy that is played is never probed: a spare one is, and is closed first. A failure
        // is left for the first reset to meet and report.
        let recorded = copies.recorded_space().filter(|_| copies.purpose() == Purpose::Evaluation);
        let recorded = recorded.and_then(|space| Layout::of(space.clone()).ok());
        let mut known = pool.is_masked();
        let mut made = None;
        if known.is_none() && recorded.is_none() {
            let (spare, description) = Remote::make(settings, &copies.only(0), pool, true)?;
            *known = description.is_masked.or_else(|| spare.find_mask().ok());
            let is_usable = copies.purpose() == Purpose::Spare || description.is_masked.is_some();
            made = (is_usable && copies.count() == 1).then_some((spare, description));
        }
        let found = known.or(recorded.map(|layout| layout.mask_len().is_some()));
        drop(known);
        let (remote, description) = made.map_or_else(
            || Remote::make(settings, copies, pool, copies.purpose() == Purpose::Spare),
            Ok,
        )?;
        let is_masked = description.is_masked.or(found).unwrap_or(false);
        remote.call(Call::UseMask, &json!([is_masked]))?;

        let of_copy = |[observations, actions]: &[Space; 2]| {
            let [_, action_layout] = Layout::of_env(observations.clone(), actions.clone())?;
            let choices = action_layout.discrete_sizes().iter().map(|&size| size as usize).sum();
            let masked = is_masked.then(|| with_mask(observations.clone(), choices));
            Layout::of_env(masked.unwrap_or_else(|| observations.clone()), actions.clone())
        };
        let layouts = description.spaces.iter().map(of_copy).collect::<Result<Vec<_>, _>>()?;
        layouts.iter().try_for_each(|copy| Layout::check_alike(&layouts[0], copy))?;
        Ok(Self {
            name: name.to_owned(),
            remote,
            description,
            layouts: layouts[0].clone(),
            histories: (0..copies.count()).map(|row| History::new(copies.seed(row))).collect(),
            vector_loss: None,
            parameters: BTreeMap::new(),
        })
    }

    /// A row that has no seed yet gets the one that `seed` draws. Python takes an origin for the
    /// rows that `is_origin` chooses.
    pub fn reset_rows(
        &mut self,
        rows: &[usize],
        context: &mut BatchContext<'_>,
        seed: impl Fn(&mut BatchContext<'_>, usize) -> u32,
        is_origin: impl Fn(&History) -> bool,
    ) -> Result<(), Failure> {
        let mut request = Vec::new();
        put(&mut request, rows.len());
        for &row in rows {
            let history = &mut self.histories[row];
            let first = history.seed.is_none().then(|| *history.seed.insert(seed(context, row)));
            let is_origin = first.is_some() || is_origin(history);
            history.begin_episode(is_origin);
            let numbers = [row, first.unwrap_or(u32::MAX) as usize, is_origin.into()];
            numbers.into_iter().for_each(|number| put(&mut request, number));
        }
        if !self.parameters.is_empty() {
            request.extend(json!(self.parameters).to_string().bytes());
        }
        self.advance(Call::Reset, rows, context, |bytes| bytes.extend(request))
    }

    /// Makes a step or a reset, and writes what it gives into the context.
    fn advance(
        &mut self,
        call: Call,
        rows: &[usize],
        context: &mut BatchContext<'_>,
        request: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Failure> {
        let Self { remote: Remote { id, lease, copies }, histories, layouts, .. } = self;
        rows.first().inspect(|&&row| copies.turn_to(row));
        let mut server = lease.server();
        let mut answer = Reader(server.call((*id, copies), call, request)?);
        for &row in rows {
            let mut result = Reader(answer.bytes(OUTCOME_BYTES + layouts[0].row_bytes())?);
            histories[row].add_result(result.0);
            let outcome = result.outcome()?;
            if call == Call::Step {
                context.set_outcome(row, outcome);
            }
            context.observations_mut().set_leaf_bytes(row, result.0);
        }
        while let Some((row, event)) = answer.event()? {
            match event {
                Event::Infos(infos) => infos.infos(|name, value| match value.is_finite() {
                    true => context.info(row, name, value),
                    false => copies.warn(format_args!(
                        "the env reported `{name}` as NaN or infinite; such values are left out of \
                         its means"
                    )),
                })?,
                Event::Failure(cause) => context.fail(row, cause),
                Event::Warning(warning) => copies.warn(warning),
                Event::Wait => context.wait(row),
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
fn with_mask(own: Space, choices: usize) -> Space {
    let mut parts = match own {
        Space::Dict(parts) => parts,
        own => vec![("observation".into(), own)],
    };
    let mut name = String::from("action_mask");
    while parts.iter().any(|part| part.0 == name) {
        name.insert(0, '_');
    }
    parts.push((name, Space::Mask(choices)));
    Space::Dict(parts)
}

impl BatchEnv for PythonBatch {
    fn observation_space(&self) -> Space {
        self.layouts[0].space().clone()
    }

    fn action_space(&self) -> Space {
        self.layouts[1].space().clone()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        // A replay sets neither a `state_dict` nor parameters between its episodes.
        let is_always = self.description.has_state_dict || !self.parameters.is_empty();
        let action_bytes = self.layouts[1].row_bytes();
        // Some simulators take nothing larger than an `int32`.
        let seed = |context: &mut BatchContext<'_>, row| context.rng(row).below(1 << 31) as u32;
        let is_origin = |history: &History| is_always || history.is_origin_due(action_bytes);
        Ok(self.reset_rows(rows, context, seed, is_origin)?)
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        if !self.description.is_vector {
            rows.iter().for_each(|&row| self.histories[row].add_action(actions.row(row)));
        }
        Ok(self.advance(Call::Step, rows, context, |request| {
            put(request, rows.len());
            rows.iter().for_each(|&row| put(request, row));
            rows.iter().for_each(|&row| actions.row(row).append_leaf_bytes(request));
        })?)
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
