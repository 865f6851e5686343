//! A TensorBoard event file.
//!
//! It uses only the record framing of `tensorboard-rs`. That crate's `SummaryWriter` loses events
//! at exit, panics on a failed write, and cannot write text or hyperparameters.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use protobuf::Message;
use tensorboard_proto::event::{Event, SessionLog, SessionLog_SessionStatus};
use tensorboard_proto::summary::Summary;
use tensorboard_rs::record_writer::RecordWriter;

use crate::error::{Error, Result};
use crate::folder;

const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".thorndike";

pub(super) struct EventFile {
    records: RecordWriter<BufWriter<File>>,
    /// The same file, which the writer does not give back.
    pub file: File,
    pub path: PathBuf,
    /// The time in its name.
    pub stamp: u64,
}

pub(super) fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A run's event files with their stamps, in the order in which TensorBoard reads them.
pub(crate) fn event_files(run: &Path) -> Result<Vec<(u64, PathBuf)>> {
    folder::numbered_files(run, PREFIX, SUFFIX).map_err(Error::writing(run))
}

impl EventFile {
    /// Its name sorts after the stamp `after`. A TensorBoard that is already running forgets what
    /// it has read from `first_step` on.
    pub fn create(run: &Path, after: u64, first_step: u64) -> Result<Self> {
        let stamp = (unix_seconds() as u64).max(after.saturating_add(1));
        let path = run.join(format!("{PREFIX}{stamp}{SUFFIX}"));
        let opened = File::create_new(&path).and_then(|file| Ok((file.try_clone()?, file)));
        let (writer, file) = opened.map_err(Error::writing(&path))?;
        let mut events =
            Self { records: RecordWriter::new(BufWriter::new(writer)), file, path, stamp };
        events.record(0, |event| event.set_file_version("brain.Event:2".into()))?;
        // TensorBoard heeds a later start marker only if the first file had one too.
        let start = SessionLog { status: SessionLog_SessionStatus::START, ..SessionLog::default() };
        events.record(first_step, |event| event.set_session_log(start))?;
        Ok(events)
    }

    pub fn write(&mut self, step: u64, summary: Summary) -> Result<()> {
        self.record(step, |event| event.set_summary(summary))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.records.flush().map_err(Error::writing(&self.path))
    }

    fn record(&mut self, step: u64, fill: impl FnOnce(&mut Event)) -> Result<()> {
        let mut event = Event { wall_time: unix_seconds(), step: step as i64, ..Event::default() };
        fill(&mut event);
        let bytes = event.write_to_bytes().map_err(std::io::Error::from);
        bytes.and_then(|bytes| self.records.write(&bytes)).map_err(Error::writing(&self.path))
    }
}
