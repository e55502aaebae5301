//! Values, lists and maps as a policy writes them in YAML.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;
use std::str::FromStr;

use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::{Deserialize, Deserializer, de};

/// Reads each type from a YAML scalar through its `FromStr`, so that an error carries the value's line.
macro_rules! read_from_text {
    ($($type:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::yaml::FromText(std::marker::PhantomData))
            }
        }
    )*};
}
pub(crate) use read_from_text;

pub(crate) struct FromText<T>(pub PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(E::custom)
    }
}

/// A list, which may be written as its one value.
#[derive(Clone, Debug, serde::Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value or a list of values")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        T::deserialize(StrDeserializer::new(text)).map(|value| Self(vec![value]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, values: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(values)).map(Self)
    }
}

/// A map in its written order, in which a repeated key is an error.
pub struct Entries<K, V>(pub Vec<(K, V)>);

impl<K, V> Default for Entries<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, K: Deserialize<'de> + Clone + Display + Eq + Hash, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de, K: Deserialize<'de> + Clone + Display + Eq + Hash, V: Deserialize<'de>> de::Visitor<'de> for Entries<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key_seed(NewKey(&mut seen))? {
            self.0.push((key, map.next_value()?));
        }
        Ok(self)
    }
}

/// Fails while the key is being read, so that the error points at the key and not at its map.
struct NewKey<'a, K>(&'a mut HashSet<K>);

impl<'de, K: Deserialize<'de> + Clone + Display + Eq + Hash> de::DeserializeSeed<'de> for NewKey<'_, K> {
    type Value = K;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<K, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de, K: Deserialize<'de> + Clone + Display + Eq + Hash> de::Visitor<'de> for NewKey<'_, K> {
    type Value = K;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<K, E> {
        let key = K::deserialize(StrDeserializer::new(text))?;
        if self.0.insert(key.clone()) { Ok(key) } else { Err(E::custom(format!("duplicate key `{key}`"))) }
    }
}

/// Any YAML in which no map has a key twice.
pub(crate) struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept_scalars {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> de::Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    accept_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: de::SeqAccess<'de>>(self, values: A) -> Result<Self, A::Error> {
        Vec::<Self>::deserialize(SeqAccessDeserializer::new(values)).map(|_| self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Entries::<String, Self>::default().visit_map(map).map(|_| self)
    }
}
