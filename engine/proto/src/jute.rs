//! Jute, ZooKeeper's record encoding: big-endian numbers and length-prefixed everything else.

use std::fmt;
use std::marker::PhantomData;

/// The bytes do not hold the record that was expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct Malformed;

/// A value with an encoding.
pub trait Record<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
    fn write(&self, out: &mut Vec<u8>);
}

/// Appends records to a buffer.
pub trait Put {
    fn put<'a>(&mut self, record: impl Record<'a>) -> &mut Self;
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put<'a>(&mut self, record: impl Record<'a>) -> &mut Self {
        record.write(self);
        self
    }
}

/// Takes records off the front of a byte slice.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader(bytes)
    }

    #[inline(always)]
    pub fn get<T: Record<'a>>(&mut self) -> Result<T, Malformed> {
        T::read(self)
    }

    /// A string where null means the same as empty.
    #[inline]
    pub fn get_or_empty(&mut self) -> Result<&'a [u8], Malformed> {
        Ok(self.get::<Option<&[u8]>>()?.unwrap_or_default())
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Runs `read` and returns the bytes that it consumed.
    #[inline]
    pub fn span(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Malformed>,
    ) -> Result<&'a [u8], Malformed> {
        let start = self.0;
        read(self)?;
        Ok(&start[..start.len() - self.0.len()])
    }
}

/// Implements [`Record`] for a struct as its fields, in the order given.
#[macro_export]
macro_rules! record {
    ($name:ident $(<$life:lifetime>)? { $($field:ident),* $(,)? }) => {
        impl<'a> $crate::jute::Record<'a> for $name $(<$life>)? {
            #[inline]
            fn read(
                reader: &mut $crate::jute::Reader<'a>,
            ) -> ::std::result::Result<Self, $crate::jute::Malformed> {
                Ok(Self { $($field: reader.get()?),* })
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::jute::Record::write(&self.$field, out);)*
            }
        }
    };
    ($name:ident(_)) => {
        impl<'a> $crate::jute::Record<'a> for $name {
            #[inline]
            fn read(
                reader: &mut $crate::jute::Reader<'a>,
            ) -> ::std::result::Result<Self, $crate::jute::Malformed> {
                reader.get().map(Self)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $crate::jute::Record::write(&self.0, out);
            }
        }
    };
}

/// Implements [`Record`] for an enum as a one-byte tag followed by the variant's fields.
#[macro_export]
macro_rules! tagged_record {
    ($name:ident $(<$life:lifetime>)? {
        $($tag:literal => $variant:ident { $($field:ident),* }),* $(,)?
    }) => {
        impl<'a> $crate::jute::Record<'a> for $name $(<$life>)? {
            #[inline]
            fn read(
                reader: &mut $crate::jute::Reader<'a>,
            ) -> ::std::result::Result<Self, $crate::jute::Malformed> {
                match reader.get::<u8>()? {
                    $($tag => Ok(Self::$variant { $($field: reader.get()?),* }),)*
                    _ => Err($crate::jute::Malformed),
                }
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant { $($field),* } => {
                        out.push($tag);
                        $($crate::jute::Record::write($field, out);)*
                    })*
                }
            }
        }
    };
}

impl<'a, const N: usize> Record<'a> for [u8; N] {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (bytes, rest) = reader.0.split_first_chunk().ok_or(Malformed)?;
        reader.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'a> Record<'a> for $number {
            #[inline(always)]
            fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
                reader.get().map(Self::from_be_bytes)
            }

            #[inline(always)]
            fn write(&self, out: &mut Vec<u8>) {
                self.to_be_bytes().write(out);
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i32, i64);

impl<'a> Record<'a> for bool {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(reader.get::<u8>()? != 0)
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

/// A buffer or string that may be null.
impl<'a> Record<'a> for Option<&'a [u8]> {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        match reader.get::<i32>()? {
            -1 => Ok(None),
            length => reader.take(usize::try_from(length).map_err(|_| Malformed)?).map(Some),
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(bytes) => bytes.write(out),
            None => (-1i32).write(out),
        }
    }
}

/// A buffer or string that must not be null.
impl<'a> Record<'a> for &'a [u8] {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.get::<Option<&[u8]>>()?.ok_or(Malformed)
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        out.put(self.len() as u32).extend_from_slice(self);
    }
}

/// An owned vector. It grows as items decode, so a false count sets no memory aside.
impl<'a, T: Record<'a>> Record<'a> for Vec<T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        (0..reader.get::<u32>()?).map(|_| reader.get()).collect()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(self.len() as u32);
        self.iter().for_each(|item| item.write(out));
    }
}

/// A vector left in its encoded form. Every item was checked when it was read. Null reads as empty.
pub struct List<'a, T> {
    items: &'a [u8],
    count: u32,
    item: PhantomData<T>,
}

impl<'a, T: Record<'a>> List<'a, T> {
    pub const EMPTY: Self = Self::from_parts(0, &[]);

    /// `items` must hold exactly `count` encoded items.
    pub(crate) const fn from_parts(count: u32, items: &'a [u8]) -> Self {
        List { items, count, item: PhantomData }
    }

    /// Encodes `items` into `buffer`, replacing what it held.
    pub fn build<'i>(
        buffer: &'a mut Vec<u8>,
        items: impl IntoIterator<Item = impl Record<'i>>,
    ) -> Self {
        buffer.clear();
        let count = items.into_iter().fold(0, |count, item| {
            item.write(buffer);
            count + 1
        });
        Self::from_parts(count, buffer)
    }

    pub fn len(&self) -> usize {
        self.count as usize
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut reader = Reader::new(self.items);
        (0..self.count).map_while(move |_| reader.get().ok())
    }
}

impl<'a, T: Record<'a>> Record<'a> for List<'a, T> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let count = reader.get::<i32>()?.max(0) as u32;
        let items = reader.span(|reader| (0..count).try_for_each(|_| T::read(reader).map(drop)))?;
        Ok(Self::from_parts(count, items))
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.put(self.count).extend_from_slice(self.items);
    }
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}

impl<T> PartialEq for List<'_, T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<'a, T: Record<'a> + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
