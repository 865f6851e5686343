//! A copy of the buffer's frames on a GPU. Each frame crosses over once, in its raw form, and a
//! batch of observations is then gathered and encoded there from a list of row numbers.

use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::Row;

use super::Encoder;
use super::buffer::{Buffer, Kept};
use crate::error::Result;
use crate::tensors::{Matrix, Upload};

/// Final observations are few, so they are sent with each batch that has them, into spare rows.
const MOST_SPARE_ROWS: usize = 1024;
/// Bounds the host memory that a whole replay takes on its way over, after a resume.
const BYTES_AT_A_TIME: usize = 4 << 20;

type Table<E> = Tensor<(usize, usize), E, AnyDevice>;

pub(super) struct Mirror {
    device: AnyDevice,
    /// Each has the rows of the frames, and then the spare ones.
    pixels: Table<u8>,
    floats: Table<f32>,
    discrete: Table<u32>,
    /// For each one-hot feature: which discrete entry it looks at, and the value that makes it 1.
    one_hots: [Tensor<(usize,), u32, AnyDevice>; 2],
    /// How many of the newest rows have not been sent.
    unsent: usize,
    rows: Upload<u32, (usize,), u32>,
}

impl Mirror {
    /// `None` if the rows are too many to number with a u32.
    pub fn new(buffer: &Buffer, encoder: &Encoder, device: &AnyDevice) -> Result<Option<Self>> {
        let (frames, layout) = (buffer.frames(), encoder.layout());
        let rows = frames.rows() + frames.rows().min(MOST_SPARE_ROWS);
        if u32::try_from(rows).is_err() {
            return Ok(None);
        }
        let (entries, values): (Vec<_>, Vec<_>) = (0..)
            .zip(layout.discrete_sizes())
            .flat_map(|(entry, &size)| (0..size).map(move |value| (entry, value)))
            .unzip();
        let list = |numbers: &[u32]| device.try_tensor_from_slice(numbers, (numbers.len(),));
        Ok(Some(Self {
            device: device.clone(),
            pixels: device.try_zeros_like(&(rows, encoder.pixels()))?,
            floats: device.try_zeros_like(&(rows, layout.width::<f32>()))?,
            discrete: device.try_zeros_like(&(rows, layout.width::<u32>()))?,
            one_hots: [list(&entries)?, list(&values)?],
            unsent: frames.envs(),
            rows: Upload::default(),
        }))
    }

    /// The newest `rows` rows of the frames have been written.
    pub fn note_written(&mut self, rows: usize) {
        self.unsent = self.unsent.saturating_add(rows);
    }

    /// What [`Encoder::encode`] gives for each stack, bit for bit. `None` if the batch has more
    /// final observations than there are spare rows.
    pub fn features(
        &mut self,
        stacks: impl ExactSizeIterator<Item = impl Iterator<Item = Kept>>,
        buffer: &Buffer,
        encoder: &Encoder,
    ) -> Result<Option<Matrix>> {
        let (count, first_spare, mut finals) = (stacks.len(), buffer.frames().rows(), Vec::new());
        self.rows.values.clear();
        self.rows.values.extend(stacks.flatten().map(|kept| match kept {
            Kept::Frame(row) => row as u32,
            Kept::Final(_) => {
                finals.push(buffer.observation(kept));
                (first_spare + finals.len() - 1) as u32
            }
        }));
        if first_spare + finals.len() > self.pixels.shape().0 {
            return Ok(None);
        }
        self.catch_up(buffer, encoder)?;
        self.write(first_spare, finals.into_iter(), encoder)?;
        self.encode(count, encoder).map(Some)
    }

    fn catch_up(&mut self, buffer: &Buffer, encoder: &Encoder) -> Result<()> {
        let frames = buffer.frames();
        let (end, unsent) = (frames.newest().end, self.unsent.min(frames.rows()));
        let at_a_time = BYTES_AT_A_TIME.div_ceil(encoder.layout().row_bytes().max(1));
        let before_the_turn = frames.rows() - unsent.saturating_sub(end)..frames.rows();
        for Range { start, end } in [before_the_turn, end.saturating_sub(unsent)..end] {
            for first in (start..end).step_by(at_a_time) {
                let rows = first..end.min(first + at_a_time);
                self.write(first, rows.map(|row| frames.frame(row)), encoder)?;
            }
        }
        self.unsent = 0;
        Ok(())
    }

