//! A policy as one safetensors file: its arrays, and its structure as RON in the metadata.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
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

const KEY: &str = "thorndike_policy";
/// Metadata and not an array, so that the arrays stay a PyTorch `state_dict`. Files of version
/// 0.1.0 have none.
const CHECKSUM_KEY: &str = "thorndike_checksum";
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
    let policy = File::open(path)
        .map_err(Cause::from)
        .and_then(ArrayFile::open)
        .and_then(|file| decode(file, registry));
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
    let crcs = arrays.iter().zip(&encoded);
    let crcs = crcs.map(|(array, (_, bytes))| (array.name.clone(), crc32fast::hash(bytes)));
    let checksum = checksum(&header, &crcs.collect());
    let metadata = HashMap::from([(KEY.to_owned(), header), (CHECKSUM_KEY.to_owned(), checksum)]);
    let mut file = safetensors::serialize(views.collect::<Result<Vec<_>, _>>()?, Some(metadata))?;
    sort_header(&mut file)?;
    Ok(file)
}

/// Safetensors writes metadata keys in a random order. Sorted, the header has the same length.
fn sort_header(file: &mut [u8]) -> Result<(), Cause> {
    let (length, rest) = file.split_first_chunk_mut().ok_or("the file has no header")?;
    let header = &mut rest[..u64::from_le_bytes(*length) as usize];
    let mut entries: serde_json::Value = serde_json::from_slice(header)?;
    entries.sort_all_objects();
    Ok(serde_json::to_writer(header, &entries)?)
}

/// A CRC-32 of the description and, in the order of their names, each array's name and CRC-32.
/// It holds when another tool writes the same arrays in another order.
fn checksum(description: &str, arrays: &BTreeMap<String, u32>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(description.as_bytes());
    for (name, crc) in arrays {
        hasher.update(name.as_bytes());
        hasher.update(&crc.to_le_bytes());
    }
    format!("{:08x}", hasher.finalize())
}

fn decode(mut file: ArrayFile, registry: &Registry) -> Result<Policy, Cause> {
    let description = file.note(KEY).ok_or("it is not a Thorndike policy")?.to_owned();
    // A description may list the limits of each observed number, for which there is also a weight.
    if description.len() > file::MOST_BYTES as usize + 16 * file.header.data_len() {
        return Err("its description is too long for its arrays".into());
    }
    let header = Document::parse("its metadata", &description)?;
    // A later format may have other fields, so its number is looked at before they are.
    for (path, value) in header.flatten() {
        if let ("format", Flat::Number(format)) = (path.as_str(), value)
            && format != f64::from(FORMAT)
        {
            return Err(format!("it has format {format}, and this version reads {FORMAT}").into());
        }
    }
    let Header { policy, .. } = header.read(registry)?;

    let (mut arrays, mut crcs) = (Vec::new(), BTreeMap::new());
    for name in file.header.offset_keys() {
        let info = file.header.info(&name).ok_or("an array is missing")?.clone();
        let bytes = file.bytes(&name)?;
        crcs.insert(name.clone(), crc32fast::hash(&bytes));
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
    let policy = Policy::restore(policy, arrays, &device)?;
    // Last, since the other checks say more closely what is wrong.
    check_sum(&file, &crcs).map(|()| policy)
}

/// Looks for damage without building the policy, so it needs no registry.
pub(crate) fn check(file: File) -> Result<(), Cause> {
    let (mut file, mut crcs, mut ends_in_zeros) = (ArrayFile::open(file)?, BTreeMap::new(), false);
    for name in file.header.offset_keys() {
        let bytes = file.bytes(&name)?;
        ends_in_zeros = bytes.ends_with(&[0]);
        crcs.insert(name, crc32fast::hash(&bytes));
    }
    if ends_in_zeros && file.note(CHECKSUM_KEY).is_none() {
        return Err("it ends in zeros, and has no checksum to show that they belong".into());
    }
    check_sum(&file, &crcs)
}

fn check_sum(file: &ArrayFile, crcs: &BTreeMap<String, u32>) -> Result<(), Cause> {
    let found = checksum(file.note(KEY).unwrap_or_default(), crcs);
    match file.note(CHECKSUM_KEY).is_some_and(|stored| stored != found) {
        true => Err(format!(
            "it is damaged: its checksum is wrong (a file that is edited on purpose must drop the \
             metadata key `{CHECKSUM_KEY}`)"
        )
        .into()),
        false => Ok(()),
    }
}
