//! A run's logs. Every scalar goes both to TensorBoard and to `metrics.csv`.

mod summaries;
mod tensorboard;

use std::fs::File;
use std::path::{Path, PathBuf};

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

impl Logs {
    /// Starts the logs with the resolved experiment, as text and as hyperparameters.
    pub fn create(folder: &Path, experiment: &str) -> Result<Self> {
        let table_path = folder.join(folder::METRICS);
        let table = csv::Writer::from_writer(
            File::create(&table_path).map_err(Error::writing(&table_path))?,
        );
        let mut logs = Self { events: EventFile::create(folder)?, table, table_path };
        logs.write_row(("step", "tag", "value"))?;
        logs.events.write(0, summaries::code("experiment", experiment))?;
        let settings = Document::parse(folder::EXPERIMENT, experiment)?.flatten();
        logs.events.write(0, summaries::session_start(settings))?;
        logs.flush()?;
        Ok(logs)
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

    pub fn finish(&mut self, step: u64, status: Status) -> Result<()> {
        self.events.write(step, summaries::session_end(status))?;
        self.flush()
    }

    fn write_row(&mut self, row: impl serde::Serialize) -> Result<()> {
        self.table.serialize(row).map_err(|error| Error::writing(&self.table_path)(error.into()))
    }
}
