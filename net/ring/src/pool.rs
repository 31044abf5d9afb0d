//! The buffers that the kernel receives into.
//!
//! A buffer is in one of three states: not yet in use, offered to the kernel, or lent out as a
//! [`Received`]. The kernel writes only to offered buffers, and we read only lent ones.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fmt, io, slice};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{Advice, MmapMut, MmapRaw};

pub(crate) const GROUP: u16 = 0;

/// The kernel takes buffers in turn, so all that are in use become resident and pass through the
/// cache. We start with few, and add more when they run out.
const FIRST_IN_USE: u16 = 8;

pub(crate) struct Pool {
    /// The queue of offers that the kernel reads. It has an entry for every buffer.
    offers: MmapRaw,
    tail: Cell<u16>,
    memory: MmapRaw,
    size: u32,
    count: u16,
    in_use: Cell<u16>,
    lent: Cell<u16>,
}

impl Pool {
    /// # Safety
    /// The pool must outlive every receive on `ring`.
    pub(crate) unsafe fn register(ring: &IoUring, size: u32, count: u16) -> io::Result<Rc<Pool>> {
        if size == 0 || !count.is_power_of_two() {
            let problem = "receive buffers need a size, and a count that is a power of two";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let map = |each: usize| MmapMut::map_anon(each * usize::from(count)).map(MmapRaw::from);
        let (offers, memory) = (map(size_of::<BufRingEntry>())?, map(size as usize)?);
        // A huge page would make untouched buffers resident. A kernel without them says EINVAL.
        let _ = memory.advise(Advice::NoHugePage);
        let address = offers.as_mut_ptr() as u64;
        // SAFETY: the mapping is page-aligned and holds `count` entries. Only receives make the
        // kernel read it, and the caller keeps it alive for those.
        unsafe { ring.submitter().register_buf_ring_with_flags(address, count, GROUP, 0)? };
        let [tail, in_use, lent] = [0; 3].map(Cell::new);
        let pool = Pool { offers, tail, memory, size, count, in_use, lent };
        pool.grow();
        Ok(Rc::new(pool))
    }

    /// Doubles the number of buffers in use, up to the limit.
    pub(crate) fn grow(&self) {
        let wanted = self.in_use.get().saturating_mul(2).max(FIRST_IN_USE).min(self.count);
        (self.in_use.replace(wanted)..wanted).for_each(|id| self.offer(id));
    }

    pub(crate) fn is_all_lent(&self) -> bool {
        self.lent.get() == self.in_use.get()
    }

    /// # Safety
    /// A completion must have just reported `length` bytes in buffer `id`. Call this once for it.
    #[inline]
    pub(crate) unsafe fn lend(self: &Rc<Self>, id: u16, length: u32) -> Received {
        self.lent.set(self.lent.get() + 1);
        Received { pool: Rc::clone(self), id, length }
    }

    #[inline]
    fn address(&self, id: u16) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(usize::from(id) * self.size as usize)
    }

    #[inline]
    fn offer(&self, id: u16) {
        let entries = self.offers.as_mut_ptr().cast::<BufRingEntry>();
        let tail = self.tail.get();
        // SAFETY: the index is masked into the mapping. No buffer is offered twice, so the queue
        // has room, and the kernel has finished with this entry.
        let entry = unsafe { &mut *entries.add(usize::from(tail & (self.count - 1))) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(self.size);
        entry.set_bid(id);
        self.tail.set(tail.wrapping_add(1));
        // SAFETY: the shared tail is an aligned `u16` in the first entry, which only we write.
        let shared = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) };
        shared.store(self.tail.get(), Ordering::Release);
    }
}

/// Received bytes. They borrow nothing, so they can be held while the ring is used.
/// Dropping them recycles their buffer; while all buffers are held, nothing is received.
pub struct Received {
    pool: Rc<Pool>,
    id: u16,
    length: u32,
}

impl Deref for Received {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the kernel wrote `length` bytes here, and leaves them alone until `drop` offers
        // the buffer again. Our `Rc` keeps it mapped.
        unsafe { slice::from_raw_parts(self.pool.address(self.id), self.length as usize) }
    }
}

impl Drop for Received {
    #[inline]
    fn drop(&mut self) {
        self.pool.lent.set(self.pool.lent.get() - 1);
        self.pool.offer(self.id);
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Received({} bytes)", self.length)
    }
}
