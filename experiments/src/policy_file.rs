//! A policy as one safetensors file: its arrays, and its structure as RON in the metadata.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use thorndike_agents::{Policy, PolicySpec, Registry, StoredArray};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};

use crate::error::{Error, Result};
use crate::file::{self, Document, Flat};
use crate::folder;

/// The only metadata key, because safetensors writes several in a random order.
const KEY: &str = "thorndike_policy";
const FORMAT: u32 = 1;

type Cause = Box<dyn std::error::Error>;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    policy: PolicySpec,
}

/// Writes a policy, complete in itself. The same policy always gives the same bytes.
pub fn save_policy(policy: &Policy, path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let failed = |cause| Error::Failed(format!("cannot write {}: {cause}", path.display()));
    folder::replace(path, &encode(policy).map_err(failed)?)
}

/// Reads a policy onto the CPU. `registry` must know its layers.
pub fn load_policy(path: impl AsRef<Path>, registry: &Registry) -> Result<Policy> {
    let path = path.as_ref();
    let policy =
        std::fs::read(path).map_err(Cause::from).and_then(|bytes| decode(&bytes, registry));
    policy.map_err(|cause| {
        Error::Input(format!("cannot load the policy {}: {cause}", path.display()))
    })
}

fn encode(policy: &Policy) -> Result<Vec<u8>, Cause> {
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

fn decode(bytes: &[u8], registry: &Registry) -> Result<Policy, Cause> {
    let (_, metadata) = SafeTensors::read_metadata(bytes)
        .map_err(|error| format!("it is damaged, or not safetensors: {error}"))?;
    let header = metadata.metadata().as_ref().and_then(|entries| entries.get(KEY));
    let header = Document::parse("its metadata", header.ok_or("it is not a Thorndike policy")?)?;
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
    for (name, view) in SafeTensors::deserialize(bytes)?.tensors() {
        let (precision, values): (_, Vec<f64>) = match view.dtype() {
            Dtype::F32 => (
                Precision::F32,
                view.data().as_chunks().0.iter().map(|&x| f32::from_le_bytes(x).into()).collect(),
            ),
            Dtype::F64 => (
                Precision::F64,
                view.data().as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect(),
            ),
            other => return Err(format!("`{name}` is {other}, and not F32 or F64").into()),
        };
        if values.iter().any(|value| !value.is_finite()) {
            return Err(format!("`{name}` holds a number that is not finite").into());
        }
        arrays.push(StoredArray { name, precision, dims: view.shape().to_vec(), values });
    }
    // Only the weights of an f32 policy are ever stored as f32.
    let single = arrays.iter().any(|array| array.precision == Precision::F32);
    let device =
        AnyDevice::cpu(Cpu::default(), if single { Precision::F32 } else { Precision::F64 });
    Ok(Policy::restore(policy, arrays, &device)?)
}
