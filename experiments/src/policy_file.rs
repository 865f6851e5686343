//! A policy as one safetensors file: its arrays, and its structure as RON in the metadata.

use std::collections::HashMap;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::{Deserialize, Serialize};
use thorndike_agents::{Policy, PolicySpec, Registry, StoredArray};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};

use crate::array_file::{ArrayFile, Cause};
use crate::error::{Error, Result};
use crate::file::{self, Document, Flat};
use crate::folder;

/// The only metadata key, because safetensors writes several in a random order.
const KEY: &str = "thorndike_policy";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    policy: PolicySpec,
}

/// Writes a policy, complete in itself. The same policy always gives the same bytes.
pub fn save_policy(policy: &Policy, path: impl AsRef<Path>) -> Result<()> {
    folder::replace(path.as_ref(), &encode(policy)?)
}

/// Reads a policy onto the CPU. `registry` must know its layers.
pub fn load_policy(path: impl AsRef<Path>, registry: &Registry) -> Result<Policy> {
    let path = path.as_ref();
    let policy = ArrayFile::open(path).and_then(|file| decode(file, registry));
    policy.map_err(|cause| {
        Error::Input(format!("cannot load the policy {}: {cause}", path.display()))
    })
}

/// The contents of a policy's file.
pub(crate) fn encode(policy: &Policy) -> Result<Vec<u8>> {
    serialize(policy).map_err(|cause| Error::Failed(format!("cannot store the policy: {cause}")))
}

fn serialize(policy: &Policy) -> Result<Vec<u8>, Cause> {
    let header = file::write(&Header { format: FORMAT, policy: policy.spec() })?;
    let arrays = policy.arrays()?;
    let bytes_of = |array: &StoredArray| match array.precision {
        Precision::F32 => {
            (Dtype::F32, array.values.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect())
        }
        _ => (Dtype::F64, array.values.iter().flat_map(|x| x.to_le_bytes()).collect()),
    };
    let encoded: Vec<(Dtype, Vec<u8>)> = arrays.iter().map(bytes_of).collect();
    let views = arrays.iter().zip(&encoded).map(|(array, (dtype, bytes))| {
        TensorView::new(*dtype, array.dims.clone(), bytes).map(|view| (&array.name, view))
    });
    let metadata = HashMap::from([(KEY.to_owned(), header)]);
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>, _>>()?, Some(metadata))?)
}

fn decode(mut file: ArrayFile, registry: &Registry) -> Result<Policy, Cause> {
    let header = file.note(KEY).ok_or("it is not a Thorndike policy")?;
    // A description may list the limits of each observed number, for which there is also a weight.
    if header.len() > file::MOST_BYTES as usize + 16 * file.header.data_len() {
        return Err("its description is too long for its arrays".into());
    }
    let header = Document::parse("its metadata", header)?;
    // A later format may have other fields, so its number is looked at before they are.
    for (path, value) in header.flatten() {
        if let ("format", Flat::Number(format)) = (path.as_str(), value)
            && format != f64::from(FORMAT)
        {
            return Err(format!("it has format {format}, and this version reads {FORMAT}").into());
        }
    }
    let Header { policy, .. } = header.read(registry)?;

    let mut arrays = Vec::new();
    for name in file.header.offset_keys() {
        let info = file.header.info(&name).ok_or("an array is missing")?.clone();
        let mut bytes = vec![0; info.data_offsets.1 - info.data_offsets.0];
        file.read(&name, &mut bytes)?;
        let (precision, values): (_, Vec<f64>) = match info.dtype {
            Dtype::F32 => (
                Precision::F32,
                bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x).into()).collect(),
            ),
            Dtype::F64 => (
                Precision::F64,
                bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect(),
            ),
            other => return Err(format!("`{name}` is {other}, and not F32 or F64").into()),
        };
        if values.iter().any(|value| !value.is_finite()) {
            return Err(format!("`{name}` holds a number that is not finite").into());
        }
        arrays.push(StoredArray::new(name, precision, info.shape, values));
    }
    // Only the weights of an f32 policy are ever stored as f32.
    let single = arrays.iter().any(|array| array.precision == Precision::F32);
    let device =
        AnyDevice::cpu(Cpu::default(), if single { Precision::F32 } else { Precision::F64 });
    Ok(Policy::restore(policy, arrays, &device)?)
}
