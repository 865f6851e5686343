//! Free lists of blocks that start on cache lines.
//!
//! A small block goes back to the thread that took it, whichever thread frees it, because that
//! thread's cache still holds it. Large blocks are shared by all threads.

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ptr::NonNull;

pub(crate) const CACHE_LINE: usize = 64;

/// Blocks of the two kinds never mix, so numbers are never read from an object's padding.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    /// Every byte is initialised, but not to any particular value.
    Numbers,
    Objects,
}

/// A size of block, and its contents.
#[derive(Clone, Copy)]
struct Class {
    lines: usize,
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    index: usize,
}

impl Class {
    /// Sizes keep three significant bits, which wastes at most a quarter and makes few classes.
    #[inline(always)]
    fn of(bytes: usize, contents: Contents) -> Self {
        let last_line = bytes.saturating_sub(1) / CACHE_LINE;
        let shift = (last_line | 4).ilog2() as usize - 2;
        let steps = last_line >> shift;
        Self { lines: (steps + 1) << shift, index: 2 * (4 * shift + steps) + contents as usize }
    }

    fn layout(self) -> Option<Layout> {
        Layout::from_size_align(self.lines.checked_mul(CACHE_LINE)?, CACHE_LINE).ok()
    }
}

/// Memory that nothing points into.
struct Block {
    start: NonNull<u8>,
    class: Class,
}

// SAFETY: a block is the only way to its memory.
unsafe impl Send for Block {}

impl Block {
    #[cfg(feature = "std")]
    #[inline(always)]
    fn leak(self) -> NonNull<u8> {
        core::mem::ManuallyDrop::new(self).start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(layout) = self.class.layout() {
            // SAFETY: `allocate` gave it for this layout.
            unsafe { dealloc(self.start.as_ptr(), layout) };
        }
    }
}

fn allocate(class: Class) -> Option<NonNull<u8>> {
    // SAFETY: the layout has at least one line.
    NonNull::new(unsafe { alloc_zeroed(class.layout()?) })
}

