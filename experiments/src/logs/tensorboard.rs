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

pub(super) struct EventFile {
    records: RecordWriter<BufWriter<File>>,
    path: PathBuf,
}

pub(super) fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

impl EventFile {
    pub fn create(folder: &Path) -> Result<Self> {
        let path =
            folder.join(format!("events.out.tfevents.{:.0}.thorndike", unix_seconds().floor()));
        let file = File::create_new(&path).map_err(Error::writing(&path))?;
        let mut events = Self { records: RecordWriter::new(BufWriter::new(file)), path };
        events.record(0, |event| event.set_file_version("brain.Event:2".into()))?;
        // TensorBoard drops stale points at a later start marker only if it saw one here.
        let start = SessionLog { status: SessionLog_SessionStatus::START, ..SessionLog::default() };
        events.record(0, |event| event.set_session_log(start))?;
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
