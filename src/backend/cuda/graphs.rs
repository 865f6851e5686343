//! Recognises programs that have run before, and replays them as CUDA graphs.

use core::ptr::null_mut;

use cudarc::driver::sys::{CUgraphExec, CUstreamCaptureMode};

use super::driver::{Driver, call};
use super::program::Program;
use crate::error::Result;

/// A capture costs as much as many runs, so it waits for a program that looks like a loop's. The
/// earlier runs also make the driver and cuBLAS load their kernels outside the capture.
const RUNS_BEFORE_CAPTURE: u32 = 2;
const MOST_PROGRAMS: usize = 256;
const FEWEST_LAUNCHES: usize = 3;

/// The programs that ran most recently, latest first.
#[derive(Default)]
pub(super) struct Graphs(Vec<Known>);

struct Known {
    program: Program,
    runs: u32,
    graph: Option<Graph>,
}

impl Graphs {
    /// Starts the program if it has a graph or deserves one, and says whether it did.
    pub fn replay(&mut self, program: &Program, driver: &mut Driver) -> Result<bool> {
        if program.launches.len() < FEWEST_LAUNCHES {
            return Ok(false);
        }
        match self.0.iter().position(|known| known.program == *program) {
            Some(found) => self.0[..=found].rotate_right(1),
            None => {
                self.0.truncate(MOST_PROGRAMS - 1);
                self.0.insert(0, Known { program: program.clone(), runs: 0, graph: None });
            }
        }
        let known = &mut self.0[0];
        let graph = match &mut known.graph {
            Some(graph) => graph,
            None if known.runs < RUNS_BEFORE_CAPTURE => {
                known.runs += 1;
                return Ok(false);
            }
            empty => empty.insert(Graph::capture(program, driver)?),
        };
        call!(cuGraphLaunch(graph.0, driver.stream)).map(|()| true)
    }
}

struct Graph(CUgraphExec);

impl Graph {
    /// Nothing but launches happens in the capture: memory and uploads were seen to as the program
    /// was written. The relaxed mode leaves other threads, and other GPUs' queues, free to allocate.
    fn capture(program: &Program, driver: &mut Driver) -> Result<Self> {
        let (mut graph, mut executable) = (null_mut(), null_mut());
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        call!(cuStreamBeginCapture_v2(driver.stream, mode))?;
        let issued = driver.issue(program);
        issued.and(call!(cuStreamEndCapture(driver.stream, &mut graph)))?;
        let made = call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0));
        made.and(call!(cuGraphDestroy(graph))).map(|()| Self(executable))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // The driver lets a graph that is running finish. Any failure shows in the next call too.
        let _ = call!(cuGraphExecDestroy(self.0));
    }
}
