//! Lists the records of a bitcode file without LLVM, which does not say what record it could not read.
//!
//! The format is that of LLVM's "Bitcode File Format". Damage only ends the list.

use rustc_hash::FxHashMap;

const BLOCK_INFO: u64 = 0;
/// The record in that block that says which block the abbreviations after it are for.
const SET_BLOCK: u64 = 1;
/// No module nests its blocks nearly so deep.
const MOST_NESTED: usize = 16;

pub(crate) struct Record {
    pub block: u64,
    pub code: u64,
    pub operands: Vec<u64>,
    /// The byte in which it starts.
    pub offset: usize,
}

/// How one operand of an abbreviation is stored.
#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    /// A length, and as many of the next field.
    Array,
    Character,
    Blob,
}

struct Block {
    id: u64,
    width: u32,
    abbreviations: Vec<Vec<Field>>,
}

pub(crate) struct Records<'a> {
    bytes: &'a [u8],
    bit: usize,
    blocks: Vec<Block>,
    /// The abbreviations that each kind of block starts with, and the kind that is being told its own.
    shared: FxHashMap<u64, Vec<Vec<Field>>>,
    described: u64,
}

impl<'a> Records<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        let start = match bytes {
            // The wrapper has the offset of the bitcode.
            [0xde, 0xc0, 0x17, 0x0b, _, _, _, _, a, b, c, d, ..] => u32::from_le_bytes([*a, *b, *c, *d]) as usize,
            _ => 0,
        };
        let outermost = Block { id: u64::MAX, width: 2, abbreviations: Vec::new() };
        Self { bytes, bit: start * 8 + 32, blocks: vec![outermost], shared: FxHashMap::default(), described: 0 }
    }

    fn fixed(&mut self, width: u32) -> Option<u64> {
        let mut value = 0;
        for position in 0..width {
            let bit = self.bytes.get(self.bit / 8)? >> (self.bit % 8) & 1;
            value |= u64::from(bit).checked_shl(position)?;
            self.bit += 1;
        }
        Some(value)
    }

    /// Chunks whose top bit says that another follows.
    fn variable(&mut self, width: u32) -> Option<u64> {
        let Some(bits) = width.checked_sub(1) else { return Some(0) };
        let (mut value, mut shift) = (0, 0);
        loop {
            value |= self.fixed(bits)?.checked_shl(shift)?;
            shift += bits;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
    }

    /// The number of things that follow, which cannot exceed that of the bits.
    fn length(&mut self, width: u32) -> Option<usize> {
        usize::try_from(self.variable(width)?).ok().filter(|&length| length <= self.bytes.len() * 8)
    }

    fn width(&mut self, width: u32) -> Option<u32> {
        u32::try_from(self.variable(width)?).ok().filter(|&width| width <= 64)
    }

    fn align(&mut self) {
        self.bit = self.bit.next_multiple_of(32);
    }

    fn enter_block(&mut self) -> Option<()> {
        let (id, width) = (self.variable(8)?, self.width(4)?);
        self.align();
        let _length = self.fixed(32)?;
        self.blocks.push(Block { id, width, abbreviations: self.shared.get(&id).cloned().unwrap_or_default() });
        (self.blocks.len() <= MOST_NESTED).then_some(())
    }

    fn define_abbreviation(&mut self) -> Option<()> {
        let mut fields = Vec::new();
        for _ in 0..self.length(5)? {
            let is_literal = self.fixed(1)? == 1;
            fields.push(match if is_literal { None } else { Some(self.fixed(3)?) } {
                None => Field::Literal(self.variable(8)?),
                Some(1) => Field::Fixed(self.width(5)?),
                Some(2) => Field::Variable(self.width(5)?),
                Some(3) => Field::Array,
                Some(4) => Field::Character,
                Some(5) => Field::Blob,
                Some(_) => return None,
            });
        }
        match self.blocks.last_mut()? {
            Block { id: BLOCK_INFO, .. } => self.shared.entry(self.described).or_default().push(fields),
            block => block.abbreviations.push(fields),
        }
        Some(())
    }

    fn scalar(&mut self, field: Field) -> Option<u64> {
        const CHARACTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(value) => Some(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Character => Some(CHARACTERS[self.fixed(6)? as usize].into()),
            Field::Array | Field::Blob => None,
        }
    }

    /// A record's code, and then its operands.
    fn values(&mut self, fields: Vec<Field>) -> Option<Vec<u64>> {
        let (mut values, mut fields) = (Vec::new(), fields.into_iter());
        while let Some(field) = fields.next() {
            match field {
                Field::Array => {
                    // An array comes last, which also keeps a damaged record from growing without bounds.
                    let element = fields.next().filter(|_| fields.len() == 0)?;
                    for _ in 0..self.length(6)? {
                        values.push(self.scalar(element)?);
                    }
                }
                Field::Blob => {
                    let length = self.length(6)?;
                    self.align();
                    self.bit += length * 8;
                    self.align();
                }
                _ => values.push(self.scalar(field)?),
            }
        }
        Some(values)
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            let (&Block { id: block, width, .. }, offset) = (self.blocks.last()?, self.bit / 8);
            let fields = match self.fixed(width)? {
                0 => {
                    self.blocks.pop();
                    self.align();
                    continue;
                }
                1 => {
                    self.enter_block()?;
                    continue;
                }
                2 => {
                    self.define_abbreviation()?;
                    continue;
                }
                3 => vec![Field::Variable(6), Field::Array, Field::Variable(6)],
                abbreviation => self.blocks.last()?.abbreviations.get(abbreviation as usize - 4)?.clone(),
            };
            let values = self.values(fields)?;
            let (&code, operands) = values.split_first()?;
            if (block, code) == (BLOCK_INFO, SET_BLOCK) {
                self.described = *operands.first()?;
            }
            return Some(Record { block, code, operands: operands.to_vec(), offset });
        }
    }
}
