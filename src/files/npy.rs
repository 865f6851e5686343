//! NumPy's format for one array: a line of Python that describes it, and then its bytes.

use std::{borrow::Cow, path::Path};

use super::saved::{Class, Saved};
use super::{Problem, disk};
use crate::backend::{Kind, Place};
use crate::error::Result;
use crate::raw::Raw;
use crate::shapes::{Element, Scalar, Shape};
use crate::tensor::{Device, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const CLASSES: [(&str, Class); 4] =
    [("f", Class::Float), ("i", Class::Signed), ("u", Class::Unsigned), ("b", Class::Bool)];

impl<S: Shape, E: Element, D, T> Tensor<S, E, D, T> {
    /// Writes an `.npy` file. An old file is replaced only once the new one is complete.
    pub fn save_to_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let saved = Saved::of(&self.raw)?;
        let class = if E::Host::IS_MASK { Class::Bool } else { saved.class };
        disk::write(path.as_ref(), &write(&Saved { class, ..saved }))
    }
}

impl<S: Shape, E: Element, D> Tensor<S, E, D> {
    /// The array in an `.npy` file, which gives the run-time dims. Its numbers may be of any type
    /// and order, so long as `E` holds them with no more than a float's rounding.
    pub fn from_npy(device: &D, path: impl AsRef<Path>) -> Result<Self>
    where
        D: Device<E>,
    {
        let fits = |saved: &Saved<'_>| match S::from_dims(&saved.dims) {
            Some(_) => Ok(()),
            None => {
                Err(format!("has the shape {:?}, which does not fit the tensor's type", saved.dims))
            }
        };
        open(path.as_ref(), &fits, (device.place(), device.kind(), E::Host::IS_MASK))
            .map(Self::from_raw)
    }

    /// Like [`Self::from_npy`], in place of this tensor, whose dims the file must have.
    pub fn load_from_npy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let fits = |saved: &Saved<'_>| saved.check_dims(&self.raw.dims());
        self.raw =
            open(path.as_ref(), &fits, (self.raw.place(), self.raw.kind(), E::Host::IS_MASK))?;
        Ok(())
    }
}

fn open(
    path: &Path,
    fits: &dyn Fn(&Saved<'_>) -> Result<(), Problem>,
    (place, kind, is_mask): (Place, Kind, bool),
) -> Result<Raw> {
    disk::read(path, |bytes| {
        let checked = read(bytes.into())
            .and_then(|saved| fits(&saved).and(saved.check_values(kind, is_mask)).map(|()| saved));
        let saved = checked.map_err(|problem| format!("the tensor {problem}"))?;
        saved.to_raw(place, kind).map_err(|error| error.to_string())
    })
}

pub(super) fn write(saved: &Saved<'_>) -> Vec<u8> {
    let letter =
        CLASSES.iter().find(|(_, class)| *class == saved.class).map_or("", |class| class.0);
    let dims: String = saved.dims.iter().map(|dim| format!("{dim},")).collect();
    let header = format!(
        "{{'descr': '<{letter}{}', 'fortran_order': False, 'shape': ({dims})}}",
        saved.width
    );
    // The data starts at a multiple of 64, after the version and the header's length.
    let before = MAGIC.len() + 4;
    let len = (before + header.len() + 1).next_multiple_of(64) - before;
    let header = format!("{header:width$}\n", width = len - 1);
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), header.as_bytes(), &saved.data].concat()
}

pub(super) fn read(bytes: Cow<'_, [u8]>) -> Result<Saved<'_>, Problem> {
    let rest = bytes.strip_prefix(MAGIC).ok_or("is not in NumPy's .npy format")?;
    let parts = match rest {
        [1, _, a, b, rest @ ..] => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, _, a, b, c, d, rest @ ..] => {
            rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        _ => None,
    };
    let (header, data) = parts.ok_or("has a header that is cut short, or of an unknown version")?;
    let (described, start) =
        (describe(header).ok_or("has a damaged header")?, bytes.len() - data.len());
    let data = match bytes {
        Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[start..]),
        Cow::Owned(mut bytes) => Cow::Owned(bytes.split_off(start)),
    };
    Ok(Saved { data, ..described })
}

/// The header is a dict with three keys, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.
fn describe(header: &[u8]) -> Option<Saved<'static>> {
    let header: String =
        str::from_utf8(header).ok()?.replace('"', "'").split_whitespace().collect();
    let after = |key: &str| Some(header.split_once(&format!("'{key}':"))?.1);
    let dims = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
    let dims = dims.map(|dim| dim.parse().ok()).collect::<Option<_>>()?;
    let descr = after("descr")?.split('\'').nth(1)?;
    let element = descr.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1).and_then(
        |(letter, width)| {
            let (class, width) =
                (CLASSES.iter().find(|class| class.0 == letter)?.1, width.parse().ok()?);
            let is_plain = after("descr")?.starts_with('\'');
            (is_plain
                && matches!(
                    (class, width),
                    (_, 2 | 4 | 8) | (Class::Signed | Class::Unsigned | Class::Bool, 1)
                ))
            .then_some((class, width))
        },
    );
    let (class, width) = element.unwrap_or((Class::Unsupported, 1));
    let (big_endian, column_major) =
        (descr.starts_with('>'), after("fortran_order")?.starts_with("True"));
    Some(Saved { big_endian, column_major, ..Saved::new(dims, class, width, Cow::default()) })
}
