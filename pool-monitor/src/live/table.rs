//! Taking typed values out of a TOML table, with errors that know their place.

use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::Fault;

/// A table whose keys are taken out one by one.
pub(super) struct Table<'a> {
    entries: DeTable<'a>,
    pub(super) place: Place,
    /// The keys that were asked for, and where those that are present are.
    asked: Vec<(&'static str, Option<Place>)>,
}

/// A dotted key, and where it starts.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    pub(super) key: String,
    pub(super) offset: usize,
}

/// Converts a value, or says what it should have been.
pub(super) type Parsed<T> = Result<T, String>;

impl<'a> Table<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Fault> {
        match DeTable::parse(text) {
            Ok(root) => Ok(Self::new(root.into_inner(), Place::default())),
            Err(error) => {
                let offset: usize = error.span().map_or(0, |span| span.start);
                let start: usize =
                    (text.get(..offset).and_then(|it| it.rfind('\n'))).map_or(0, |at| at + 1);
                let line: &str = text[start..]
                    .split(['\n', '\r', '#'])
                    .next()
                    .unwrap_or_default();
                let key: &str = line.split('=').next().unwrap_or_default().trim();
                Err(Fault {
                    offset,
                    key: (!key.is_empty()).then(|| key.escape_debug().take(80).collect()),
                    problem: format!("not valid TOML: {}", error.message()),
                })
            }
        }
    }

    pub(super) fn take<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&DeValue<'a>) -> Parsed<T>,
    ) -> Result<Option<T>, Fault> {
        let Some((place, value)) = self.remove(key) else {
            return Ok(None);
        };
        let fault = |expected: String| {
            place.fault(format!("expected {expected}, found {}", describe(&value)))
        };
        parse(&value).map(Some).map_err(fault)
    }

    /// The table under `key`, which is empty if it is absent.
    pub(super) fn table(&mut self, key: &'static str) -> Result<Self, Fault> {
        match self.remove(key) {
            Some((place, value)) => Self::of(value, place),
            None => Ok(Self::new(
                DeTable::new(),
                self.place.child(key, self.place.offset),
            )),
        }
    }

    /// Every entry, as a table with its name.
    pub(super) fn tables(self) -> impl Iterator<Item = Result<(String, Self), Fault>> {
        self.entries.into_iter().map(move |(key, value)| {
            let place: Place = self.place.child(key.get_ref(), key.span().start);
            Ok((
                key.into_inner().into_owned(),
                Self::of(value.into_inner(), place)?,
            ))
        })
    }

    /// Refuses keys that nobody asked for, and returns the places of the others.
    pub(super) fn finish(self) -> Result<Vec<(&'static str, Place)>, Fault> {
        if let Some(key) = self.entries.keys().min_by_key(|key| key.span().start) {
            let known: Vec<&str> = self.asked.iter().map(|(key, _)| *key).collect();
            let place: Place = self.place.child(key.get_ref(), key.span().start);
            return Err(place.fault(format!("unknown key; expected {}", known.join(", "))));
        }
        Ok((self
            .asked
            .into_iter()
            .filter_map(|(key, place)| Some((key, place?))))
        .collect())
    }

    fn new(entries: DeTable<'a>, place: Place) -> Self {
        Self {
            entries,
            place,
            asked: Vec::new(),
        }
    }

    fn of(value: DeValue<'a>, place: Place) -> Result<Self, Fault> {
        match value {
            DeValue::Table(entries) => Ok(Self::new(entries, place)),
            other => Err(place.fault(format!("expected a table, found {}", describe(&other)))),
        }
    }

    fn remove(&mut self, key: &'static str) -> Option<(Place, DeValue<'a>)> {
        let entry: Option<(Spanned<_>, Spanned<DeValue<'a>>)> = self.entries.remove_entry(key);
        let entry = entry.map(|(at, it)| (self.place.child(key, at.span().start), it.into_inner()));
        self.asked
            .push((key, entry.as_ref().map(|(place, _)| place.clone())));
        entry
    }
}

impl Place {
    pub(super) fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault::new(self.offset, &self.key, problem)
    }

    pub(super) fn child(&self, name: &str, offset: usize) -> Self {
        let is_bare = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '_');
        let dot: &str = if self.key.is_empty() { "" } else { "." };
        let key: String = match !name.is_empty() && name.chars().all(is_bare) {
            true => format!("{}{dot}{name}", self.key),
            false => format!("{}{dot}{name:?}", self.key),
        };
        Self { key, offset }
    }
}

pub(super) fn number<T: TryFrom<u64>>(value: &DeValue<'_>) -> Parsed<T> {
    (value.as_integer())
        .and_then(|it| u64::from_str_radix(it.as_str(), it.radix()).ok())
        .and_then(|it| it.try_into().ok())
        .ok_or_else(|| "a whole number from 0 up".into())
}

pub(super) fn flag(value: &DeValue<'_>) -> Parsed<bool> {
    value.as_bool().ok_or_else(|| "true or false".into())
}

pub(super) fn duration(value: &DeValue<'_>) -> Parsed<Duration> {
    // humantime reads "5M" as five months, which nobody means here.
    (value.as_str().filter(|text| !text.contains('M')))
        .and_then(|text| humantime::parse_duration(text).ok())
        .ok_or_else(|| r#"a duration such as "500ms", "30s" or "5m""#.into())
}

/// One of `names`.
pub(super) fn choice<'n>(
    value: &DeValue<'_>,
    names: impl Iterator<Item = &'n str> + Clone,
) -> Parsed<&'n str> {
    (names.clone().find(|name| value.as_str() == Some(name)))
        .ok_or_else(|| format!("one of {:?}", names.collect::<Vec<&str>>()))
}

/// As `parse`, or `None` for the string `word`.
pub(super) fn or_word<T>(
    word: &'static str,
    parse: fn(&DeValue<'_>) -> Parsed<T>,
) -> impl Fn(&DeValue<'_>) -> Parsed<Option<T>> {
    move |value| match value.as_str() == Some(word) {
        true => Ok(None),
        false => (parse(value).map(Some)).map_err(|expected| format!("{expected}, or {word:?}")),
    }
}

fn describe(value: &DeValue<'_>) -> String {
    match value {
        DeValue::String(text) => format!("the string {text:?}"),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        other => format!("a TOML {}", other.type_str()),
    }
}
