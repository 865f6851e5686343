//! The name of a variant or a field, as serde reads one.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// RON does not read such a name as a `String`.
pub(crate) struct Identifier(pub String);

impl<'de> Deserialize<'de> for Identifier {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Identifier;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name")
            }

            fn visit_str<E>(self, name: &str) -> Result<Identifier, E> {
                Ok(Identifier(name.into()))
            }
        }

        deserializer.deserialize_identifier(Text)
    }
}
