//! Finds the line of a refused setting, in any format, by failing when its key is read.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::value::setting::BadSetting;

impl BadSetting {
    /// This refusal as the error of the format that the [`Config`](crate::Config) came from,
    /// which gives the line. `None` if `document` does not hold the key.
    ///
    /// ```
    /// let text = "delay = '1min'\nmax_delay = '10s'";
    /// let bad = toml::from_str::<undaunted::Config>(text)?.build().unwrap_err();
    ///
    /// let error = bad.locate(toml::Deserializer::parse(text)?).unwrap().to_string();
    /// assert!(error.contains("line 2") && error.contains("`max_delay`"));
    /// # Ok::<_, toml::de::Error>(())
    /// ```
    pub fn locate<'de, D: Deserializer<'de>>(&self, document: D) -> Option<D::Error> {
        Search { path: self.name, bad: self }.deserialize(document).err()
    }
}

/// Reads a table in search of the dotted `path`.
#[derive(Clone, Copy)]
struct Search<'a> {
    path: &'a str,
    bad: &'a BadSetting,
}

/// Reads a key. Gives the rest of the path if the key is a table on it.
struct Key<'a>(Search<'a>);

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        while let Some(rest) = table.next_key_seed(Key(self))? {
            match rest {
                Some(path) => table.next_value_seed(Search { path, ..self })?,
                None => _ = table.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'de, 'a> DeserializeSeed<'de> for Key<'a> {
    type Value = Option<&'a str>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        let Search { path, bad } = self.0;
        if key == path {
            return Err(E::custom(bad));
        }
        Ok(path.split_once('.').filter(|(table, _)| *table == key).map(|(_, rest)| rest))
    }
}
