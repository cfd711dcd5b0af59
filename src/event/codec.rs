//! The binary spelling of what is stored. Changing it changes the format of the journal, and of a cluster's log.
//!
//! Integers are LEB128, signed ones after zigzag. Texts and lists come after their length.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{LaneId, Micros, Moment, Number, Sender, Seq, SiteId, Supplier, Timestamp, Trail};

/// Bytes that [`Encode`] cannot have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is malformed")]
pub(crate) struct Malformed;

pub(crate) type Decoded<T> = Result<T, Malformed>;

pub(crate) trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

pub(crate) trait Decode<'a>: Sized {
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self>;
}

#[derive(Clone)]
pub(crate) struct Decoder<'a> {
    rest: &'a [u8],
    /// By the id that a lane had when the bytes were written: the one that it has now.
    lanes: &'a [LaneId],
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self::with_lanes(bytes, &[])
    }

    pub(crate) fn with_lanes(bytes: &'a [u8], lanes: &'a [LaneId]) -> Self {
        Self { rest: bytes, lanes }
    }

    #[inline]
    pub(crate) fn get<T: Decode<'a>>(&mut self) -> Decoded<T> {
        T::decode(self)
    }

    /// The length of a list. Each item takes a byte at least, so this much can be allocated.
    #[inline]
    pub(crate) fn length(&mut self) -> Decoded<usize> {
        self.get().and_then(|length| ensure(length <= self.rest.len()).map(|()| length))
    }

    #[inline]
    pub(crate) fn take(&mut self, bytes: usize) -> Decoded<&'a [u8]> {
        self.rest.split_off(..bytes).ok_or(Malformed)
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

#[inline]
pub(crate) fn ensure(holds: bool) -> Decoded<()> {
    if holds { Ok(()) } else { Err(Malformed) }
}

/// Stores a structure as these fields of it, in this order.
macro_rules! stored {
    ($name:ident $(<$life:lifetime>)? { $($field:tt),* }) => {
        impl$(<$life>)? $crate::event::codec::Encode for $name$(<$life>)? {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $($crate::event::codec::Encode::encode(&self.$field, out);)*
            }
        }

        impl<'input $(: $life, $life)?> $crate::event::codec::Decode<'input> for $name$(<$life>)? {
            #[inline]
            fn decode(input: &mut $crate::event::codec::Decoder<'input>) -> $crate::event::codec::Decoded<Self> {
                Ok(Self { $($field: input.get()?),* })
            }
        }
    };
}
pub(crate) use stored;

/// Stores an enumeration as the number of its variant, and then these fields of that.
macro_rules! tagged {
    ($name:ident $(<$life:lifetime>)? { $($tag:literal => $variant:ident { $($field:ident),* }),* $(,)? }) => {
        impl$(<$life>)? $crate::event::codec::Encode for $name$(<$life>)? {
            fn encode(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant { $($field),* } => {
                        out.push($tag);
                        $($crate::event::codec::Encode::encode($field, out);)*
                    }
                )*}
            }
        }

        impl<'input $(: $life, $life)?> $crate::event::codec::Decode<'input> for $name$(<$life>)? {
            fn decode(input: &mut $crate::event::codec::Decoder<'input>) -> $crate::event::codec::Decoded<Self> {
                match input.get::<u8>()? {
                    $($tag => Ok(Self::$variant { $($field: input.get()?),* }),)*
                    _ => Err($crate::event::codec::Malformed),
                }
            }
        }
    };
}
pub(crate) use tagged;

pub(crate) fn encoded(value: &impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    value.encode(&mut out);
    out
}

stored!(Seq { 0 });
stored!(Micros { 0 });
stored!(Timestamp { 0 });
stored!(Moment { engine, wall });
stored!(SiteId { 0 });
stored!(Trail { site, lane, seqs, via, generation, is_narrowed });

/// One number says which of the peer, the user and the origin follow, and whether it speaks MQTT.
impl Encode for Sender<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let [peer, user, mqtt, origin] =
            [self.peer.is_some(), self.user.is_some(), self.is_mqtt, self.origin.is_some()].map(u8::from);
        (self.name, peer | user << 1 | mqtt << 2 | origin << 3).encode(out);
        self.peer.iter().chain(&self.user).chain(&self.origin).for_each(|text| text.encode(out));
    }
}

impl<'a: 'b, 'b> Decode<'a> for Sender<'b> {
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        let (name, present) = (input.get()?, input.get::<u8>()?);
        ensure(present < 16)?;
        let mut text = |bit: u8| (present & bit != 0).then(|| input.get()).transpose();
        Ok(Self { name, peer: text(1)?, user: text(2)?, is_mqtt: present & 4 != 0, origin: text(8)? })
    }
}

impl Encode for Supplier {
    fn encode(&self, out: &mut Vec<u8>) {
        self.sender().encode(out);
    }
}

impl Decode<'_> for Supplier {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        input.get::<Sender<'_>>().map(Self::from)
    }
}

impl Encode for u64 {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}

impl Decode<'_> for u64 {
    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        let (mut value, mut shift) = (0, 0);
        while shift < Self::BITS {
            let byte = *input.rest.split_off_first().ok_or(Malformed)?;
            value |= Self::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
            shift += 7;
        }
        Err(Malformed)
    }
}

