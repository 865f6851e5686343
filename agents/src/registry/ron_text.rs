//! The dialect of RON in which settings are stored.

use ron::extensions::Extensions;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn options() -> ron::Options {
    let extensions = Extensions::IMPLICIT_SOME | Extensions::UNWRAP_VARIANT_NEWTYPES;
    ron::Options::default().with_default_extension(extensions)
}

/// The text of an experiment file, or of a policy's description.
pub fn to_ron(value: &impl Serialize) -> Result<String, String> {
    let style = ron::ser::PrettyConfig::new().depth_limit(2).compact_arrays(true).new_line("\n");
    let text = options().to_string_pretty(value, style);
    text.map_err(|error| format!("the settings cannot be written as RON: {error}"))
}

/// Reads what [`to_ron`] wrote. It has none of the leniency of the reader of experiment files.
pub(crate) fn from_ron<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    options().from_str(text).map_err(|error| error.to_string())
}
