/// A fuzzer's bytes, read as choices. Past their end, every choice is 0.
pub struct Choices<'a>(pub &'a [u8]);

impl<'a> Choices<'a> {
    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let high = if bound > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % bound
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }

    /// Changes one place in `bytes`, often to a number at the edge of its type.
    pub fn edit(&mut self, bytes: &mut [u8]) {
        let rest = bytes.split_at_mut(self.below(bytes.len())).1;
        let (kind, byte) = (self.below(8), self.byte());
        let new: &[u8] = match kind {
            0 => &[0xff; 8][..=usize::from(byte % 8)],
            1 => &[0; 8][..=usize::from(byte % 8)],
            2 => &i32::MAX.to_be_bytes(),
            3 => &[rest[0].wrapping_add(1)],
            4 => &[rest[0].wrapping_sub(1)],
            _ => &[byte],
        };
        rest.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
    }
}
