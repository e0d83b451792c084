//! Captures that are too large to be inline, on their way into a queue's segment and out of it.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use super::{Closure, Storage, VTable, Word, fits};

/// The most words of captures that a queue stores without a box.
const WIDE: usize = 32;

/// Room for the captures of a wide closure.
pub(crate) struct Buffer([Word; WIDE]);

/// Captures that are too large to be inline, still on their submitter's stack. If they are not
/// [moved](Self::move_to) they stay there.
///
/// Invariant: `captures` points to a value of the type that `vtable` was made for.
pub(crate) struct Wide<'a> {
    captures: *const u8,
    size: usize,
    vtable: &'static VTable,
    is_moved: &'a mut bool,
}

impl Buffer {
    #[inline]
    pub(crate) fn new() -> Self {
        Self([Word::uninit(); WIDE])
    }

    /// Moves wide captures here.
    ///
    /// # Safety
    ///
    /// `captures` must hold what [`Wide::move_to`] wrote for `vtable`, and the caller gives it up.
    #[inline]
    pub(in crate::task) unsafe fn fill(
        &mut self,
        captures: *const Word,
        vtable: &'static VTable,
    ) -> Closure<'_> {
        let mut storage: Storage = [Word::uninit(); 3];
        let here: *mut Word = self.0.as_mut_ptr();
        // SAFETY: by the caller's promise they are at most `WIDE` words. A pointer fits in a word.
        unsafe {
            here.copy_from_nonoverlapping(captures, vtable.words.into());
            storage.as_mut_ptr().cast::<*mut Word>().write(here);
        }
        Closure {
            storage,
            vtable,
            _captures: PhantomData,
        }
    }
}

impl Wide<'_> {
    /// Offers the captures of `code` to `take`, if they are wide. Gives it back unless they moved.
    #[inline(always)]
    pub(crate) fn offer<F: FnOnce() + Send + 'static>(
        code: F,
        take: impl FnOnce(Wide<'_>),
    ) -> Option<F> {
        if fits::<F>()
            || size_of::<F>() > size_of::<Buffer>()
            || align_of::<F>() > align_of::<Word>()
        {
            return Some(code);
        }
        let vtable: &'static VTable = &const {
            VTable {
                // SAFETY: the caller passes storage that points to an `F`, and gives that up.
                call: |first, _, _| unsafe { first.as_ptr().cast::<*mut F>().read().read()() },
                // SAFETY: as for `call`.
                drop: |storage| unsafe { storage.cast::<*mut F>().read().drop_in_place() },
                is_carrier: false,
                words: size_of::<F>().div_ceil(size_of::<Word>()) as u16,
                // SAFETY: the caller passes an `F`, and gives it up.
                rebox: Some(|at| Closure::new::<false, F>(unsafe { at.cast::<F>().read() })),
            }
        };
        // If `take` unwinds they are leaked, since they may have moved.
        let (code, mut is_moved): (ManuallyDrop<F>, bool) = (ManuallyDrop::new(code), false);
        take(Wide {
            captures: (&raw const code).cast(),
            size: size_of::<F>(),
            vtable,
            is_moved: &mut is_moved,
        });
        // Not `then`, which would move `code` again although a worker may have freed what it owns.
        match is_moved {
            true => None,
            false => Some(ManuallyDrop::into_inner(code)),
        }
    }

    #[inline]
    pub(in crate::task) fn vtable(&self) -> &'static VTable {
        self.vtable
    }

    /// # Safety
    ///
    /// `place` must have room for [`VTable::words`], and owns the captures from here on.
    #[inline]
    pub(in crate::task) unsafe fn move_to(self, place: *mut Word) {
        *self.is_moved = true;
        // SAFETY: by the invariant and the caller's promise.
        unsafe {
            place
                .cast::<u8>()
                .copy_from_nonoverlapping(self.captures, self.size)
        };
    }
}

impl VTable {
    #[inline]
    pub(in crate::task) fn is_wide(&self) -> bool {
        self.rebox.is_some()
    }

    /// Boxes the captures at `place` if they are wide.
    ///
    /// # Safety
    ///
    /// If they are, as for [`Buffer::fill`].
    #[inline]
    pub(in crate::task) unsafe fn rebox(&self, place: *const Word) -> Option<Closure<'static>> {
        // SAFETY: by the caller's promise.
        self.rebox.map(|rebox| unsafe { rebox(place) })
    }
}