/// Stores a type as the `u64` that the first function makes of it.
macro_rules! as_word {
    ($($name:ty: $to:expr, $from:expr;)*) => {$(
        impl Encode for $name {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                u64::encode(&$to(*self), out);
            }
        }

        impl Decode<'_> for $name {
            #[inline]
            fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
                $from(input.get::<u64>()?).ok_or(Malformed)
            }
        }
    )*};
}

as_word! {
    u8: u64::from, |word| u8::try_from(word).ok();
    u32: u64::from, |word| u32::try_from(word).ok();
    usize: |own| own as u64, |word| usize::try_from(word).ok();
    bool: u64::from, |word| (word < 2).then_some(word == 1);
    i64: |own: i64| ((own << 1) ^ (own >> 63)) as u64, |word: u64| Some((word >> 1) as i64 ^ -((word & 1) as i64));
    std::num::NonZeroU64: u64::from, std::num::NonZeroU64::new;
}

impl Encode for LaneId {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

impl Decode<'_> for LaneId {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        input.lanes.get(input.get::<usize>()?).copied().ok_or(Malformed)
    }
}

impl Encode for Number {
    fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Integer(integer) => (0_u8, integer).encode(out),
            Self::Large(integer) => (1_u8, integer).encode(out),
            Self::Float(float) => (2_u8, float.to_bits()).encode(out),
        }
    }
}

impl Decode<'_> for Number {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        match input.get::<u8>()? {
            0 => input.get().map(Self::Integer),
            1 => input.get().map(Self::Large),
            2 => Some(f64::from_bits(input.get()?)).filter(|float| !float.is_nan()).map(Self::Float).ok_or(Malformed),
            _ => Err(Malformed),
        }
    }
}

/// Bytes as they are, where a list of `u8` would spell each as an integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Raw<'a>(pub(crate) &'a [u8]);

impl Encode for Raw<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.len().encode(out);
        out.extend_from_slice(self.0);
    }
}

impl<'a: 'b, 'b> Decode<'a> for Raw<'b> {
    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        let length = input.get()?;
        input.take(length).map(Raw)
    }
}

impl Encode for Box<[u8]> {
    fn encode(&self, out: &mut Vec<u8>) {
        Raw(self).encode(out);
    }
}

impl Decode<'_> for Box<[u8]> {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        input.get().map(|Raw(bytes)| bytes.into())
    }
}

impl Encode for str {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        Raw(self.as_bytes()).encode(out);
    }
}

impl<'a: 'b, 'b> Decode<'a> for &'b str {
    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        std::str::from_utf8(input.get::<Raw<'_>>()?.0).map_err(|_| Malformed)
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_str().encode(out);
    }
}

impl Decode<'_> for String {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        input.get().map(str::to_owned)
    }
}

impl Encode for Arc<str> {
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl Decode<'_> for Arc<str> {
    fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        input.get::<&str>().map(Self::from)
    }
}

impl<K: Encode, V: Encode> Encode for BTreeMap<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.len().encode(out);
        self.iter().for_each(|entry| entry.encode(out));
    }
}

impl<'a, K: Decode<'a> + Ord, V: Decode<'a>> Decode<'a> for BTreeMap<K, V> {
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        (0..input.length()?).map(|_| input.get()).collect()
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl<T: Encode> Encode for Box<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Box<T> {
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        input.get().map(Self::new)
    }
}

impl<T: Encode> Encode for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        self.iter().for_each(|value| value.encode(out));
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

macro_rules! lists {
    ($($list:ty),*) => {$(
        impl<T: Encode> Encode for $list {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                self.len().encode(out);
                self.iter().for_each(|item| item.encode(out));
            }
        }

        impl<'a, T: Decode<'a>> Decode<'a> for $list {
            #[inline]
            fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
                let length = input.length()?;
                let mut list = Self::with_capacity(length.min(1 << 12));
                for _ in 0..length {
                    list.extend([input.get::<T>()?]);
                }
                Ok(list)
            }
        }
    )*};
}

lists!(Vec<T>, std::collections::VecDeque<T>, SmallVec<[T; 1]>, SmallVec<[T; 2]>, SmallVec<[T; 64]>);

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: Encode),*> Encode for ($($part,)*) {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$at.encode(out);)*
            }
        }

        impl<'a, $($part: Decode<'a>),*> Decode<'a> for ($($part,)*) {
            #[inline]
            fn decode(input: &mut Decoder<'a>) -> Decoded<Self> {
                Ok(($(input.get::<$part>()?,)*))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_one_spelling_and_come_back() {
        assert_eq!(encoded(&(300_u64, -2_i64, Some("é"), vec![true])), [0xac, 2, 3, 1, 2, 0xc3, 0xa9, 1, 1]);
        let extremes = (u64::MAX, i64::MIN, i64::MAX, Number::Float(-0.5));
        assert_eq!(Decoder::new(&encoded(&extremes)).get(), Ok(extremes));
    }

    #[test]
    fn a_length_beyond_the_input_is_refused_before_anything_is_allocated() {
        assert_eq!(Decoder::new(&encoded(&(u64::MAX >> 1))).get::<Vec<u64>>(), Err(Malformed));
        assert_eq!(Decoder::new(&[0xff; 11]).get::<u64>(), Err(Malformed));
    }
}
