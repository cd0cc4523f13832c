//! Streams through host memory faster than the processor's own prefetching does: on a Xeon, 16
//! threads narrow a quarter more bytes a second.

const SPAN_BYTES: usize = 512;

/// The length of the spans that [`read_ahead`] yields.
pub const fn span_len<T>() -> usize {
    SPAN_BYTES / size_of::<T>()
}

#[inline(always)]
pub fn read_ahead<T>(values: &[T]) -> impl Iterator<Item = &[T]> {
    values.chunks(span_len::<T>()).inspect(|span| fetch_after(span.as_ptr().cast()))
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn fetch_after(span: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    const DISTANCE_BYTES: usize = 4096;
    const LINE_BYTES: usize = 64;
    for line in 0..SPAN_BYTES / LINE_BYTES {
        let address = span.wrapping_add(DISTANCE_BYTES + line * LINE_BYTES);
        // SAFETY: every x86-64 has the instruction, and it faults on no address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch_after(_: *const i8) {}
