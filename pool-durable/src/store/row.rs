//! Parameters and results, in the few types that the schema uses.

use std::vec;

use crate::{Error, ErrorKind, error::Result};

/// A bound parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Int(i64),
    Text(Option<&'a str>),
    /// A list, to be read with `{each}`.
    Texts(&'a [&'a str]),
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<i64> for Param<'_> {
    fn from(int: i64) -> Self {
        Self::Int(int)
    }
}

#[derive(Debug)]
pub(crate) enum Value {
    Null,
    Int(i64),
    Text(String),
}

/// A result row, read from left to right.
#[derive(Debug)]
pub(crate) struct Row(vec::IntoIter<Value>);

impl Row {
    pub(crate) fn int<T: TryFrom<i64>>(&mut self) -> Result<T> {
        match self.0.next() {
            Some(Value::Int(int)) => T::try_from(int).map_err(|_| unexpected("a number")),
            _ => Err(unexpected("a number")),
        }
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        self.optional_text()?.ok_or_else(|| unexpected("text"))
    }

    pub(crate) fn optional_text(&mut self) -> Result<Option<String>> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(Some(text)),
            Some(Value::Null) => Ok(None),
            _ => Err(unexpected("text")),
        }
    }
}

impl FromIterator<Value> for Row {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Self(Vec::from_iter(values).into_iter())
    }
}

fn unexpected(wanted: &str) -> Error {
    let message: String = format!("a column that should hold {wanted} holds something unusable");
    Error::new(ErrorKind::Corrupt, message)
}
