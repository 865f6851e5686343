//! A policy as the bytes of one safetensors file: its arrays, and its structure as RON in the
//! metadata. Nothing here touches a file, a clock or a thread.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};
use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike_engine::safetensors_header;

use super::{Policy, PolicySpec, StoredArray};
use crate::error::{Error, Result};
use crate::registry::{Registry, from_ron, to_ron};

const KEY: &str = "thorndike_policy";
/// Metadata and not an array, so that the arrays stay a PyTorch `state_dict`. Files of version
/// 0.1.0 have none.
const CHECKSUM_KEY: &str = "thorndike_checksum";
const FORMAT: u32 = 1;
/// A description may be this long, and longer by the limits of each observed number, for which
/// there is also a weight.
const DESCRIPTION_BYTES: usize = 256 * 1024;

/// What the metadata holds under [`KEY`].
#[derive(Serialize, Deserialize)]
pub struct Header {
    format: u32,
    policy: PolicySpec,
}

fn refusal(problem: impl ToString) -> Error {
    Error::Other(problem.to_string())
}

impl Policy {
    /// The contents of a policy file, complete in itself. The same policy always gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let description =
            to_ron(&Header { format: FORMAT, policy: self.spec() }).map_err(refusal)?;
        let arrays = self.arrays()?;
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
        let views: Vec<_> = views.collect::<Result<_, _>>().map_err(refusal)?;
        let checksum = checksum(&description, views.iter().map(|(name, view)| (name, view.data())));
        let metadata = [(KEY.to_owned(), description), (CHECKSUM_KEY.to_owned(), checksum)];
        let mut file =
            safetensors::serialize(views, Some(metadata.into_iter().collect())).map_err(refusal)?;
        sort_header(&mut file).map(|()| file)
    }

    /// Reads the contents of a policy file onto the CPU. `registry` must know its layers, as
    /// [`Registry::standard_layers`] does the built-in ones.
    ///
    /// The policy computes on its caller's thread, and starts no other.
    #[doc(alias = "load")]
    pub fn from_bytes(bytes: &[u8], registry: &Registry) -> Result<Self> {
        /// A later format may have other fields, so its number is looked at before they are.
        #[derive(Deserialize)]
        struct Versioned {
            format: f64,
        }

        let read = || {
            let file = PolicyFile::parse(bytes)?;
            let description = file.description()?;
            let unreadable = |cause| refusal(format!("its metadata:{cause}"));
            PolicyFile::check_format(
                from_ron::<Versioned>(description).map_err(unreadable)?.format,
            )?;
            let header = registry.reading(|| from_ron(description)).map_err(unreadable)?;
            file.into_policy(header, Cpu::default().with_threads(NonZeroUsize::MIN))
        };
        read().map_err(|cause| refusal(format!("cannot load the policy: {cause}")))
    }
}

/// Safetensors writes metadata keys in a random order. Sorted, the header has the same length.
fn sort_header(file: &mut [u8]) -> Result<()> {
    let end = safetensors_header::data_start(file, file.len() as u64).map_err(refusal)?;
    let header = &mut file[size_of::<u64>()..end];
    let mut entries: serde_json::Value = serde_json::from_slice(header).map_err(refusal)?;
    entries.sort_all_objects();
    serde_json::to_writer(header, &entries).map_err(refusal)
}

/// A CRC-32 of the description and, in the order of their names, each array's name and CRC-32.
/// It holds when another tool writes the same arrays in another order.
fn checksum<'a>(
    description: &str,
    arrays: impl Iterator<Item = (impl AsRef<str>, &'a [u8])>,
) -> String {
    let crcs = arrays.map(|(name, bytes)| (name.as_ref().to_owned(), crc32fast::hash(bytes)));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(description.as_bytes());
    for (name, crc) in crcs.collect::<BTreeMap<_, _>>() {
        hasher.update(name.as_bytes());
        hasher.update(&crc.to_le_bytes());
    }
    format!("{:08x}", hasher.finalize())
}

