//! A processor with its `sramecc` and `xnack` settings, as text and as ELF flags.

use std::fmt;
use std::str::FromStr;

use super::Processor;
use crate::Error;

const EF_AMDGPU_MACH: u32 = 0xff;
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;
const GENERIC_VERSION_1: u32 = 1 << 24;

/// A target id such as `gfx90a:sramecc-:xnack+`. A feature that is `None` is "any": the code suits both settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetId {
    /// The processor.
    pub processor: &'static Processor,
    /// Whether memory accesses are replayed after a page fault.
    pub xnack: Option<bool>,
    /// Whether SRAM has error correction.
    pub sramecc: Option<bool>,
}

impl TargetId {
    /// Whether code that was built for `built_for` is valid on every GPU that `self` stands for.
    pub fn runs(&self, built_for: &Self) -> bool {
        let suits = |ours: Option<bool>, theirs: Option<bool>| theirs.is_none() || theirs == ours;
        (self.processor == built_for.processor || self.processor.generic_family == Some(built_for.processor.name))
            && suits(self.xnack, built_for.xnack)
            && suits(self.sramecc, built_for.sramecc)
    }

    /// The features that are set, by name, in the canonical order.
    pub fn features(&self) -> impl Iterator<Item = (&'static str, bool)> + use<> {
        [("sramecc", self.sramecc), ("xnack", self.xnack)].into_iter().filter_map(|(name, on)| Some((name, on?)))
    }

    /// The `e_flags` of a code object, v4 or later, for this target.
    pub fn elf_flags(&self) -> u32 {
        let field = |supported: bool, setting: Option<bool>| match setting {
            _ if !supported => 0,
            None => 1,
            Some(false) => 2,
            Some(true) => 3,
        };
        self.processor.mach
            | field(self.processor.supports_xnack || self.processor.always_has_xnack(), self.xnack) << XNACK_SHIFT
            | field(self.processor.supports_sramecc, self.sramecc) << SRAMECC_SHIFT
            | if self.processor.is_generic() { GENERIC_VERSION_1 } else { 0 }
    }

    /// The target of a code object, v4 or later, that has these `e_flags`.
    pub fn from_elf_flags(flags: u32) -> Result<Self, Error> {
        let mach = flags & EF_AMDGPU_MACH;
        let processor =
            Processor::ALL.iter().find(|processor| processor.mach == mach).ok_or(Error::UnknownMach(mach))?;
        let setting = |supported: bool, shift: u32| match flags >> shift & 3 {
            2 if supported => Some(false),
            3 if supported => Some(true),
            _ => None,
        };
        Ok(Self {
            processor,
            xnack: setting(processor.supports_xnack, XNACK_SHIFT),
            sramecc: setting(processor.supports_sramecc, SRAMECC_SHIFT),
        })
    }
}

impl From<&'static Processor> for TargetId {
    fn from(processor: &'static Processor) -> Self {
        Self { processor, xnack: None, sramecc: None }
    }
}

impl FromStr for TargetId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let processor = Processor::named(name).ok_or_else(|| Error::unknown_processor(name))?;
        let mut id = Self::from(processor);
        for part in parts {
            let (feature, supported, setting) = match part.to_ascii_lowercase().as_str() {
                "xnack+" if processor.always_has_xnack() => continue,
                "xnack+" | "xnack-" => ("xnack", processor.supports_xnack, &mut id.xnack),
                "sramecc+" | "sramecc-" => ("sramecc", processor.supports_sramecc, &mut id.sramecc),
                _ => return Err(Error::UnknownFeature { id: text.to_owned(), feature: part.to_owned() }),
            };
            if !supported {
                return Err(Error::UnsupportedFeature { processor: processor.name, feature });
            }
            if setting.replace(part.ends_with('+')).is_some() {
                return Err(Error::RepeatedFeature { id: text.to_owned(), feature });
            }
        }
        Ok(id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.name.to_owned();
        for (name, on) in self.features() {
            text.extend([":", name, if on { "+" } else { "-" }]);
        }
        f.pad(&text)
    }
}

serde_as_string!(TargetId);
