//! The table of architectures.

use std::fmt;
use std::str::FromStr;

use super::PtxVersion;
use crate::Error;

/// How far code may go beyond what all later architectures can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Suffix {
    /// Not at all, as in `sm_100`.
    None,
    /// To what the later members of the family have, as in `sm_100f`.
    Family,
    /// To all that this one architecture has, as in `sm_100a`.
    Architecture,
}

/// An NVIDIA architecture that LLVM knows, such as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sm {
    number: u32,
    suffix: Suffix,
    first_ptx: PtxVersion,
}

/// Each architecture's number, and the first PTX version that has it.
#[rustfmt::skip]
const ARCHITECTURES: [(u32, u32); 27] = [
    (20, 32), (21, 32), (30, 32), (32, 40), (35, 32), (37, 41), (50, 40), (52, 41), (53, 42),
    (60, 50), (61, 50), (62, 50), (70, 60), (72, 61), (75, 63), (80, 70), (86, 71), (87, 74),
    (88, 90), (89, 78), (90, 78), (100, 86), (101, 86), (103, 88), (110, 90), (120, 87), (121, 88),
];

/// Each suffix, the first architecture that takes it, and the first PTX version that has it.
const SUFFIXES: [(Suffix, u32, u32); 3] =
    [(Suffix::None, 0, 0), (Suffix::Family, 100, 88), (Suffix::Architecture, 90, 80)];

impl Sm {
    /// Every architecture with each suffix that it takes, oldest first.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ARCHITECTURES.into_iter().flat_map(|(number, ptx)| {
            let suffixes = SUFFIXES.into_iter().filter(move |&(_, first, _)| number >= first);
            suffixes.map(move |(suffix, _, suffix_ptx)| Self {
                number,
                suffix,
                first_ptx: PtxVersion(ptx.max(suffix_ptx)),
            })
        })
    }

    /// The architecture of this number and suffix, if there is one.
    pub fn new(number: u32, suffix: Suffix) -> Option<Self> {
        Self::all().find(|sm| (sm.number, sm.suffix) == (number, suffix))
    }

    /// The number in the name: 90 for `sm_90a`.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The letter after the number.
    pub fn suffix(&self) -> Suffix {
        self.suffix
    }

    /// The value of `__CUDA_ARCH__`: 900 for `sm_90a`.
    pub fn cuda_arch(&self) -> u32 {
        self.number * 10
    }

    /// The oldest PTX version that can name this architecture.
    pub fn min_ptx_version(&self) -> PtxVersion {
        self.first_ptx
    }

    /// Whether IR or PTX that was built for `built_for` can be compiled for `self`.
    pub fn runs(&self, built_for: &Self) -> bool {
        match built_for.suffix {
            Suffix::None => self.number >= built_for.number,
            Suffix::Family => self.suffix != Suffix::None && self.follows_in_family(built_for),
            Suffix::Architecture => self == built_for,
        }
    }

    /// Whether a cubin for `built_for` suits `self`. Unlike PTX, machine code does not outlive its family.
    pub fn runs_cubin(&self, built_for: &Self) -> bool {
        self.runs(built_for) && self.follows_in_family(built_for)
    }

    fn follows_in_family(&self, earlier: &Self) -> bool {
        // sm_101 is an early name of sm_110, not a member of sm_100's family.
        let family = |sm: &Self| if sm.number == 101 { 11 } else { sm.number / 10 };
        family(self) == family(earlier) && self.number >= earlier.number
    }
}

impl FromStr for Sm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim();
        Self::all().find(|sm| sm.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| Error::unknown_processor(name))
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Family => "f",
            Suffix::Architecture => "a",
        };
        f.pad(&format!("sm_{}{suffix}", self.number))
    }
}

serde_as_string!(Sm);
