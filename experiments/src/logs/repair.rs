//! Cutting a run's logs back to a checkpoint, and to what can still be read.
//!
//! A log is rewritten and not truncated, because a copy of the run may share it through a link.

use std::io::{self, Read, Seek};
use std::path::Path;

use super::{LogEnds, table, tensorboard};
use crate::error::RunResult;
use crate::folder::{Directory, METRICS};

/// Leaves only what was logged up to `ends`, which were taken at `steps`, in a table that can be
/// appended to. Gives a warning for each log that has lost some of that.
pub(super) fn rewind(run: &Directory, steps: u64, ends: LogEnds) -> RunResult<Vec<String>> {
    let mut short = Vec::new();
    if rewrite_table(run, steps, ends.table_bytes)? < ends.table_bytes {
        short.push(METRICS.into());
    }
    let files = tensorboard::event_files(run)?;
    if ends.event_bytes > 0 && files.iter().all(|(stamp, _)| *stamp != ends.event_stamp) {
        short.push(tensorboard::name(ends.event_stamp));
    }
    for (stamp, name) in files {
        if stamp > ends.event_stamp {
            run.remove(name)?;
        } else if !cut_events(run, &name, (stamp == ends.event_stamp).then_some(ends.event_bytes))?
        {
            short.push(name);
        }
    }
    Ok(short.iter().map(|name| lost_points(run, name, steps)).collect())
}

/// Makes the logs of a run that finished at `steps` readable, and leaves those that are alone.
/// Gives a warning for each that has lost points.
pub(crate) fn repair_finished(run: &Directory, steps: u64) -> RunResult<Vec<String>> {
    let mut last_step = 0;
    let each = |row: table::Row<'_>| {
        last_step = row.step.max(last_step);
        Ok(())
    };
    let read = run.read(METRICS)?.map(|file| table::read_rows(file, each)).transpose();
    let is_intact = read.map_err(run.reading(METRICS))? == Some(true);
    if !is_intact {
        rewrite_table(run, steps, u64::MAX)?;
    }
    let mut short = Vec::from_iter((!is_intact || last_step < steps).then(|| METRICS.into()));
    let files = tensorboard::event_files(run)?;
    if files.is_empty() {
        short.push("events.out.tfevents.*".into());
    }
    for (_, name) in files {
        if !cut_events(run, &name, None)? {
            short.push(name);
        }
    }
    Ok(short.iter().map(|name: &std::path::PathBuf| lost_points(run, name, steps)).collect())
}

fn lost_points(run: &Directory, name: &Path, steps: u64) -> String {
    format!("{} has lost some of its points up to step {steps}", run.path.join(name).display())
}

/// Keeps the whole rows among the first `bytes`, and gives the table's new length. Steps count too,
/// since a table that has been repaired is shorter than its checkpoint knows.
fn rewrite_table(run: &Directory, steps: u64, bytes: u64) -> RunResult<u64> {
    let (old, mut length) = (run.read(METRICS)?, 0);
    run.replace_with(METRICS, |file| {
        let mut new = csv::Writer::from_writer(&*file);
        new.write_record(table::HEADER)?;
        if let Some(old) = old {
            table::read_rows(old.take(bytes), |row| match row.step <= steps {
                true => Ok(new.write_byte_record(row.fields)?),
                false => Ok(()),
            })?;
        }
        new.flush()?;
        length = file.metadata()?.len();
        Ok(())
    })?;
    Ok(length)
}

/// Keeps the records up to `end`, or else all, as far as they are intact: TensorBoard reads no
/// further either. Gives whether none of them was lost.
fn cut_events(run: &Directory, name: &Path, end: Option<u64>) -> RunResult<bool> {
    let Some(mut old) = run.read(name)? else { return Ok(false) };
    let size = old.metadata().map_err(run.reading(name))?.len();
    let end = end.unwrap_or(size);
    let intact = tensorboard::intact_bytes(&old, end.min(size)).map_err(run.reading(name))?;
    if intact < size {
        run.replace_through(super::PARTIAL.as_ref(), name, |new| {
            old.rewind()?;
            io::copy(&mut old.take(intact), new).map(drop)
        })?;
    }
    Ok(intact == end && intact > 0)
}
