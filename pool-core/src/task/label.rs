//! Details that never change from one task to the next, kept once for the whole process.
//!
//! A name that is a literal, and a small priority, belong to a line of code rather than to a task.
//! Sharing them makes such a task as cheap as one with no options. The table is small and never
//! shrinks, and what finds no place in it is allocated for each task instead.

use std::borrow::Cow;
use std::ptr;
use std::sync::OnceLock;

use super::info::{Details, Site};

const PLACES: usize = 512;
/// The places that a label may be in.
const PROBES: usize = 4;
/// A priority beyond this is probably computed, and would fill the table.
const MAX_PRIORITY: u32 = 100;

static LABELS: [OnceLock<Box<Details>>; PLACES] = [const { OnceLock::new() }; PLACES];

#[inline]
pub(super) fn find(
    site: Site,
    name: Option<&'static str>,
    priority: i32,
) -> Option<&'static Details> {
    if priority.unsigned_abs() > MAX_PRIORITY {
        return None;
    }
    let address = |name: Option<&str>| name.map_or((0, 0), |it| (it.as_ptr().addr(), it.len()));
    let sum: u32 = (ptr::from_ref(site).addr() ^ address(name).0.rotate_left(7)) as u32;
    let hash: u32 = (sum ^ (priority as u32) << 22).wrapping_mul(0x9e37_79b9);
    let first: usize = (hash >> (u32::BITS - PLACES.ilog2())) as usize;
    let make = || {
        Box::new(Details {
            site,
            name: name.map(Cow::Borrowed),
            priority,
            deadline: None,
            submitted: None,
            is_passed_over: true,
            is_detached: false.into(),
            attachments: OnceLock::new(),
        })
    };
    (first..first + PROBES)
        .map(|place| &**LABELS[place % PLACES].get_or_init(make))
        .find(|it| {
            ptr::eq(it.site, site)
                && it.priority == priority
                && address(it.name.as_deref()) == address(name)
        })
}
