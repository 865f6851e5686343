//! The few shapes that native envs are drawn with.

use crate::{EnvError, Frame};

pub(super) type Colour = [u8; 3];
pub(super) type Point = [f64; 2];

pub(super) const PAPER: Colour = [250, 249, 246];
pub(super) const INK: Colour = [45, 50, 60];
pub(super) const GREY: Colour = [200, 203, 208];
pub(super) const BLUE: Colour = [52, 110, 190];
pub(super) const GREEN: Colour = [50, 160, 95];
pub(super) const RED: Colour = [215, 75, 60];
pub(super) const YELLOW: Colour = [240, 185, 45];

/// A picture in an env's own units, with `y` upwards.
pub(super) struct Canvas {
    size: [usize; 2],
    pixels: Vec<Colour>,
    top_left: Point,
    /// Pixels to a unit.
    scale: f64,
}

impl Canvas {
    /// Shows what is between two corners, with about `side` pixels along the longer side.
    pub fn new([left, bottom]: Point, [right, top]: Point, side: usize) -> Self {
        let scale = side as f64 / (right - left).max(top - bottom);
        let size =
            [right - left, top - bottom].map(|span| ((span * scale).round() as usize).max(1));
        Self { size, pixels: vec![PAPER; size[0] * size[1]], top_left: [left, top], scale }
    }

    /// For a grid, whose squares are each a whole number of pixels; see [`square_at`].
    pub fn grid(rows: usize, columns: usize) -> Self {
        let most = rows.max(columns);
        Self::new(
            [-0.5, 0.5 - rows as f64],
            [columns as f64 - 0.5, 0.5],
            most * (320 / most).max(1),
        )
    }

    /// With round ends.
    pub fn line(&mut self, from: Point, to: Point, radius: f64, colour: Colour) {
        let along = [to[0] - from[0], to[1] - from[1]];
        let squared_length = (along[0] * along[0] + along[1] * along[1]).max(f64::MIN_POSITIVE);
        let middle = [0, 1].map(|axis| from[axis].midpoint(to[axis]));
        self.fill(middle, along.map(|span| span.abs() / 2.0 + radius), colour, |[x, y]| {
            let (x, y) = (x - from[0], y - from[1]);
            let nearest = ((x * along[0] + y * along[1]) / squared_length).clamp(0.0, 1.0);
            libm::hypot(x - nearest * along[0], y - nearest * along[1]) - radius
        });
    }

    pub fn disc(&mut self, centre: Point, radius: f64, colour: Colour) {
        self.line(centre, centre, radius, colour);
    }

    /// `reach` is half of its width and half of its height.
    pub fn rectangle(&mut self, centre: Point, reach: Point, colour: Colour) {
        self.fill(centre, reach, colour, |[x, y]| {
            ((x - centre[0]).abs() - reach[0]).max((y - centre[1]).abs() - reach[1])
        });
    }

    pub fn finish(self, frames_per_second: f64) -> Result<Option<Frame>, EnvError> {
        let [width, height] = self.size;
        Frame::new(width, height, self.pixels.into_flattened(), frames_per_second).map(Some)
    }

    /// `distance` is that from the shape's edge, and negative inside. It smooths the edge.
    fn fill(
        &mut self,
        centre: Point,
        reach: Point,
        colour: Colour,
        distance: impl Fn(Point) -> f64,
    ) {
        let [left, top] = self.top_left;
        let [columns, rows] =
            [(0, centre[0] - left), (1, top - centre[1])].map(|(axis, middle)| {
                let edge = |side: f64| (middle + side * reach[axis]) * self.scale + 2.0 * side;
                edge(-1.0) as usize..(edge(1.0) as usize).min(self.size[axis])
            });
        for (row, column) in rows.flat_map(|row| columns.clone().map(move |column| (row, column))) {
            let [x, y] = [column, row].map(|index| (index as f64 + 0.5) / self.scale);
            let cover = (0.5 - distance([left + x, top - y]) * self.scale).clamp(0.0, 1.0);
            for (old, new) in self.pixels[row * self.size[0] + column].iter_mut().zip(colour) {
                *old = (f64::from(*old) * (1.0 - cover) + f64::from(new) * cover).round() as u8;
            }
        }
    }
}

/// The middle of a square of [`Canvas::grid`]. They are numbered row by row, from the top left.
pub(super) fn square_at(square: usize, columns: usize) -> Point {
    [(square % columns) as f64, -((square / columns) as f64)]
}

/// The point at `length` from `from`, at an angle clockwise from straight up.
pub(super) fn towards(from: Point, angle: f64, length: f64) -> Point {
    let (sin, cos) = libm::sincos(angle);
    [from[0] + length * sin, from[1] + length * cos]
}
