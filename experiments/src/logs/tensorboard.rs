//! A TensorBoard event file.
//!
//! It uses only the record framing of `tensorboard-rs`. That crate's `SummaryWriter` loses events
//! at exit, panics on a failed write, and cannot write text or hyperparameters.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::PathBuf;
use std::time::SystemTime;

use protobuf::Message;
use tensorboard_proto::event::{Event, SessionLog, SessionLog_SessionStatus};
use tensorboard_proto::summary::Summary;
use tensorboard_rs::masked_crc32c::masked_crc32c;
use tensorboard_rs::record_writer::RecordWriter;

use crate::error::{RunError, RunResult};
use crate::folder::Directory;

const PREFIX: &str = "events.out.tfevents.";
const SUFFIX: &str = ".thorndike";

pub(super) struct EventFile {
    records: RecordWriter<BufWriter<File>>,
    /// The same file, which the writer does not give back.
    pub file: File,
    /// For messages.
    pub path: PathBuf,
    /// The time in its name.
    pub stamp: u64,
}

pub(super) fn name(stamp: u64) -> PathBuf {
    format!("{PREFIX}{stamp}{SUFFIX}").into()
}

pub(super) fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The names of a run's event files with their stamps, in the order in which TensorBoard reads them.
pub(crate) fn event_files(run: &Directory) -> RunResult<Vec<(u64, PathBuf)>> {
    run.numbered("".as_ref(), PREFIX, SUFFIX)
}

/// The length of the whole records with right checksums that the first `bytes` of `file` begin with.
///
/// A record is a u64 length and that many bytes, each followed by its masked CRC-32C.
pub(super) fn intact_bytes(file: &File, bytes: u64) -> io::Result<u64> {
    let (mut file, mut intact, mut part) = (BufReader::new(file).take(bytes), 0, Vec::new());
    let mut read_checked = |length: u64, part: &mut Vec<u8>| {
        if length.saturating_add(4) > file.limit() {
            return Ok(false);
        }
        let mut stored = [0; 4];
        part.resize(length as usize, 0);
        file.read_exact(part)?;
        file.read_exact(&mut stored).map(|()| u32::from_le_bytes(stored) == masked_crc32c(part))
    };
    while read_checked(8, &mut part)? {
        let length = u64::from_le_bytes(part.as_chunks().0[0]);
        if !read_checked(length, &mut part)? {
            break;
        }
        intact += length + 16;
    }
    Ok(intact)
}

impl EventFile {
    pub fn append_to(run: &Directory, stamp: u64) -> RunResult<Self> {
        let (file, path) = (run.append(name(stamp))?, run.path.join(name(stamp)));
        let writer = BufWriter::new(file.try_clone().map_err(RunError::writing(&path))?);
        Ok(Self { records: RecordWriter::new(writer), file, path, stamp })
    }

    /// Its name sorts after the stamp `after`. A TensorBoard that is already running forgets what
    /// it has read from `first_step` on.
    pub fn create(run: &Directory, after: u64, first_step: u64) -> RunResult<Self> {
        let mut events =
            Self::append_to(run, (unix_seconds() as u64).max(after.saturating_add(1)))?;
        events.record(0, |event| event.set_file_version("brain.Event:2".into()))?;
        // TensorBoard heeds a later start marker only if the first file had one too.
        let start = SessionLog { status: SessionLog_SessionStatus::START, ..SessionLog::default() };
        events.record(first_step, |event| event.set_session_log(start))?;
        Ok(events)
    }

    pub fn write(&mut self, step: u64, summary: Summary) -> RunResult<()> {
        self.record(step, |event| event.set_summary(summary))
    }

    pub fn flush(&mut self) -> RunResult<()> {
        self.records.flush().map_err(RunError::writing(&self.path))
    }

    fn record(&mut self, step: u64, fill: impl FnOnce(&mut Event)) -> RunResult<()> {
        let mut event = Event { wall_time: unix_seconds(), step: step as i64, ..Event::default() };
        fill(&mut event);
        let bytes = event.write_to_bytes().map_err(io::Error::from);
        bytes.and_then(|bytes| self.records.write(&bytes)).map_err(RunError::writing(&self.path))
    }
}
