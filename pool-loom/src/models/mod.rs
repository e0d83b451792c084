//! The models, one file to a protocol.
//!
//! Each sets a scene, races two or three calls, and checks what must hold however they fall. A lost
//! wake-up needs no check: it leaves every thread waiting, or work undone once all have settled.

/// Lists a file's models, each with the preemptions that the short run gives it.
macro_rules! models {
    ($($run:ident: $preemptions:literal,)+) => {
        pub(super) fn all() -> Vec<crate::runner::Model> {
            vec![$(crate::runner::Model {
                name: concat!(module_path!(), "::", stringify!($run))
                    .trim_start_matches("pool_loom::models::"),
                run: $run,
                preemptions: $preemptions,
            }),+]
        }
    };
}

mod deadlock;
mod group;
mod hand_off;
mod handle;
mod idle;
mod lanes;
mod linked_queue;
mod loose_queue;
mod resize;
mod retire;
mod room;
mod scheduler;
mod scope;
mod shutdown;
mod termination;
mod wake;
mod windows;

use crate::runner::Model;

pub(crate) fn all() -> Vec<Model> {
    let files: Vec<Vec<Model>> = vec![
        wake::all(),
        windows::all(),
        shutdown::all(),
        retire::all(),
        resize::all(),
        room::all(),
        hand_off::all(),
        handle::all(),
        deadlock::all(),
        idle::all(),
        termination::all(),
        linked_queue::all(),
        loose_queue::all(),
        scope::all(),
        group::all(),
        lanes::all(),
        scheduler::all(),
    ];
    files.into_iter().flatten().collect()
}
