//! How LLVM spells the attributes and features that Offload reads and writes.

use crate::{Attribute, Function};

/// The attribute that holds a function's [`Denormals`].
const DENORMALS: &str = "denormal_fpenv";

/// Features of earlier releases, each with the attribute that has taken its place. One without any only allowed a
/// shortcut, so it is safe to do without.
const FORMER_FEATURES: [(&str, Option<&str>); 4] = [
    ("tgsplit", Some(THREAD_GROUP_SPLIT)),
    ("relaxed-buffer-oob-mode", None),
    ("promote-alloca", None),
    ("DumpCode", None),
];

/// The attribute of AMD code whose work-groups may be spread over compute units.
pub const THREAD_GROUP_SPLIT: &str = "amdgpu-tg-split";

/// A list of features in this release's terms: those that are still features, and the attributes for the others.
pub fn restate_features(features: &str) -> (String, Vec<&'static str>) {
    let (mut kept, mut attributes) = (Vec::new(), Vec::new());
    for feature in features.split(',') {
        match FORMER_FEATURES.iter().find(|(name, _)| feature.get(1..) == Some(name)) {
            None => kept.push(feature),
            Some(&(_, attribute)) => {
                attributes.retain(|&earlier| Some(earlier) != attribute);
                attributes.extend(attribute.filter(|_| feature.starts_with('+')));
            }
        }
    }
    (kept.join(","), attributes)
}

/// What instructions do with denormal results and operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DenormalMode(u8);

impl DenormalMode {
    /// They are kept.
    pub const IEEE: Self = Self(0b0000);
    /// They become zeros of the same sign.
    pub const FLUSH: Self = Self(0b0101);
    /// The code suits whichever mode its caller has.
    pub const DYNAMIC: Self = Self(0b1111);

    /// Whether denormal results become zeros, of either sign.
    pub fn flushes(self) -> bool {
        matches!(self.0 & 0b11, 1 | 2)
    }
}

impl std::fmt::Display for DenormalMode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = |kind: u8| ["ieee", "preservesign", "positivezero", "dynamic"][usize::from(kind & 0b11)];
        match (name(self.0), name(self.0 >> 2)) {
            (results, operands) if results == operands => f.write_str(results),
            (results, operands) => write!(f, "{results}|{operands}"),
        }
    }
}

/// The denormal modes of a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Denormals {
    /// For single precision.
    pub float: DenormalMode,
    /// For all other types.
    pub other: DenormalMode,
}

impl Function {
    /// Its denormal modes.
    pub fn denormals(self) -> Denormals {
        let bits = self.attributes().get(DENORMALS).map_or(0, Attribute::number) as u8;
        Denormals { float: DenormalMode(bits >> 4), other: DenormalMode(bits & 0b1111) }
    }

    /// Sets its denormal modes.
    pub fn set_denormals(self, context: &crate::Context, modes: Denormals) {
        if modes != self.denormals() {
            let bits = modes.float.0 << 4 | modes.other.0;
            let stated = (bits != 0).then(|| context.attribute(DENORMALS, bits.into()));
            self.attributes().edit(|attribute| !attribute.is(DENORMALS), stated.as_slice());
        }
    }
}
