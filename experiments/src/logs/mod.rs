//! A run's logs. Every scalar goes both to TensorBoard and to `metrics.csv`.

mod repair;
mod summaries;
mod table;
mod tensorboard;

pub(crate) use repair::repair_finished;
pub(crate) use table::read_rows;
pub(crate) use tensorboard::event_files;

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use thorndike_agents::Policy;
use thorndike_engine::nn::TensorCollectionExt;

use crate::Status;
use crate::error::{RunError, RunResult};
use crate::file::Flat;
use crate::folder::{self, Directory};
use tensorboard::EventFile;

/// A log while it is copied. TensorBoard would read a file whose name has `tfevents` in it.
const PARTIAL: &str = "log.partial";

pub(crate) struct Logs {
    events: EventFile,
    table: csv::Writer<File>,
    table_path: PathBuf,
}

/// How far the logs had come at a checkpoint. The default is before their start.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LogEnds {
    table_bytes: u64,
    /// Of the event file that was being written.
    event_stamp: u64,
    event_bytes: u64,
}

impl Logs {
    /// Drops whatever was logged after `ends`, which were taken at `steps`, and goes on from there.
    pub fn open(
        run: &Directory,
        steps: u64,
        ends: LogEnds,
        warn: impl Fn(String),
    ) -> RunResult<Self> {
        let newest = event_files(run)?.last().map_or(0, |(stamp, _)| *stamp).max(ends.event_stamp);
        repair::rewind(run, steps, ends)?.into_iter().for_each(warn);
        let events = EventFile::create(run, newest, if steps == 0 { 0 } else { steps + 1 })?;
        Self::append_to(run, events)
    }

    fn append_to(run: &Directory, events: EventFile) -> RunResult<Self> {
        let table = csv::Writer::from_writer(run.append(folder::METRICS)?);
        Ok(Self { events, table, table_path: run.path.join(folder::METRICS) })
    }

    /// Flushes the logs, and puts back any that has been deleted, moved or replaced under the run,
    /// which still has it open.
    pub fn flush_into(&mut self, run: &Directory, warn: impl Fn(String)) -> RunResult<()> {
        self.flush()?;
        let (stamp, mut were_in_place) = (self.events.stamp, true);
        let events = (tensorboard::name(stamp), &self.events.file);
        for (name, mut file) in [(folder::METRICS.into(), self.table.get_ref()), events] {
            if run.holds(&name, file)? {
                continue;
            }
            let fate = match run.has(&name)? {
                true => {
                    format!("replaced by what is now {}", run.set_aside(&name, "other")?.display())
                }
                false => "removed".to_owned(),
            };
            run.replace_through(PARTIAL.as_ref(), &name, |new| {
                file.rewind()?;
                io::copy(&mut file, new).map(drop)
            })?;
            warn(format!("{} was {fate}, and is written again", run.path.join(name).display()));
            were_in_place = false;
        }
        if !were_in_place {
            *self = Self::append_to(run, EventFile::append_to(run, stamp)?)?;
        }
        Ok(())
    }

    /// The resolved experiment, as text and as hyperparameters.
    pub fn settings(
        &mut self,
        step: u64,
        experiment: &str,
        settings: Vec<(String, Flat)>,
    ) -> RunResult<()> {
        self.events.write(step, summaries::code("experiment", experiment))?;
        self.events.write(step, summaries::session_start(settings))?;
        self.flush()
    }

    /// A tag's steps must increase: TensorBoard keeps only the last of two points at one step.
    pub fn scalar(&mut self, step: u64, tag: &str, value: f64) -> RunResult<()> {
        self.events.write(step, tensorboard_rs::summary::scalar(tag, value as f32))?;
        self.write_row((step, tag, value))
    }

    pub fn weights(&mut self, step: u64, policy: &Policy) -> RunResult<()> {
        policy.network().named_parameters().into_iter().try_for_each(|named| {
            let values = named.parameter.values().map_err(thorndike_agents::Error::from)?;
            self.events
                .write(step, summaries::histogram(&format!("weights/{}", named.name), &values))
        })
    }

    fn flush(&mut self) -> RunResult<()> {
        self.events.flush()?;
        self.table.flush().map_err(RunError::writing(&self.table_path))
    }

    /// Puts all that was logged on the disk.
    pub fn sync(&mut self) -> RunResult<LogEnds> {
        self.flush()?;
        let synced = |file: &File, path| {
            file.sync_data()
                .and_then(|()| Ok(file.metadata()?.len()))
                .map_err(RunError::writing(path))
        };
        Ok(LogEnds {
            table_bytes: synced(self.table.get_ref(), &self.table_path)?,
            event_stamp: self.events.stamp,
            event_bytes: synced(&self.events.file, &self.events.path)?,
        })
    }

    pub fn finish(&mut self, step: u64, status: Status) -> RunResult<()> {
        self.events.write(step, summaries::session_end(status))?;
        self.flush()
    }

    fn write_row(&mut self, row: impl Serialize) -> RunResult<()> {
        self.table.serialize(row).map_err(|error| RunError::writing(&self.table_path)(error.into()))
    }
}
