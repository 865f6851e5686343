//! Models and tensors in files: safetensors and, with the `numpy` feature, `.npz` and `.npy`.
//!
//! Names, shapes and element order are PyTorch's. Floats of any width load into either dtype.
//! A file must hold exactly the model's tensors, apart from PyTorch's `num_batches_tracked`.
//! Otherwise the error names the tensor, and the model is unchanged.
//!
//! ```
//! # use thorndike_engine::prelude::*;
//! let dev = Cpu::default();
//! let bytes = dev.build_module::<Linear<3, 2>, f32>().to_safetensors()?;
//! dev.build_module::<Linear<3, 2>, f64>().load_safetensors_bytes(&bytes)?;
//!
//! let error = dev.build_module::<Linear<4, 2>, f32>().load_safetensors_bytes(&bytes).unwrap_err();
//! assert_eq!(error.to_string(), "tensor `weight` has the shape [2, 3], but [2, 4] is needed");
//! # Ok::<(), thorndike_engine::Error>(())
//! ```

#[cfg(feature = "std")]
mod disk;
pub(crate) mod header;
#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;
mod safetensors;
mod saved;

use alloc::{collections::BTreeMap, string::String, vec::Vec};
#[cfg(feature = "std")]
use std::path::Path;

use crate::error::{Error, Result};
use crate::nn::{TensorCollection, TensorCollectionExt};
use saved::Saved;

/// Saves and loads all parameters and statistics of any model.
pub trait SaveAndLoad: TensorCollection {
    /// The bytes of a safetensors file.
    fn to_safetensors(&self) -> Result<Vec<u8>> {
        safetensors::write(&tensors_of(self)?)
    }

    /// Loads the bytes of a safetensors file, such as `include_bytes!` gives.
    fn load_safetensors_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        load(self, safetensors::read(bytes)?, |saved, _| Ok(saved))
    }

    /// Writes a safetensors file. An old file is replaced only once the new one is complete.
    #[cfg(feature = "std")]
    fn save_safetensors(&self, path: impl AsRef<Path>) -> Result<()> {
        disk::write(path.as_ref(), &self.to_safetensors()?)
    }

    /// Loads a safetensors file.
    #[cfg(feature = "std")]
    fn load_safetensors(&mut self, path: impl AsRef<Path>) -> Result<()> {
        disk::read(path.as_ref(), |bytes| self.load_safetensors_bytes(bytes))
    }

    /// Writes an `.npz` file. An old file is replaced only once the new one is complete.
    #[cfg(feature = "numpy")]
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        disk::write(path.as_ref(), &npz::write(&tensors_of(self)?)?)
    }

    /// Loads an `.npz` file, compressed or not.
    #[cfg(feature = "numpy")]
    fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        disk::read(path.as_ref(), |bytes| load(self, npz::read(bytes)?, npz::Member::open))
    }
}

impl<M: TensorCollection + ?Sized> SaveAndLoad for M {}

/// What is wrong with a tensor, in words that follow its name.
type Problem = String;

fn tensors_of(
    model: &(impl TensorCollection + ?Sized),
) -> Result<BTreeMap<String, Saved<'static>>> {
    let mut tensors = BTreeMap::new();
    for named in model.named_parameters() {
        let saved = Saved::of(&named.parameter.to_logical(named.parameter.stored().clone())?)?;
        if tensors.insert(named.name.clone(), saved).is_some() {
            return Err(Error::tensor(named.name, "is the name of two of the model's tensors"));
        }
    }
    Ok(tensors)
}

/// `open` is given an entry and the dims that it should have. All are checked before any is used.
fn load<'a, Entry>(
    model: &mut (impl TensorCollection + ?Sized),
    mut entries: BTreeMap<String, Entry>,
    open: impl Fn(Entry, &[usize]) -> Result<Saved<'a>, Problem>,
) -> Result<()> {
    let mut checked = Vec::new();
    for named in model.named_parameters_mut() {
        let (dims, kind) = (named.parameter.dims(), named.parameter.stored().kind());
        let entry = entries.remove(&named.name).ok_or_else(|| Problem::from("is missing"));
        let saved = entry.and_then(|entry| open(entry, &dims)?.checked_for_parameter(&dims, kind));
        checked
            .push((named.parameter, saved.map_err(|problem| Error::tensor(named.name, problem))?));
    }
    if let Some(name) = entries.into_keys().find(|name| !name.ends_with("num_batches_tracked")) {
        return Err(Error::tensor(name, "has no place in the model"));
    }
    checked.into_iter().try_for_each(|(parameter, saved)| {
        let logical = saved.to_raw(parameter.stored().place(), parameter.stored().kind())?;
        parameter.overwrite(&parameter.to_stored(logical)?)
    })
}
