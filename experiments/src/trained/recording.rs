//! An episode as an animated GIF.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use thorndike_envs::{Frame, Supervisor};

use super::Trained;
use super::last_picture::KeepLastPicture;
use crate::error::{Error, Result};

const MOST_STEPS: u64 = 5000;
/// In a GIF's hundredths of a second. Viewers slow down whatever is faster.
const SHORTEST_DELAY: u64 = 2;
/// Before the recording starts again.
const LAST_DELAY: u64 = 100;
const PALETTE: usize = 256;
/// A GIF under one of these would not open.
const OTHER_FORMATS: [&str; 12] =
    ["mp4", "m4v", "webm", "mov", "avi", "mkv", "mpg", "png", "apng", "webp", "jpg", "jpeg"];

/// What a recording shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The env steps in it.
    pub steps: u64,
    /// Whether the episode ended within the limit of 5,000.
    pub is_whole: bool,
}

impl Trained {
    /// Records the first episode of [`Self::evaluate`]'s first env, at the env's own speed.
    pub fn record_gif(&self, path: impl AsRef<Path>) -> Result<Recording> {
        let (path, extension) = (path.as_ref(), path.as_ref().extension().unwrap_or_default());
        if OTHER_FORMATS.iter().any(|other| extension.eq_ignore_ascii_case(other)) {
            let (asked, gif) = (path.display(), path.with_extension("gif"));
            let gif = gif.display();
            return Err(Error::Input(format!(
                "a recording is a GIF, so call it {gif}, not {asked}"
            )));
        }
        let mut recording = Recording { steps: 0, is_whole: false };
        super::write(&self.run, path, || self.film(&mut recording))?;
        Ok(recording)
    }

    fn film(&self, recording: &mut Recording) -> Result<Vec<u8>> {
        let Self { experiment, policy, .. } = self;
        experiment.check_envs()?;
        let mut player = experiment.player(policy, 1)?;
        let envs = experiment.evaluation_envs(policy, &Supervisor::default())?;
        let envs = envs.wrapper(Arc::new(KeepLastPicture)).num_envs(1).rendering(true);
        let mut envs = experiment.start_evaluation(policy, || envs.start())?;
        let cannot = |fault: &dyn Display| Error::Input(format!("cannot record: {fault}"));
        let mut coming = envs.render_moves(0).map_err(|fault| cannot(&fault))?.into_iter();
        let mut frame = coming.next().ok_or_else(|| cannot(&"the env drew no picture"))?;
        let (mut film, mut shown) = (Film::new(&frame)?, 0.0);
        loop {
            for next in coming {
                shown += 1.0;
                film.show_until(&frame, 100.0 * shown / frame.frames_per_second)?;
                frame = next;
            }
            if recording.is_whole || recording.steps == MOST_STEPS {
                return film.finish(&frame);
            }
            let action = player.act(&envs.last().observations)?;
            recording.is_whole = envs.step(action)?.outcomes[0].ended();
            recording.steps += 1;
            coming = match envs.render_moves(0) {
                // Not every env can draw the state in which it ends.
                Err(_) if recording.is_whole => vec![frame.clone()].into_iter(),
                next => next?.into_iter(),
            };
        }
    }
}

struct Film {
    encoder: gif::Encoder<Vec<u8>>,
    size: [u16; 2],
    /// In hundredths of a second.
    shown: u64,
}

impl Film {
    fn new(first: &Frame) -> Result<Self> {
        let size = sides(first)?;
        let mut encoder = gif::Encoder::new(Vec::new(), size[0], size[1], &[]).map_err(failed)?;
        encoder.set_repeat(gif::Repeat::Infinite).map_err(failed)?;
        Ok(Self { encoder, size, shown: 0 })
    }

    /// A frame that would be too brief is left out, so that the speed stays true.
    fn show_until(&mut self, frame: &Frame, time: f64) -> Result<()> {
        match (time.round() as u64).saturating_sub(self.shown) {
            ..SHORTEST_DELAY => Ok(()),
            delay => self.show(frame, delay),
        }
    }

    fn show(&mut self, frame: &Frame, delay: u64) -> Result<()> {
        if sides(frame)? != self.size {
            return Err(failed("the env's pictures change in size"));
        }
        let pixels = with_common_colours(&frame.pixels);
        let mut picture = gif::Frame::from_rgb_speed(self.size[0], self.size[1], &pixels, 20);
        picture.delay = delay.try_into().unwrap_or(u16::MAX);
        self.shown = self.shown.saturating_add(delay);
        self.encoder.write_frame(&picture).map_err(failed)
    }

    fn finish(mut self, last: &Frame) -> Result<Vec<u8>> {
        self.show(last, LAST_DELAY)?;
        self.encoder.into_inner().map_err(failed)
    }
}

/// A drawing has a few colours, and blends of them along its edges. The blends are moved to the
/// nearest that fits a palette, because the encoder's own choice, which suits a photograph, makes
/// small parts change colour from frame to frame.
fn with_common_colours(pixels: &[u8]) -> Vec<u8> {
    let mut pixels = pixels.as_chunks::<3>().0.to_vec();
    let mut counts = HashMap::new();
    for run in pixels.chunk_by(PartialEq::eq) {
        *counts.entry(run[0]).or_insert(0) += run.len();
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(colour, count)| (Reverse(count), colour));
    let (common, rare) = counts.split_at(counts.len().min(PALETTE));
    let is_drawing = rare.iter().map(|(_, count)| count).sum::<usize>() < pixels.len() / 50;
    if is_drawing {
        let nearest = |colour: [u8; 3]| {
            let distance = |other: &[u8; 3]| -> u32 {
                colour.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2)).sum()
            };
            common.iter().map(|entry| entry.0).min_by_key(distance).unwrap_or(colour)
        };
        let moved: HashMap<_, _> = rare.iter().map(|&(from, _)| (from, nearest(from))).collect();
        for run in pixels.chunk_by_mut(|a, b| a == b) {
            run.fill(*moved.get(&run[0]).unwrap_or(&run[0]));
        }
    }
    pixels.into_flattened()
}

fn sides(frame: &Frame) -> Result<[u16; 2]> {
    let Frame { width, height, .. } = *frame;
    match [width, height].map(u16::try_from) {
        [Ok(across), Ok(down)] => Ok([across, down]),
        _ => Err(failed(format_args!("a GIF cannot hold the env's picture of {width} x {height}"))),
    }
}

fn failed(cause: impl Display) -> Error {
    Error::Failed(format!("cannot record: {cause}"))
}