/// The thread that a block goes back to.
#[derive(Clone, Copy)]
pub(crate) struct Owner(#[cfg(feature = "std")] &'static lists::Inbox);

impl Owner {
    #[inline(always)]
    pub fn current() -> Self {
        Self(
            #[cfg(feature = "std")]
            lists::own_inbox(),
        )
    }
}

/// A block of at least `bytes`.
#[inline(always)]
pub(crate) fn take(bytes: usize, contents: Contents) -> Option<NonNull<u8>> {
    #[cfg(feature = "std")]
    return lists::take(Class::of(bytes, contents));
    #[cfg(not(feature = "std"))]
    allocate(Class::of(bytes, contents))
}

/// # Safety
///
/// `start` must be from [`take`] with these arguments, and must not be used again.
#[inline(always)]
pub(crate) unsafe fn give(start: NonNull<u8>, bytes: usize, contents: Contents, owner: Owner) {
    let block = Block { start, class: Class::of(bytes, contents) };
    #[cfg(feature = "std")]
    lists::give(block, owner.0);
    #[cfg(not(feature = "std"))]
    drop((block, owner));
}

#[cfg(feature = "std")]
mod lists {
    use core::cell::Cell;
    use core::ptr::NonNull;
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use super::{Block, CACHE_LINE, Class, Contents, allocate};

    /// Those of up to 512 KiB.
    const LOCAL_CLASSES: usize = 96;
    /// What a thread keeps of one class: 2 MiB.
    const MOST_LOCAL_LINES: usize = 1 << 15;
    const MOST_IN_AN_INBOX: usize = 256;
    /// 256 MiB.
    const MOST_SHARED_LINES: usize = 1 << 22;

    /// The free blocks of one class. Each begins with a pointer to the next.
    struct Stack {
        top: Cell<Option<NonNull<u8>>>,
        lines: Cell<usize>,
    }

    impl Stack {
        #[inline(always)]
        fn pop(&self, class: Class) -> Option<NonNull<u8>> {
            let start = self.top.get()?;
            // SAFETY: `push` wrote this pointer, and nothing has used the block since.
            self.top.set(unsafe { start.cast().read() });
            self.lines.set(self.lines.get() - class.lines);
            Some(start)
        }

        #[inline(always)]
        fn push(&self, block: Block) {
            self.lines.set(self.lines.get() + block.class.lines);
            let start = block.leak();
            // SAFETY: a block is at least a line, is aligned, and is not in use.
            unsafe { start.cast().write(self.top.replace(Some(start))) };
        }
    }

    /// A thread's blocks that other threads have freed.
    #[repr(align(128))]
    pub struct Inbox(Mutex<Vec<Block>>);

    /// It has no destructor, which would cost a check at each use. [`Exit`] empties it instead.
    struct Local {
        /// `None` until the thread first needs it, and once it is exiting.
        inbox: Cell<Option<&'static Inbox>>,
        stacks: [Stack; LOCAL_CLASSES],
    }

    struct Exit;

    struct Store {
        by_class: Vec<Vec<Block>>,
        lines: usize,
        /// Those of threads that have ended. Blocks may still name them, so they are used again.
        unused_inboxes: Vec<&'static Inbox>,
    }

    thread_local! {
        static LOCAL: Local = const {
            let stacks = [const { Stack { top: Cell::new(None), lines: Cell::new(0) } }; _];
            Local { inbox: Cell::new(None), stacks }
        };
        static EXIT: Exit = const { Exit };
    }

    impl Drop for Exit {
        fn drop(&mut self) {
            let Some(inbox) = LOCAL.with(|local| local.inbox.take()) else { return };
            locked(&inbox.0).clear();
            store().unused_inboxes.push(inbox);
            for contents in [Contents::Numbers, Contents::Objects] {
                let next = |class: &Class| Some(Class::of(class.lines * CACHE_LINE + 1, contents));
                let classes = core::iter::successors(Some(Class::of(1, contents)), next);
                for class in classes.take_while(|class| class.index < LOCAL_CLASSES) {
                    while let Some(start) = pop(class) {
                        drop(Block { start, class });
                    }
                }
            }
        }
    }

    fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn store() -> MutexGuard<'static, Store> {
        static STORE: Mutex<Store> =
            Mutex::new(Store { by_class: Vec::new(), lines: 0, unused_inboxes: Vec::new() });
        locked(&STORE)
    }

    #[inline(always)]
    pub fn own_inbox() -> &'static Inbox {
        LOCAL.with(|local| local.inbox.get()).unwrap_or_else(open_inbox)
    }

    #[cold]
    fn open_inbox() -> &'static Inbox {
        /// It has no room, so what is sent to it is shared.
        static OF_EXITING_THREADS: Inbox = Inbox(Mutex::new(Vec::new()));
        if EXIT.try_with(|_| ()).is_err() {
            return &OF_EXITING_THREADS;
        }
        let new = || &*Box::leak(Box::new(Inbox(Mutex::new(Vec::with_capacity(MOST_IN_AN_INBOX)))));
        let inbox = store().unused_inboxes.pop().unwrap_or_else(new);
        LOCAL.with(|local| local.inbox.set(Some(inbox)));
        inbox
    }

    #[inline(always)]
    fn pop(class: Class) -> Option<NonNull<u8>> {
        LOCAL.with(|local| local.stacks.get(class.index)?.pop(class))
    }

    #[inline(always)]
    pub fn take(class: Class) -> Option<NonNull<u8>> {
        pop(class).or_else(|| take_elsewhere(class))
    }

    #[cold]
    fn take_elsewhere(class: Class) -> Option<NonNull<u8>> {
        if let Some(inbox) = LOCAL.with(|local| local.inbox.get()) {
            locked(&inbox.0).drain(..).filter_map(|block| keep(block, inbox)).for_each(share);
        }
        let shared = || {
            let mut store = store();
            let block = store.by_class.get_mut(class.index)?.pop()?;
            store.lines -= class.lines;
            Some(block.leak())
        };
        pop(class).or_else(shared).or_else(|| allocate(class))
    }

    /// Keeps a block if this thread is its owner and has room, and otherwise returns it.
    #[inline(always)]
    fn keep(block: Block, owner: &Inbox) -> Option<Block> {
        LOCAL.with(|local| {
            let is_own = local.inbox.get().is_some_and(|own| core::ptr::eq(own, owner));
            match local.stacks.get(block.class.index) {
                Some(stack) if is_own && stack.lines.get() < MOST_LOCAL_LINES => stack.push(block),
                _ => return Some(block),
            }
            None
        })
    }

    #[inline(always)]
    pub fn give(block: Block, owner: &'static Inbox) {
        if let Some(block) = keep(block, owner) {
            send(block, owner);
        }
    }

    #[cold]
    fn send(block: Block, owner: &'static Inbox) {
        if block.class.index < LOCAL_CLASSES && !core::ptr::eq(own_inbox(), owner) {
            let mut inbox = locked(&owner.0);
            if inbox.len() < inbox.capacity() {
                return inbox.push(block);
            }
        }
        share(block);
    }

    fn share(block: Block) {
        let (mut store, Class { lines, index }) = (store(), block.class);
        if store.lines + lines <= MOST_SHARED_LINES {
            store.lines += lines;
            if store.by_class.len() <= index {
                store.by_class.resize_with(index + 1, Vec::new);
            }
            store.by_class[index].push(block);
        }
    }
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_sizes_and_wastes_at_most_a_quarter() {
        let mut last = Class::of(0, Contents::Numbers);
        for lines in 1..40_000 {
            let class = Class::of(lines * CACHE_LINE, Contents::Numbers);
            assert!((lines..=lines + lines / 4).contains(&class.lines));
            assert_eq!(class.index, last.index + if class.lines == last.lines { 0 } else { 2 });
            last = class;
        }
    }

    #[test]
    fn a_block_that_another_thread_frees_comes_back_to_its_owner() {
        const BYTES: usize = 3 << 16;
        let block = || take(BYTES, Contents::Objects).unwrap();
        let (start, owner) = (block().as_ptr().expose_provenance(), Owner::current());
        let other = std::thread::spawn(move || {
            let start = NonNull::new(core::ptr::with_exposed_provenance_mut(start)).unwrap();
            // SAFETY: it was taken with these arguments, and only its address is used again.
            unsafe { give(start, BYTES, Contents::Objects, owner) };
            block().addr().get()
        });
        assert_ne!(other.join().unwrap(), start);
        assert_eq!(block().addr().get(), start);
    }
}
