//! Frames: an `i32` length, then that many bytes.

/// The length field is negative or above the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame of {length} bytes is outside the limit of {limit}")]
pub struct BadLength {
    pub length: i32,
    pub limit: usize,
}

/// The size, prefix included, of the frame that `bytes` begins, once its prefix has arrived.
#[inline]
pub fn size(bytes: &[u8], limit: usize) -> Result<Option<usize>, BadLength> {
    let Some(prefix) = bytes.first_chunk() else { return Ok(None) };
    let length = i32::from_be_bytes(*prefix);
    match usize::try_from(length) {
        Ok(body) if body <= limit => Ok(Some(4 + body)),
        _ => Err(BadLength { length, limit }),
    }
}

/// Takes the first frame off `bytes` and returns its body, or `None` if it is incomplete.
#[inline]
pub fn split<'a>(bytes: &mut &'a [u8], limit: usize) -> Result<Option<&'a [u8]>, BadLength> {
    let frame = size(bytes, limit)?.and_then(|size| bytes.split_off(..size));
    Ok(frame.map(|frame| &frame[4..]))
}

/// Appends a frame whose body `fill` writes.
#[inline(always)]
pub fn write<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = begin(out);
    let result = fill(out);
    finish(out, start);
    result
}

/// Leaves room for a length, to be filled in by [`finish`].
#[inline(always)]
pub fn begin(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len() - 4
}

#[inline(always)]
pub fn finish(out: &mut [u8], start: usize) {
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}
