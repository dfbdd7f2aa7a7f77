//! CUDA fat binaries. NVIDIA does not document the layout; the tests hold it against `fatbinary`.

use std::borrow::Cow;

use offload_targets::nvptx;

use crate::bytes::Fields;
use crate::entries::{Entries, decompression_error};
use crate::{Error, Kind};

pub(crate) const MAGIC: &[u8] = b"\x50\xed\x55\xba";

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY_SPECIFIC: u64 = 0x20_0000;

/// Reads the fatbin that `input` starts with, and returns its size.
pub(crate) fn read<'a>(input: Fields<'a>, entries: &mut Entries<'a>) -> Result<u64, Error> {
    const HEADER_SIZE: u64 = 16;
    let version = input.integer(4, 2, "the version")? as u32;
    if version != 1 {
        return Err(Error::UnsupportedVersion { format: Kind::Fatbin, version });
    }
    let size = input.integer(8, 8, "the size")?;
    let mut rest = input.part(HEADER_SIZE, size, "the last entry")?;
    entries.start_unit();
    while !rest.bytes.is_empty() {
        let header = rest.part(0, rest.integer(4, 4, "an entry's header")?, "an entry's header")?;
        let payload = rest.part(header.size(), header.integer(8, 8, "an entry's size")?, "an entry")?;
        read_entry(header, payload, entries)?;
        rest = rest.rest(header.size() + payload.size(), "the next entry")?;
    }
    Ok(HEADER_SIZE + size)
}

fn read_entry<'a>(header: Fields<'a>, payload: Fields<'a>, entries: &mut Entries<'a>) -> Result<(), Error> {
    let number = header.integer(28, 4, "an entry's architecture")?;
    let flags = header.integer(40, 8, "an entry's flags")?;
    let suffix = match flags {
        _ if flags & FLAG_ARCHITECTURE_SPECIFIC != 0 => "a",
        _ if flags & FLAG_FAMILY_SPECIFIC != 0 => "f",
        _ => "",
    };
    let sm = format!("sm_{number}{suffix}");
    let (id, arch, data) = match header.integer(0, 2, "an entry's kind")? {
        KIND_CUBIN => (sm.clone(), sm, content(header, payload, flags, entries)?),
        KIND_PTX => (format!("compute_{number}{suffix}"), sm, without_nuls(content(header, payload, flags, entries)?)),
        // NVIDIA's private IR. It is listed, under a name that suits no target.
        _ => (format!("lto_{number}{suffix}"), format!("lto_{number}{suffix}"), payload.bytes.into()),
    };
    entries.push(id, nvptx::TRIPLE.to_owned(), Some(arch), data)
}

fn content<'a>(header: Fields, payload: Fields<'a>, flags: u64, entries: &mut Entries) -> Result<Cow<'a, [u8]>, Error> {
    const LZ4_BEST_RATIO: u64 = 255;
    if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
        return Ok(payload.bytes.into());
    }
    let mut stream = payload.slice(0, header.integer(16, 4, "the compressed size")?, "the compressed data")?;
    let size = header.integer(56, 8, "the decompressed size")?;
    if flags & FLAG_ZSTD != 0 {
        return Ok(entries.decompress_zstd(Kind::Fatbin, &mut stream, size)?.into());
    }
    entries.reserve(size)?;
    // An LZ4 block is decoded into a buffer of its final size, so a size that it cannot reach is not allocated.
    let capacity = size.min(stream.len() as u64 * LZ4_BEST_RATIO) as usize;
    let data =
        lz4_flex::block::decompress(stream, capacity).map_err(|error| decompression_error(Kind::Fatbin, error))?;
    if data.len() as u64 != size {
        return Err(decompression_error(Kind::Fatbin, format!("it does not have the stated size of {size} bytes")));
    }
    Ok(data.into())
}

/// PTX is stored as a C string, with padding.
fn without_nuls(text: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let length = text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    match text {
        Cow::Borrowed(text) => text.split_at(length).0.into(),
        Cow::Owned(mut text) => {
            text.truncate(length);
            text.into()
        }
    }
}
