//! Static libraries.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::read::archive::ArchiveFile;

use crate::{Error, Kind, MAX_ENTRIES, bytes};

/// A file in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member<'a> {
    /// Its name, for messages.
    pub name: String,
    /// Its name as it is stored. In a thin archive this is its path, absolute or relative to the archive's folder.
    pub path: &'a Path,
    /// Its content, or `None` in a thin archive.
    pub data: Option<&'a [u8]>,
}

/// The members of a GNU, BSD or thin archive, in order, without its symbol table.
pub fn archive_members(bytes: &[u8]) -> Result<Vec<Member<'_>>, Error> {
    let malformed = |error: object::Error| Error::malformed(Kind::Archive, error);
    let mut members = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(malformed)?.members() {
        if members.len() == MAX_ENTRIES {
            return Err(Error::TooLarge { what: "members", limit: MAX_ENTRIES as u64 });
        }
        let member = member.map_err(malformed)?;
        let name = bytes::name(member.name())?;
        let cut_short = |_| Error::malformed(Kind::Archive, format!("member {name} lies past the end"));
        let data = if member.is_thin() { None } else { Some(member.data(bytes).map_err(cut_short)?) };
        members.push(Member { name, path: Path::new(OsStr::from_bytes(member.name())), data });
    }
    Ok(members)
}
