//! A policy that Python plays, loads and builds.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use thorndike::agents::{self, OnnxOptions, Output, Player, PlayerState, StoredArray};
use thorndike::engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike::envs::{Batch, Rng};
use thorndike::{Registry, Trained};

use crate::error::invalid;
use crate::experiment::which;

#[pyclass(frozen, module = "thorndike._native")]
pub struct Policy {
    policy: Arc<agents::Policy>,
    /// The last greedy player, with its observations, since making one costs more than a step.
    idle: Mutex<Option<(Player<'static>, Batch)>>,
}

/// The recent frames and the hidden state of each env's episode.
#[pyclass(frozen, module = "thorndike._native")]
pub struct PolicyState {
    state: PlayerState,
    policy: Arc<agents::Policy>,
}

impl Policy {
    pub fn new(policy: agents::Policy) -> Self {
        Self { policy: Arc::new(policy), idle: Mutex::default() }
    }

    /// A player at the start of its episodes, and the observations as a batch.
    fn ready(
        &self,
        idle: Option<(Player<'static>, Batch)>,
        observations: &[u8],
        is_whole: bool,
    ) -> PyResult<(Player<'static>, Batch)> {
        let layout = match is_whole {
            true => self.policy.training_observation_layout(),
            false => self.policy.observation_layout(),
        };
        let (size, rows) = (layout.row_bytes(), observations.len() / layout.row_bytes());
        if rows == 0 || rows * size != observations.len() {
            return Err(invalid("there must be one whole observation or more"));
        }
        let idle = idle.filter(|(_, batch)| batch.rows() == rows && batch.layout() == layout);
        let new = || (Player::new(Arc::clone(&self.policy), rows), Batch::zeros(layout, rows));
        let (mut player, mut batch) = idle.unwrap_or_else(new);
        for (row, bytes) in observations.chunks(size).enumerate() {
            batch.set_leaf_bytes(row, bytes);
            player.restart(row);
        }
        Ok((player, batch))
    }

    fn go_on(&self, player: &mut Player<'_>, from: Option<&PolicyState>) -> PyResult<()> {
        let Some(PolicyState { state, policy }) = from else { return Ok(()) };
        let spec = |policy: &agents::Policy| serde_json::to_string(&policy.spec()).ok();
        if !Arc::ptr_eq(policy, &self.policy) && spec(policy) != spec(&self.policy) {
            return Err(invalid("`state` came from a policy of another form"));
        }
        player.set_state(state).map_err(invalid)
    }
}

fn outputs_named(names: &[String]) -> PyResult<Vec<Output>> {
    names.iter().map(|name| name.parse().map_err(invalid)).collect()
}

#[pymethods]
impl Policy {
    #[staticmethod]
    fn of_file(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let load = || thorndike::load_policy(path, &Registry::standard());
        py.detach(load).map(Self::new).map_err(invalid)
    }

    #[staticmethod]
    fn of_run(py: Python<'_>, run: PathBuf, best: bool) -> PyResult<Self> {
        let open = || Trained::open(run, which(best), &Registry::standard());
        py.detach(open).map(|trained| Self::new(trained.policy)).map_err(invalid)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        let read = || agents::Policy::from_bytes(bytes, &Registry::standard());
        py.detach(read).map(Self::new).map_err(invalid)
    }

    /// `spec` is JSON. Each array is its name, its dims, whether it is a weight, and its f64s.
    #[staticmethod]
    fn from_arrays(
        spec: &str,
        arrays: Vec<(String, Vec<usize>, bool, Bound<'_, PyBytes>)>,
    ) -> PyResult<Self> {
        let arrays = arrays.into_iter().map(|(name, dims, is_weight, bytes)| {
            let precision = if is_weight { Precision::F32 } else { Precision::F64 };
            let values = bytes.as_bytes().as_chunks().0.iter().map(|&x| f64::from_ne_bytes(x));
            StoredArray::new(name, precision, dims, values.collect())
        });
        // By way of `Value`, a limit that is too large for f32 becomes infinite.
        let spec = serde_json::from_str(spec).and_then(serde_json::from_value).map_err(invalid)?;
        let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
        agents::Policy::restore(spec, arrays.collect(), &device).map(Self::new).map_err(invalid)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let saved = py.detach(|| thorndike::save_policy(&self.policy, path));
        saved.map_err(|error| PyOSError::new_err(error.to_string()))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.policy.to_bytes()).map_err(invalid)
    }

    fn to_onnx(&self, py: Python<'_>, outputs: Vec<String>, sample: bool) -> PyResult<Vec<u8>> {
        let options = OnnxOptions::default().outputs(&outputs_named(&outputs)?).sample(sample);
        py.detach(|| self.policy.to_onnx_with(&options)).map_err(invalid)
    }

    /// As JSON: its spec, and the spaces that it observes, that its critic does, and of its actions.
    fn describe(&self) -> PyResult<String> {
        let policy = &self.policy;
        let layouts = [
            policy.observation_layout(),
            policy.training_observation_layout(),
            policy.action_layout(),
        ];
        let description = serde_json::json!({
            "spec": policy.spec(),
            "spaces": layouts.map(|layout| layout.space()),
            "outputs": Vec::from_iter(policy.outputs().into_iter().map(Output::name)),
            "is_recurrent": policy.network().memory_len() > 0,
        });
        serde_json::to_string(&description).map_err(invalid)
    }

    /// The actions' bytes, and the next state if it is wanted. With a `seed` they are sampled.
    fn act(
        &self,
        py: Python<'_>,
        observations: &[u8],
        seed: Option<u64>,
        state: Option<&PolicyState>,
        starts: Option<Vec<bool>>,
        wants_state: bool,
    ) -> PyResult<(Vec<u8>, Option<PolicyState>)> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        py.detach(|| {
            let reused = if seed.is_none() { idle().take() } else { None };
            let (mut player, batch) = self.ready(reused, observations, false)?;
            if let Some(seed) = seed {
                player = player.sampling(Rng::stream(seed, "sampling", 0)).map_err(invalid)?;
            }
            self.go_on(&mut player, state)?;
            let starts = (0..batch.rows()).zip(starts.unwrap_or_default());
            starts.filter(|start| start.1).for_each(|(row, _)| player.restart(row));
            let (actions, mut bytes) = (player.act(&batch).map_err(invalid)?, Vec::new());
            (0..actions.rows()).for_each(|row| actions.row(row).append_leaf_bytes(&mut bytes));
            let next = || PolicyState { state: player.state(), policy: Arc::clone(&self.policy) };
            let next = wants_state.then(next);
            if seed.is_none() {
                *idle() = Some((player, batch));
            }
            Ok((bytes, next))
        })
    }

    /// The f64s of each output. `is_whole` says that the observations have their `critic_only` parts.
    fn outputs(
        &self,
        py: Python<'_>,
        observations: &[u8],
        is_whole: bool,
        names: Vec<String>,
        state: Option<&PolicyState>,
    ) -> PyResult<Vec<Vec<u8>>> {
        py.detach(|| {
            let ((player, batch), outputs) =
                (self.ready(None, observations, is_whole)?, outputs_named(&names)?);
            let mut player = player.with_outputs(&outputs).map_err(invalid)?;
            self.go_on(&mut player, state)?;
            player.act(&batch).map_err(invalid)?;
            let bytes = |output| player.output(output).map(|it| bytemuck::cast_slice(it).to_vec());
            outputs.into_iter().map(bytes).collect::<Result<_, _>>().map_err(invalid)
        })
    }
}
