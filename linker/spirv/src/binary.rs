//! SPIR-V's physical layout: words, instructions and literals.

use spirv::Op;

use crate::error::{Error, Result, check_limit, malformed};

pub const HEADER_WORDS: usize = 5;
const MAX_BYTES: u64 = 1 << 30;

// SPV_KHR_poison_freeze is newer than the `spirv` crate. Its instructions have the shape of OpUndef and OpCopyObject.
const OP_POISON: u32 = 5158;
const OP_FREEZE: u32 = 5159;

pub fn word_decoder(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let magic = *bytes.first_chunk()?;
    let decoders: [fn([u8; 4]) -> u32; 2] = [u32::from_le_bytes, u32::from_be_bytes];
    decoders.into_iter().find(|decode| decode(magic) == spirv::MAGIC_NUMBER)
}

pub fn read_words(bytes: &[u8]) -> Result<Vec<u32>> {
    let decode = word_decoder(bytes).ok_or_else(|| malformed!("the magic number is missing"))?;
    check_limit("the size in bytes", bytes.len() as u64, MAX_BYTES)?;
    match bytes.as_chunks() {
        (words, []) => Ok(words.iter().map(|&word| decode(word)).collect()),
        _ => Err(malformed!("its size, {} bytes, is not a whole number of words", bytes.len())),
    }
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub op: Op,
    /// This OpUndef is really OpPoisonKHR, or this OpCopyObject is really OpFreezeKHR.
    pub is_poison_form: bool,
    /// The index of its first word in the module.
    pub offset: usize,
    pub operands: &'a [u32],
}

impl<'a> Instruction<'a> {
    pub fn at(words: &'a [u32], offset: usize) -> Result<Self> {
        let first = *words.get(offset).ok_or_else(|| malformed!("the module is cut short"))?;
        let (length, opcode) = ((first >> 16) as usize, first & 0xffff);
        let operands = words
            .get(offset + 1..offset + length)
            .ok_or_else(|| malformed!("the instruction at word {offset} has the impossible length {length}"))?;
        let op = match opcode {
            OP_POISON => Op::Undef,
            OP_FREEZE => Op::CopyObject,
            _ => Op::from_u32(opcode).ok_or_else(|| Error::UnknownOpcode { name: format!("Op#{opcode}"), opcode })?,
        };
        Ok(Self { op, is_poison_form: matches!(opcode, OP_POISON | OP_FREEZE), offset, operands })
    }

    pub fn end(&self) -> usize {
        self.offset + 1 + self.operands.len()
    }

    pub fn word(&self, index: usize) -> Result<u32> {
        self.operands
            .get(index)
            .copied()
            .ok_or_else(|| malformed!("Op{:?} at word {} has too few operands", self.op, self.offset))
    }

    pub fn words_from(&self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// The same instruction without its first `count` operands.
    pub fn skip(self, count: usize) -> Self {
        Self { operands: self.words_from(count), ..self }
    }

    /// The string that starts at operand `index`, and the index of the operand after it.
    pub fn string(&self, index: usize) -> Result<(Vec<u8>, usize)> {
        let words = self.words_from(index);
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
        if bytes.len() == words.len() * 4 {
            return Err(malformed!("Op{:?} at word {} has a string without an end", self.op, self.offset));
        }
        let next = index + bytes.len() / 4 + 1;
        Ok((bytes, next))
    }
}

/// The low 128 bits of a literal number.
pub fn literal(words: &[u32]) -> u128 {
    words.iter().take(4).rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
}
