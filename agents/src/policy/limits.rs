//! The stored form of a space: where all of a box's entries have one limit, it is listed once.

use thorndike_envs::{Bounds, Space};

use crate::error::{Error, Result};

pub(super) fn shortened(space: &Space) -> Space {
    let mut space = space.clone();
    for Bounds { low, high, .. } in boxes(&mut space) {
        for limits in [low, high] {
            if limits.windows(2).all(|pair| pair[0].to_bits() == pair[1].to_bits()) {
                limits.truncate(1);
            }
        }
    }
    space
}

/// Refuses boxes of more than `room` entries in all, so that a few bytes cannot ask for gigabytes.
pub(super) fn in_full(mut space: Space, mut room: usize) -> Result<Space> {
    for Bounds { shape, low, high, .. } in boxes(&mut space) {
        let len = shape.iter().fold(1, |len: usize, &dim| len.saturating_mul(dim));
        let too_large = || Error::Other(format!("its Box({shape:?}) is too large for its arrays"));
        room = room.checked_sub(len).ok_or_else(too_large)?;
        for limits in [low, high] {
            if let [limit] = limits[..] {
                limits.resize(len, limit);
            }
        }
    }
    Ok(space)
}

fn boxes(space: &mut Space) -> Vec<&mut Bounds> {
    match space {
        Space::Box(bounds) => vec![bounds],
        Space::Dict(parts) => parts.iter_mut().flat_map(|(_, part)| boxes(part)).collect(),
        Space::Converted(inner, _) => boxes(inner),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_limits_that_are_all_alike_are_shortened_and_they_come_back_whole() {
        let space = Space::dict([
            ("field", Space::array(&[400, 250], f32::NEG_INFINITY, 1.0)),
            ("arm", Space::dict([("joints", Space::vector(&[0.0; 3], &[1.0, 1.0, 2.0]))])),
        ]);
        let mut short = shortened(&space);
        let lens = boxes(&mut short).into_iter().map(|it| [it.low.len(), it.high.len()]);
        assert_eq!(lens.collect::<Vec<_>>(), [[1, 1], [1, 3]]);
        assert!(in_full(short.clone(), 100_003).unwrap() == space);
        assert!(in_full(space.clone(), 100_003).unwrap() == space);
        let refusal = in_full(short, 100_002).unwrap_err().to_string();
        assert_eq!(refusal, "its Box([3]) is too large for its arrays");
    }
}
