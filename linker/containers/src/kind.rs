//! What a file is, by its content.

use std::fmt;

use crate::{bundle, fatbin, offload_binary};

/// The kinds of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// LLVM bitcode, bare or in its wrapper.
    Bitcode,
    /// A SPIR-V module, in either byte order.
    Spirv,
    /// A GNU, BSD or thin archive.
    Archive,
    /// A clang offload bundle: binary, compressed or text.
    Bundle,
    /// An LLVM offload binary.
    OffloadBinary,
    /// A relocatable AMDGPU ELF object.
    AmdgpuObject,
    /// A linked AMDGPU code object.
    CodeObject,
    /// Any other ELF file.
    HostObject,
    /// NVIDIA machine code.
    Cubin,
    /// A CUDA fat binary.
    Fatbin,
    /// PTX text.
    Ptx,
    /// Any other text, such as LLVM IR. An empty file is text.
    Text,
    /// None of these.
    Unknown,
}

/// Says what `bytes` are, from their start. The rest may still be damaged.
pub fn identify(bytes: &[u8]) -> Kind {
    const MAGIC_NUMBERS: [(&[u8], Kind); 10] = [
        (b"BC\xc0\xde", Kind::Bitcode),
        (b"\xde\xc0\x17\x0b", Kind::Bitcode),
        (b"\x03\x02\x23\x07", Kind::Spirv),
        (b"\x07\x23\x02\x03", Kind::Spirv),
        (b"!<arch>\n", Kind::Archive),
        (b"!<thin>\n", Kind::Archive),
        (bundle::MAGIC, Kind::Bundle),
        (bundle::COMPRESSED_MAGIC, Kind::Bundle),
        (offload_binary::MAGIC, Kind::OffloadBinary),
        (fatbin::MAGIC, Kind::Fatbin),
    ];
    match MAGIC_NUMBERS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Some(&(_, kind)) => kind,
        None if bytes.starts_with(b"\x7fELF") => identify_elf(bytes),
        None => identify_text(bytes),
    }
}

fn identify_elf(bytes: &[u8]) -> Kind {
    const ET_REL: u8 = 1;
    const EM_CUDA: u8 = 190;
    const EM_AMDGPU: u8 = 224;
    // e_type and e_machine. GPU code is little-endian.
    match bytes.get(16..20) {
        Some([ET_REL, 0, EM_AMDGPU, 0]) => Kind::AmdgpuObject,
        Some([_, _, EM_AMDGPU, 0]) => Kind::CodeObject,
        Some([_, _, EM_CUDA, 0]) => Kind::Cubin,
        _ => Kind::HostObject,
    }
}

fn identify_text(bytes: &[u8]) -> Kind {
    const SAMPLE: usize = 512;
    let text = without_bom(bytes);
    if bundle::is_text_bundle(text) {
        Kind::Bundle
    } else if after_comments(text).starts_with(b".version") {
        Kind::Ptx
    } else if text.iter().take(SAMPLE).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace()) {
        Kind::Text
    } else {
        Kind::Unknown
    }
}

pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

fn after_comments(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_start();
        let (comment, end): (_, &[u8]) = match text {
            [b'/', b'/', comment @ ..] => (comment, b"\n"),
            [b'/', b'*', comment @ ..] => (comment, b"*/"),
            _ => return text,
        };
        let length = comment.windows(end.len()).position(|window| window == end);
        text = length.and_then(|length| comment.get(length + end.len()..)).unwrap_or_default();
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bitcode => "LLVM bitcode",
            Self::Spirv => "SPIR-V",
            Self::Archive => "archive",
            Self::Bundle => "offload bundle",
            Self::OffloadBinary => "offload binary",
            Self::AmdgpuObject => "AMDGPU object",
            Self::CodeObject => "code object",
            Self::HostObject => "host object",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::Ptx => "PTX",
            Self::Text => "text",
            Self::Unknown => "data of an unknown format",
        })
    }
}
