//! Writes hash sets and hash maps in sorted order, so that equal settings give equal text.
//!
//! A serializer learns that a sequence is a hash set only from the type that `collect_seq` is given.

use std::any::type_name;
use std::sync::Arc;

use serde::ser::{self, Serialize, Serializer};

use super::to_ron;

/// Serialises as `C` does, but for the order within hash sets and hash maps at any depth.
pub(super) struct SortedSettings<C>(pub Arc<C>);

impl<C: Serialize> Serialize for SortedSettings<C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Sorted(&*self.0).serialize(serializer)
    }
}

/// Wraps a value, a serializer, or the serializer of a compound value's parts.
struct Sorted<T>(T);

impl<T: Serialize> Serialize for Sorted<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Sorted(serializer))
    }
}

fn is_hashed<Collection>() -> bool {
    let path = type_name::<Collection>().split('<').next().unwrap_or_default();
    path.ends_with("HashSet") || path.ends_with("HashMap")
}

/// Methods whose arguments are passed on as they are.
macro_rules! leaves {
    ($($method:ident($($argument:ident: $type:ty),*)),* $(,)?) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument),*)
        }
    )*};
}

/// Methods that end in one inner value.
macro_rules! wrappers {
    ($($method:ident($($argument:ident: $type:ty),*)),* $(,)?) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($argument: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument,)* &Sorted(value))
        }
    )*};
}

/// Methods that begin a compound value.
macro_rules! compounds {
    ($($parts:ident = $method:ident($($argument:ident: $type:ty),*)),* $(,)?) => {$(
        type $parts = Sorted<S::$parts>;

        fn $method(self, $($argument: $type),*) -> Result<Self::$parts, S::Error> {
            self.0.$method($($argument),*).map(Sorted)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Sorted<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    leaves! {
        serialize_bool(x: bool), serialize_char(x: char), serialize_f32(x: f32), serialize_f64(x: f64),
        serialize_i8(x: i8), serialize_i16(x: i16), serialize_i32(x: i32), serialize_i64(x: i64),
        serialize_u8(x: u8), serialize_u16(x: u16), serialize_u32(x: u32), serialize_u64(x: u64),
        serialize_i128(x: i128), serialize_u128(x: u128), serialize_str(x: &str), serialize_bytes(x: &[u8]),
        serialize_none(), serialize_unit(), serialize_unit_struct(name: Name),
        serialize_unit_variant(name: Name, index: u32, variant: Name),
    }

    wrappers! {
        serialize_some(), serialize_newtype_struct(name: Name),
        serialize_newtype_variant(name: Name, index: u32, variant: Name),
    }

    compounds! {
        SerializeSeq = serialize_seq(len: Option<usize>),
        SerializeTuple = serialize_tuple(len: usize),
        SerializeTupleStruct = serialize_tuple_struct(name: Name, len: usize),
        SerializeTupleVariant = serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize),
        SerializeMap = serialize_map(len: Option<usize>),
        SerializeStruct = serialize_struct(name: Name, len: usize),
        SerializeStructVariant = serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize),
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let mut items: Vec<_> = items.into_iter().map(Sorted).collect();
        if is_hashed::<I>() {
            items.sort_by_cached_key(|item| to_ron(item).ok());
        }
        self.0.collect_seq(items)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result<S::Ok, S::Error> {
        let mut entries: Vec<_> =
            entries.into_iter().map(|(k, v)| (Sorted(k), Sorted(v))).collect();
        if is_hashed::<I>() {
            entries.sort_by_cached_key(|(key, _)| to_ron(key).ok());
        }
        self.0.collect_map(entries)
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! parts {
    ($($parts:ident: $($method:ident($($key:ident)?)),*;)*) => {$(
        impl<S: ser::$parts> ser::$parts for Sorted<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Sorted(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(key);
    SerializeStructVariant: serialize_field(key);
}
