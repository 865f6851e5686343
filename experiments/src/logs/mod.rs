//! A run's logs. Every scalar goes both to TensorBoard and to `metrics.csv`.

mod summaries;
mod table;
mod tensorboard;

pub(crate) use table::read_rows;
pub(crate) use tensorboard::event_files;

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use thorndike_agents::Policy;
use thorndike_engine::nn::TensorCollectionExt;

use crate::Status;
use crate::error::{Error, Result};
use crate::file::Document;
use crate::folder;
use tensorboard::EventFile;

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
    pub fn open(run: &Path, steps: u64, ends: LogEnds, warn: impl Fn(String)) -> Result<Self> {
        let cut = |path: &Path, bytes: u64| {
            let file = File::options().append(true).create(true).open(path)?;
            let found = file.metadata()?.len();
            if found < bytes {
                warn(format!("{} has lost some of its points up to step {steps}", path.display()));
            }
            file.set_len(found.min(bytes)).map(|()| (file, found.min(bytes)))
        };
        let earlier = event_files(run)?;
        for (stamp, path) in &earlier {
            if *stamp > ends.event_stamp {
                folder::remove(path)?;
            } else if *stamp == ends.event_stamp {
                cut(path, ends.event_bytes).map_err(Error::writing(path))?;
            }
        }
        let newest = earlier.last().map_or(0, |(stamp, _)| *stamp);
        let events = EventFile::create(run, newest, if steps == 0 { 0 } else { steps + 1 })?;

        let table_path = run.join(folder::METRICS);
        let (file, kept) =
            cut(&table_path, ends.table_bytes).map_err(Error::writing(&table_path))?;
        let mut logs = Self { events, table: csv::Writer::from_writer(file), table_path };
        if kept == 0 {
            logs.write_row(table::HEADER)?;
        }
        Ok(logs)
    }

    /// The resolved experiment, as text and as hyperparameters.
    pub fn settings(&mut self, step: u64, experiment: &str) -> Result<()> {
        self.events.write(step, summaries::code("experiment", experiment))?;
        let settings = Document::parse(folder::EXPERIMENT, experiment)?.flatten();
        self.events.write(step, summaries::session_start(settings))?;
        self.flush()
    }

    /// A tag's steps must increase: TensorBoard keeps only the last of two points at one step.
    pub fn scalar(&mut self, step: u64, tag: &str, value: f64) -> Result<()> {
        self.events.write(step, tensorboard_rs::summary::scalar(tag, value as f32))?;
        self.write_row((step, tag, value))
    }

    pub fn weights(&mut self, step: u64, policy: &Policy) -> Result<()> {
        policy.network().named_parameters().into_iter().try_for_each(|named| {
            let values = named.parameter.values().map_err(thorndike_agents::Error::from)?;
            self.events
                .write(step, summaries::histogram(&format!("weights/{}", named.name), &values))
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.events.flush()?;
        self.table.flush().map_err(Error::writing(&self.table_path))
    }

    /// Puts all that was logged on the disk.
    pub fn sync(&mut self) -> Result<LogEnds> {
        self.flush()?;
        let synced = |file: &File, path| {
            file.sync_data().and_then(|()| Ok(file.metadata()?.len())).map_err(Error::writing(path))
        };
        Ok(LogEnds {
            table_bytes: synced(self.table.get_ref(), &self.table_path)?,
            event_stamp: self.events.stamp,
            event_bytes: synced(&self.events.file, &self.events.path)?,
        })
    }

    pub fn finish(&mut self, step: u64, status: Status) -> Result<()> {
        self.events.write(step, summaries::session_end(status))?;
        self.flush()
    }

    fn write_row(&mut self, row: impl Serialize) -> Result<()> {
        self.table.serialize(row).map_err(|error| Error::writing(&self.table_path)(error.into()))
    }
}
