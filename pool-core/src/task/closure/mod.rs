//! A type-erased `FnOnce` that needs no allocation when it is small.

mod wide;

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

pub(crate) use wide::{Buffer, Wide};

/// Room for 24 bytes of captures on every platform.
pub(super) type Storage = [Word; 3];
pub(super) type Word = MaybeUninit<u64>;

/// Owns one closure, which may borrow for `'a`.
///
/// Invariant: `storage` holds an initialised value of the type that `vtable` was made for. If that
/// is wide, it points to one in a [`Buffer`] instead, and the closure must never become a `Task`.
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

impl VTable {
    #[inline]
    pub(super) fn is_carrier(&self) -> bool {
        self.is_carrier
    }

    /// The words that the captures take: from 1 to 3, or more if they are wide.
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
