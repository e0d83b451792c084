//! Where the program and its shared libraries are loaded.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// The addresses of one loaded object. Nothing here points into it, so it may be unloaded.
pub(super) struct Module {
    pub(super) segments: Vec<Range<u64>>,
    pub(super) eh_frame_hdr: Option<Range<u64>>,
}

pub(super) fn loaded() -> Vec<Module> {
    let mut modules: Vec<Module> = Vec::new();
    // SAFETY: `add` takes its last argument for this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
    modules
}

unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, modules: *mut c_void) -> c_int {
    // SAFETY: the loader's record is valid during the call, and `loaded` lent the vector to it.
    let (info, modules) = unsafe { (&*info, &mut *modules.cast::<Vec<Module>>()) };
    if info.dlpi_phdr.is_null() {
        return 0;
    }
    // SAFETY: the record points to `dlpi_phnum` program headers, valid during the call.
    let headers: &[libc::Elf64_Phdr] =
        unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let of_type = |kind: u32| {
        (headers.iter().filter(move |header| header.p_type == kind)).map(|header| {
            let start: u64 = info.dlpi_addr.wrapping_add(header.p_vaddr);
            start..start.wrapping_add(header.p_memsz)
        })
    };
    modules.push(Module {
        segments: of_type(libc::PT_LOAD).collect(),
        eh_frame_hdr: of_type(libc::PT_GNU_EH_FRAME).next(),
    });
    0
}
