//! Payloads and outputs as JSON, refused at once if they could not be read back.

mod lossless;

use std::{fmt, io};

use serde::Serialize;

use crate::{Error, MAX_PAYLOAD_BYTES, error::Result, task::too_large};

/// serde_json reads no deeper than this.
const MAX_DEPTH: usize = 127;

/// Encodes `value`, and gives up as soon as it passes the size limit.
pub(crate) fn encode(what: &str, value: &impl Serialize) -> Result<String> {
    let unencodable =
        |cause: &dyn fmt::Display| Error::invalid(format!("the {what} cannot be encoded: {cause}"));
    let mut json: Capped = Capped(Vec::with_capacity(32));
    let json: String = match serde_json::to_writer(&mut json, value) {
        Ok(()) => String::from_utf8(json.0).map_err(|cause| unencodable(&cause))?,
        Err(cause) if cause.is_io() => return Err(too_large(what, MAX_PAYLOAD_BYTES)),
        Err(cause) => return Err(unencodable(&cause)),
    };
    if json.contains("null") {
        lossless::check(value).map_err(|cause| unencodable(&cause))?;
    }
    if json.len() > 2 * MAX_DEPTH && is_too_deep(&json) {
        return Err(unencodable(&format_args!(
            "it is nested over {MAX_DEPTH} deep"
        )));
    }
    Ok(json)
}

fn is_too_deep(json: &str) -> bool {
    let (mut depth, mut in_string): (usize, bool) = (0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) if depth == MAX_DEPTH => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_PAYLOAD_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
