//! Walks MessagePack without building it. Kernel metadata is most of an object, and nearly all of it is only copied.

use rmp::Marker;

/// The bytes that are still to be read. Each method gives `None` if they are cut short or of another type.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn map_len(&mut self) -> Option<u32> {
        rmp::decode::read_map_len(&mut self.0).ok()
    }

    pub fn array_len(&mut self) -> Option<u32> {
        rmp::decode::read_array_len(&mut self.0).ok()
    }

    pub fn integer(&mut self) -> Option<u64> {
        rmp::decode::read_int(&mut self.0).ok()
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = rmp::decode::read_str_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    /// Reads a map, and returns its bytes with those of the values of `keys`.
    pub fn map<const N: usize>(&mut self, keys: [&str; N]) -> Option<(&'a [u8], [Option<Self>; N])> {
        let start = self.0;
        let mut values = [None; N];
        for _ in 0..self.map_len()? {
            let (key, value) = (self.string()?, self.value()?);
            if let Some(position) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                values[position] = Some(Self(value));
            }
        }
        Some((&start[..start.len() - self.0.len()], values))
    }

    /// Passes over one value of any type, and returns its bytes.
    pub fn value(&mut self) -> Option<&'a [u8]> {
        let start = self.0;
        let mut pending = 1_u64;
        while pending > 0 {
            let (payload, children) = match Marker::from_u8(*self.0.split_off_first()?) {
                Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => (0, 0),
                Marker::FixStr(length) => (length.into(), 0),
                Marker::FixArray(count) => (0, count.into()),
                Marker::FixMap(count) => (0, 2 * u64::from(count)),
                Marker::U8 | Marker::I8 => (1, 0),
                Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
                Marker::FixExt2 => (3, 0),
                Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
                Marker::FixExt4 => (5, 0),
                Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
                Marker::FixExt8 => (9, 0),
                Marker::FixExt16 => (17, 0),
                Marker::Str8 | Marker::Bin8 => (self.length(1)?, 0),
                Marker::Str16 | Marker::Bin16 => (self.length(2)?, 0),
                Marker::Str32 | Marker::Bin32 => (self.length(4)?, 0),
                Marker::Ext8 => (self.length(1)? + 1, 0),
                Marker::Ext16 => (self.length(2)? + 1, 0),
                Marker::Ext32 => (self.length(4)? + 1, 0),
                Marker::Array16 => (0, self.length(2)?),
                Marker::Array32 => (0, self.length(4)?),
                Marker::Map16 => (0, 2 * self.length(2)?),
                Marker::Map32 => (0, 2 * self.length(4)?),
                Marker::Reserved => return None,
            };
            self.0 = self.0.get(payload as usize..)?;
            pending = (pending - 1).checked_add(children)?;
        }
        Some(&start[..start.len() - self.0.len()])
    }

    fn length(&mut self, width: usize) -> Option<u64> {
        Some(self.0.split_off(..width)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)))
    }
}