    fn write<'a>(
        &mut self,
        first: usize,
        frames: impl Iterator<Item = Row<'a>>,
        encoder: &Encoder,
    ) -> Result<()> {
        let (mut pixels, mut floats, mut discrete) = (Vec::new(), Vec::new(), Vec::new());
        for frame in frames {
            encoder.images(frame).for_each(|image| pixels.extend_from_slice(image));
            floats.extend_from_slice(frame.all::<f32>());
            discrete.extend_from_slice(frame.all::<u32>());
        }
        self.pixels.try_copy_at(first * self.pixels.shape().1, &pixels)?;
        self.floats.try_copy_at(first * self.floats.shape().1, &floats)?;
        Ok(self.discrete.try_copy_at(first * self.discrete.shape().1, &discrete)?)
    }

    /// An op on no elements launches nothing, so the parts that a space lacks cost nothing.
    fn encode(&mut self, count: usize, encoder: &Encoder) -> Result<Matrix> {
        let frames = count * encoder.depth();
        let rows = self.rows.send(&self.device, (frames,))?;
        let pixels =
            self.pixels.clone().try_gather(rows.clone())?.try_to_dtype::<f32>()?.try_div(255.0)?;
        let mut floats = self.floats.clone().try_gather(rows.clone())?;
        if let Some(moments) = &encoder.moments {
            floats = moments.standardized(floats, &self.device)?;
        }
        let [entries, values] = self.one_hots.clone();
        let wide = (frames, values.shape().0);
        let entries = self
            .discrete
            .clone()
            .try_gather(rows)?
            .try_gather(entries.try_broadcast_like::<_, Axis<0>>(&wide)?)?;
        let one_hots =
            entries.try_eq(&values.try_broadcast_like::<_, Axis<0>>(&wide)?)?.try_to_dtype()?;

        let stacked = |x: Table<f32>| {
            let width = encoder.depth() * x.shape().1;
            x.try_reshape_like(&(count, width))
        };
        let features = join(stacked(pixels)?, stacked(join(floats, one_hots)?)?)?;
        Ok(features.try_to_any_float(&self.device)?)
    }
}

fn join(left: Table<f32>, right: Table<f32>) -> Result<Table<f32>> {
    Ok(match (left.shape().1, right.shape().1) {
        (_, 0) => left,
        (0, _) => right,
        _ => left.try_concat_columns(right)?,
    })
}

#[cfg(test)]
mod tests {
    use thorndike_envs::{Batch, EnvConfig, Layout, Outcome, Rng, Space, VecEnv, native::CartPole};

    use super::*;
    use crate::experience::Moments;

    #[test]
    fn gathered_features_are_the_encoders_as_the_ring_turns_and_episodes_end() {
        const ENVS: usize = 3;
        let space = Space::dict([
            ("gears", Space::MultiDiscrete(vec![3, 2])),
            ("front", Space::Image([1, 2, 3])),
            ("speed", Space::array(&[2], -9.0, 9.0)),
            ("rear", Space::Image([2, 2, 3])),
        ]);
        let (layout, actions) =
            (Layout::of(space).unwrap(), Layout::of(Space::Discrete(2)).unwrap());
        let mut rng = Rng::stream(0, "", 0);
        let draw = |rng: &mut Rng| {
            let mut batch = Batch::zeros(&layout, ENVS);
            batch.values_mut::<u8>().fill_with(|| rng.below(256) as u8);
            batch.values_mut::<f32>().fill_with(|| rng.uniform(-9.0, 9.0) as f32);
            batch.values_mut::<u32>().fill_with(|| rng.below(2) as u32);
            batch
        };
        let moments = Moments::from_parts(1.0, vec![0.3, -1.0], vec![0.5, 7.0]);
        let encoder = Encoder::new(&layout, 3, Some(moments));
        let mut buffer = Buffer::new(&draw(&mut rng), &actions, 4, 3);
        let device = AnyDevice::cpu(Cpu::default(), Precision::F64);
        let mut mirror = Mirror::new(&buffer, &encoder, &device).unwrap().unwrap();

        let any_envs = VecEnv::builder(|| CartPole::default().build()).start().unwrap();
        // Some gaps between batches are longer than the ring.
        for gap in [1, 1, 2, 1, 9, 3, 1, 5, 1, 1] {
            for _ in 0..gap {
                let mut steps = any_envs.last().clone();
                (steps.observations, steps.final_observations) = (draw(&mut rng), draw(&mut rng));
                steps.outcomes =
                    (0..ENVS).map(|_| Outcome::new(0.0).truncate_if(rng.chance(0.3))).collect();
                buffer.push(&Batch::zeros(&actions, ENVS), &steps, false);
                mirror.note_written(ENVS);
            }
            let stacks = (0..buffer.len())
                .map(|index| buffer.places(buffer.kept_after(buffer.position(index))));
            let mut expected = Vec::new();
            for stack in stacks.clone() {
                encoder.encode(stack.map(|kept| buffer.observation(kept)), &mut expected);
            }
            let found = mirror.features(stacks, &buffer, &encoder).unwrap().unwrap();
            assert_eq!(found.as_vec(), expected.into_iter().map(f64::from).collect::<Vec<_>>());
        }
        let all_finals = std::iter::repeat_n([Kept::Final(0); 3].into_iter(), 50);
        assert!(mirror.features(all_finals, &buffer, &encoder).unwrap().is_none());
    }
}
