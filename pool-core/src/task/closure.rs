//! A type-erased `FnOnce` that needs no allocation when it is small.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

/// Room for 24 bytes of captures on every platform.
pub(super) type Storage = [Word; 3];
pub(super) type Word = MaybeUninit<u64>;

/// Owns one closure, which may borrow for `'a`.
///
/// Invariant: `storage` holds an initialised value of the type that `vtable` was made for.
#[repr(C)]
pub(crate) struct Closure<'a> {
    storage: Storage,
    vtable: &'static VTable,
    _captures: PhantomData<Box<dyn FnOnce() + Send + 'a>>,
}

pub(super) struct VTable {
    /// Takes the storage word by word, so that it travels in registers.
    call: unsafe fn(Word, Word, Word),
    drop: unsafe fn(*mut Storage),
    is_carrier: bool,
    words: u16,
    /// Present if the storage only points to the captures, which then take `words`: boxes them.
    rebox: Option<unsafe fn(*const Word) -> Closure<'static>>,
}

/// The most words of captures that a queue stores without a box.
pub(super) const WIDE: usize = 32;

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

// SAFETY: through a shared reference the captures can only be copied as untyped words, never used.
unsafe impl Sync for Closure<'_> {}

impl<'a> Closure<'a> {
    /// `CARRIER` marks the pool's own plumbing: see [`crate::ext::carrier`].
    #[inline(always)]
    pub(crate) fn new<const CARRIER: bool, F: FnOnce() + Send + 'a>(code: F) -> Self {
        if fits::<F>() {
            Self::inline::<CARRIER, F>(code)
        } else {
            Self::inline::<CARRIER, Box<F>>(Box::new(code))
        }
    }

    #[inline]
    pub(crate) fn call(self) {
        let this: ManuallyDrop<Self> = ManuallyDrop::new(self);
        let [first, second, third]: Storage = this.storage;
        // SAFETY: by the invariant the types match, and `this` is not dropped or used again.
        unsafe { (this.vtable.call)(first, second, third) }
    }

    #[inline]
    pub(crate) fn is_carrier(&self) -> bool {
        self.vtable.is_carrier()
    }

    #[inline(always)]
    fn inline<const CARRIER: bool, F: FnOnce() + Send + 'a>(code: F) -> Self {
        assert!(fits::<F>());
        let mut storage: Storage = [MaybeUninit::uninit(); 3];
        // SAFETY: the size and the alignment were just checked.
        unsafe { storage.as_mut_ptr().cast::<F>().write(code) };
        // This has the compiler put narrow captures together in registers and store whole words.
        // A queue's load of a word that was stored in pieces would stall the processor.
        let [first, second, third]: Storage = storage;
        let storage: Storage = [first, second, third];
        let vtable: &'static VTable = &const {
            VTable {
                // SAFETY: the caller passes storage that holds an `F`, and gives it up.
                call: |first, second, third| unsafe {
                    [first, second, third].as_ptr().cast::<F>().read()()
                },
                // SAFETY: as for `call`.
                drop: |storage| unsafe { storage.cast::<F>().drop_in_place() },
                is_carrier: CARRIER,
                words: match size_of::<F>() {
                    ..=8 => 1,
                    9..=16 => 2,
                    _ => 3,
                },
                rebox: None,
            }
        };
        Self {
            vtable,
            storage,
            _captures: PhantomData,
        }
    }
}

impl Closure<'static> {
    /// Calls `callee` out of line, with this closure in registers and not on the stack.
    #[inline(always)]
    pub(crate) fn pass<A, B, R>(self, a: A, b: B, callee: impl FnOnce(A, Self, B) -> R) -> R {
        #[inline(never)]
        unsafe fn receive<A, B, R>(
            a: A,
            (first, second): (Word, Word),
            (third, vtable): (Word, &'static VTable),
            b: B,
            callee: impl FnOnce(A, Closure<'static>, B) -> R,
        ) -> R {
            // SAFETY: the caller passes the parts of a closure that it has forgotten.
            callee(
                a,
                unsafe { Closure::from_parts([first, second, third], vtable) },
                b,
            )
        }

        let this: ManuallyDrop<Self> = ManuallyDrop::new(self);
        let [first, second, third]: Storage = this.storage;
        // SAFETY: these are the parts of `this`, which is not dropped or used again.
        unsafe { receive(a, (first, second), (third, this.vtable), b, callee) }
    }

    #[inline]
    pub(super) fn parts(&self) -> (&Storage, &'static VTable) {
        (&self.storage, self.vtable)
    }

    /// # Safety
    ///
    /// `vtable` and the first [`VTable::words`] of `storage` must be the [`parts`](Self::parts) of
    /// a closure that was forgotten, and be used only this once.
    #[inline]
    pub(super) unsafe fn from_parts(storage: Storage, vtable: &'static VTable) -> Self {
        Self {
            storage,
            vtable,
            _captures: PhantomData,
        }
    }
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
    pub(super) unsafe fn fill(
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
        (!is_moved).then(|| ManuallyDrop::into_inner(code))
    }

    #[inline]
    pub(super) fn vtable(&self) -> &'static VTable {
        self.vtable
    }

    /// # Safety
    ///
    /// `place` must have room for [`VTable::words`], and owns the captures from here on.
    #[inline]
    pub(super) unsafe fn move_to(self, place: *mut Word) {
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
    pub(super) fn is_wide(&self) -> bool {
        self.rebox.is_some()
    }

    /// Boxes the captures at `place` if they are wide.
    ///
    /// # Safety
    ///
    /// If they are, as for [`Buffer::fill`].
    #[inline]
    pub(super) unsafe fn rebox(&self, place: *const Word) -> Option<Closure<'static>> {
        // SAFETY: by the caller's promise.
        self.rebox.map(|rebox| unsafe { rebox(place) })
    }

    #[inline]
    pub(super) fn is_carrier(&self) -> bool {
        self.is_carrier
    }

    /// How much of the storage the captures need. It is at least 1.
    #[inline]
    pub(super) fn words(&self) -> u16 {
        self.words
    }
}

impl Drop for Closure<'_> {
    fn drop(&mut self) {
        // SAFETY: by the invariant the types match, and `call` never lets this run.
        unsafe { (self.vtable.drop)(&raw mut self.storage) }
    }
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}
