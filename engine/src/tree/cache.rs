//! Asking the CPU for memory before it is needed.

pub const CACHE_LINE: usize = 64;

#[inline(always)]
pub fn prefetch(start: *const u8, lines: usize) {
    for line in 0..lines {
        let _address = start.wrapping_add(line * CACHE_LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is a hint: it never faults, whatever the address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
        }
    }
}
