//! Recovering `rbp`, which `/proc` does not give, from the code that set up a frame.

use std::ops::RangeInclusive;

/// How far `rsp` is below `rbp` after `code`, which starts just after `mov rbp, rsp`. That is a
/// range if the function aligns its frame.
///
/// It follows the instructions that rustc, clang and gcc put in a prologue, up to the first other.
pub(super) fn frame_size(mut code: &[u8]) -> RangeInclusive<u64> {
    let immediate = |bytes: [u8; 4]| u64::from(u32::from_le_bytes(bytes));
    let (mut size, mut padding): (u64, u64) = (0, 0);
    loop {
        let (length, bytes): (usize, u64) = match *code {
            // push
            [0x50..=0x57, ..] => (1, 8),
            [0x41, 0x50..=0x57, ..] => (2, 8),
            // sub rsp, n; and add rsp, -128, which is shorter than its sub
            [0x48, 0x83, 0xec, n, ..] => (4, n.into()),
            [0x48, 0x81, 0xec, a, b, c, d, ..] => (7, immediate([a, b, c, d])),
            [0x48, 0x83, 0xc4, 0x80, ..] => (4, 128),
            // and rsp, -n
            [0x48, 0x83, 0xe4, mask, ..] => {
                padding = u64::from(!mask);
                (4, 0)
            }
            // A large frame touches each page: mov qword [rsp], 0; or qword [rsp], 0
            [0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0, ..] => (8, 0),
            [0x48, 0x83, 0x0c, 0x24, 0, ..] => (5, 0),
            // A larger one does so in a loop of 20 bytes, down to r11: sub r11, n
            [0x49, 0x81, 0xeb, a, b, c, d, ..] => (7 + 20, immediate([a, b, c, d])),
            // mov or xor between registers, and mov of a constant, which gcc mixes in
            [0x40..=0x4f, 0x89 | 0x31, 0xc0..=0xff, ..] => (3, 0),
            [0x89 | 0x31, 0xc0..=0xff, ..] => (2, 0),
            [0xb8..=0xbf, ..] => (5, 0),
            _ => return size..=size + padding,
        };
        size += bytes;
        code = code.get(length..).unwrap_or_default();
    }
}

/// Whether `code` ends with a call, as the code before a return address does.
pub(super) fn ends_with_call(code: &[u8]) -> bool {
    let starts = |length: usize| code.len().checked_sub(length).map(|at| &code[at..]);
    let is_indirect = |it: &[u8]| it[0] == 0xff && it[1] & 0x38 == 0x10;
    starts(5).is_some_and(|it| it[0] == 0xe8) || (2..=7).filter_map(starts).any(is_indirect)
}

/// Where the direct call that `code` ends with goes, if it returns to `return_to`.
pub(super) fn call_target(code: &[u8], return_to: u64) -> Option<u64> {
    let [.., 0xe8, a, b, c, d] = *code else {
        return None;
    };
    return_to.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_up_pushes_and_the_subtraction() {
        // push r15; mov r15, rdx; push rbx; sub rsp, 0x28; call
        let code = [
            0x41, 0x57, 0x49, 0x89, 0xd7, 0x53, 0x48, 0x83, 0xec, 0x28, 0xe8,
        ];
        assert_eq!(frame_size(&code), 0x38..=0x38);
        assert_eq!(frame_size(&code[..8]), 16..=16);
    }

    #[test]
    fn an_aligned_frame_has_a_range_of_sizes() {
        // push rbx; and rsp, -128; sub rsp, 0x100
        let code = [0x53, 0x48, 0x83, 0xe4, 0x80, 0x48, 0x81, 0xec, 0, 1, 0, 0];
        assert_eq!(frame_size(&code), 0x108..=0x187);
    }

    #[test]
    fn follows_the_probe_loop_of_a_large_frame() {
        let code = [
            &[0x49, 0x89, 0xe3, 0x49, 0x81, 0xeb, 0, 0, 1, 0][..], // r11 = rsp - 0x10000
            &[0x48, 0x81, 0xec, 0, 0x10, 0, 0],                    // sub rsp, 0x1000
            &[0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0],                 // mov qword [rsp], 0
            &[0x4c, 0x39, 0xdc, 0x75, 0xec],                       // until rsp == r11
            &[0x48, 0x83, 0xec, 0x10],                             // sub rsp, 0x10
        ];
        assert_eq!(frame_size(&code.concat()), 0x10010..=0x10010);
    }
}
