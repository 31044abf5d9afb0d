//! Cuts a stream into frames, copying only those that span two receives.

use anyhow::Result;
use zabra_proto::frame;

use crate::client::MAX_FRAME;

#[derive(Default)]
pub struct Framer {
    partial: Vec<u8>,
}

impl Framer {
    /// Calls `each` with the body of every frame that `bytes` completes.
    #[inline]
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while !self.partial.is_empty() {
            let size = frame::size(&self.partial, MAX_FRAME)?;
            if size == Some(self.partial.len()) {
                each(&self.partial[4..])?;
                self.partial.clear();
            } else if bytes.is_empty() {
                return Ok(());
            } else {
                let missing = size.unwrap_or(4) - self.partial.len();
                let (head, rest) = bytes.split_at(missing.min(bytes.len()));
                self.partial.extend_from_slice(head);
                bytes = rest;
            }
        }
        while let Some(body) = frame::split(&mut bytes, MAX_FRAME)? {
            each(body)?;
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_any_cut() {
        let bodies = [&b"first"[..], b"", b"a longer one", b"z"];
        let mut stream = Vec::new();
        bodies.iter().for_each(|body| frame::write(&mut stream, |out| out.extend(*body)));
        for size in 1..=stream.len() {
            let (mut framer, mut found) = (Framer::default(), Vec::new());
            for piece in stream.chunks(size) {
                let keep = |body: &[u8]| {
                    found.push(body.to_vec());
                    Ok(())
                };
                framer.feed(piece, keep).unwrap();
            }
            assert_eq!(found, bodies, "in pieces of {size}");
        }
    }
}