/// The steps of reading a policy file, for the `thorndike` crate. It reads the description as it
/// does an experiment file, to point at a mistake in one that was edited.
#[derive(Debug)]
pub struct PolicyFile<'a> {
    header: Metadata,
    data: &'a [u8],
}

impl<'a> PolicyFile<'a> {
    /// Checks the safetensors header against the number of bytes.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let size = bytes.len() as u64;
        let (start, data) =
            bytes.split_at(safetensors_header::data_start(bytes, size).map_err(refusal)?);
        Ok(Self { header: safetensors_header::parse_whole(start, size).map_err(refusal)?, data })
    }

    /// Refuses the header of any other safetensors file.
    pub fn check_kind(header: &Metadata) -> Result<()> {
        let is_policy = header.metadata().as_ref().is_some_and(|notes| notes.contains_key(KEY));
        if is_policy { Ok(()) } else { Err(refusal("it is not a Thorndike policy")) }
    }

    /// The RON text of its format number and its [`PolicySpec`].
    pub fn description(&self) -> Result<&str> {
        Self::check_kind(&self.header)?;
        let description = self.note(KEY).unwrap_or_default();
        if description.len() > self.data.len().saturating_mul(16).saturating_add(DESCRIPTION_BYTES)
        {
            return Err(refusal("its description is too long for its arrays"));
        }
        Ok(description)
    }

    /// Refuses a format number that this version does not read.
    pub fn check_format(format: f64) -> Result<()> {
        if format == f64::from(FORMAT) {
            return Ok(());
        }
        Err(refusal(format!("it has format {format}, and this version reads {FORMAT}")))
    }

    /// `header` is what was read from [`Self::description`].
    pub fn into_policy(self, header: Header, cpu: Cpu) -> Result<Policy> {
        let mut arrays = Vec::new();
        for (name, dtype, dims, bytes) in self.arrays() {
            let (precision, values): (_, Vec<f64>) = match dtype {
                Dtype::F32 => (
                    Precision::F32,
                    bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x).into()).collect(),
                ),
                Dtype::F64 => (
                    Precision::F64,
                    bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)).collect(),
                ),
                other => return Err(refusal(format!("`{name}` is {other}, and not F32 or F64"))),
            };
            if values.iter().any(|value| !value.is_finite()) {
                return Err(refusal(format!("`{name}` holds a number that is not finite")));
            }
            arrays.push(StoredArray::new(name, precision, dims.to_vec(), values));
        }
        // Only the weights of an f32 policy are ever stored as f32.
        let single = arrays.iter().any(|array| array.precision == Precision::F32);
        let device = AnyDevice::cpu(cpu, if single { Precision::F32 } else { Precision::F64 });
        let policy = Policy::restore(header.policy, arrays, &device)?;
        // Last, since the other checks say more closely what is wrong.
        self.check_sum().map(|()| policy)
    }

    /// Looks for damage without building the policy, so it needs no registry.
    pub fn check(&self) -> Result<()> {
        if self.data.ends_with(&[0]) && self.note(CHECKSUM_KEY).is_none() {
            return Err(refusal("it ends in zeros, and has no checksum to show that they belong"));
        }
        self.check_sum()
    }

    fn check_sum(&self) -> Result<()> {
        let arrays = self.arrays().map(|(name, .., bytes)| (name, bytes));
        let found = checksum(self.note(KEY).unwrap_or_default(), arrays);
        if self.note(CHECKSUM_KEY).is_none_or(|stored| stored == found) {
            return Ok(());
        }
        Err(refusal(format!(
            "it is damaged: its checksum is wrong (a file that is edited on purpose must drop the \
             metadata key `{CHECKSUM_KEY}`)"
        )))
    }

    fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// In the order of their bytes. Parsing the header has checked that those are all there.
    fn arrays(&self) -> impl Iterator<Item = (String, Dtype, &[usize], &'a [u8])> {
        self.header.offset_keys().into_iter().filter_map(|name| {
            let info = self.header.info(&name)?;
            let bytes = self.data.get(info.data_offsets.0..info.data_offsets.1)?;
            Some((name, info.dtype, &info.shape[..], bytes))
        })
    }
}
