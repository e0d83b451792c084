//! Naming the frames of a trace.

use std::collections::HashMap;
use std::path::Path;

use super::unwind::Trace;
use crate::dump::{Frame, Stack};

/// The names found so far. Workers mostly share their frames.
#[derive(Default)]
pub(super) struct Names(HashMap<u64, Vec<Frame>>);

impl Names {
    pub(super) fn stack(&mut self, trace: &Trace) -> Stack {
        let mut frames: Vec<Frame> = Vec::new();
        for &address in &trace.addresses {
            let calls = self.0.entry(address);
            frames.extend_from_slice(calls.or_insert_with(|| resolve(address as usize)));
        }
        if trace.is_complete
            && let Some(outermost) = frames.iter().rposition(|frame| !is_plumbing(frame))
            // A task that was inlined into the pool has no frame of its own to stop at.
            && is_rust(&frames[outermost])
        {
            frames.truncate(outermost + 1);
        }
        Stack::Blocked {
            frames,
            is_complete: trace.is_complete,
        }
    }
}

/// The calls that are in progress at `address`, the inlined ones first.
fn resolve(address: usize) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        frames.push(Frame {
            address,
            function: symbol
                .name()
                .map(|name| without_type_arguments(format!("{name:#}"))),
            source: symbol.filename().map(Path::to_owned).zip(symbol.lineno()),
        });
    });
    if frames.is_empty() {
        frames.push(Frame {
            address,
            function: None,
            source: None,
        });
    }
    frames
}

/// An inlined call's name can list its type arguments for a thousand characters.
fn without_type_arguments(mut name: String) -> String {
    if let Some(at @ 1..) = name.find('<').filter(|_| name.ends_with('>')) {
        name.truncate(name[..at].trim_end_matches(':').len());
    }
    name
}

fn is_rust(frame: &Frame) -> bool {
    (frame.function.as_ref()).is_some_and(|function| function.contains("::"))
        || (frame.source.as_ref()).is_some_and(|(file, _)| file.extension() == Some("rs".as_ref()))
}

/// Whether `frame` may be part of how the pool calls a task.
fn is_plumbing(frame: &Frame) -> bool {
    // Line tables alone give functions no module path, but then there is a file.
    if let Some((file, _)) = &frame.source {
        let file = file.to_string_lossy();
        return file.starts_with("/rustc/") || file.contains("pool-core");
    }
    frame.function.as_deref().is_some_and(|function| {
        let prefixes: [&str; 5] = ["pool_core::", "core::", "std::", "alloc::", "__rust_try"];
        (prefixes.iter()).any(|prefix| function.trim_start_matches('<').starts_with(prefix))
    })
}
