//! Asks a type what serde calls it, so that a name is never written in two places.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor, value::Error};

/// The struct's name. For any other type, it is the last part of Rust's name for it.
pub(super) fn of<C: DeserializeOwned>() -> &'static str {
    let mut name = None;
    // The probe has no data to give, so this fails once it has noted the name.
    let _ = C::deserialize(Probe(&mut name));
    name.unwrap_or_else(|| {
        let path = std::any::type_name::<C>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default()
    })
}

struct Probe<'a>(&'a mut Option<&'static str>);

macro_rules! note_the_name {
    ($($method:ident($($unused:ty)?)),*) => {$(
        fn $method<V: Visitor<'de>>(self, name: &'static str, $(_: $unused,)? visitor: V) -> Result<V::Value, Error> {
            *self.0 = Some(name);
            self.deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(de::Error::custom("a probe has no data"))
    }

    note_the_name!(
        deserialize_struct(&'static [&'static str]),
        deserialize_tuple_struct(usize),
        deserialize_newtype_struct(),
        deserialize_unit_struct()
    );

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit seq
        tuple map enum identifier ignored_any
    }
}
