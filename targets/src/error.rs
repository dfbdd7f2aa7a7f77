//! Why text does not name a target.

use crate::Target;

/// Why text or ELF flags do not name a target or a PTX version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No supported processor has this name.
    #[error("unknown target `{name}`; {}", advice(.suggestion.as_deref()))]
    UnknownProcessor {
        /// The name as written.
        name: String,
        /// The supported name that is nearest, if one is near.
        suggestion: Option<String>,
    },
    /// What follows a colon is not a feature with a sign.
    #[error("unknown feature `{feature}` in target `{id}`; the features are sramecc+, sramecc-, xnack+ and xnack-")]
    UnknownFeature {
        /// The whole target id.
        id: String,
        /// The part at fault.
        feature: String,
    },
    /// The processor cannot switch this feature.
    #[error("{processor} has no `{feature}` setting")]
    UnsupportedFeature {
        /// The processor's name.
        processor: &'static str,
        /// The feature's name.
        feature: &'static str,
    },
    /// A feature is given twice.
    #[error("target `{id}` sets `{feature}` twice")]
    RepeatedFeature {
        /// The whole target id.
        id: String,
        /// The feature's name.
        feature: &'static str,
    },
    /// ELF flags name a processor outside gfx9 to gfx13.
    #[error("the ELF flags name processor {0:#x}, which is none of the supported ones, gfx9 to gfx13")]
    UnknownMach(u32),
    /// The text is not a PTX version.
    #[error("`{0}` is not a PTX version; write one like 8.8")]
    BadPtxVersion(String),
}

fn advice(suggestion: Option<&str>) -> String {
    match suggestion {
        Some(name) => format!("did you mean `{name}`?"),
        None => "targets are written like gfx942, gfx90a:xnack+ or sm_90".to_owned(),
    }
}

impl Error {
    pub(crate) fn unknown_processor(name: &str) -> Self {
        const LONGEST_MISSPELLING: usize = 32;
        const MOST_EDITS: usize = 2;
        // nvcc's name for the same architecture.
        let wanted = name.to_ascii_lowercase().replace("compute_", "sm_");
        let suggestion = Target::all()
            .filter(|_| wanted.len() <= LONGEST_MISSPELLING)
            .map(|target| target.processor())
            .map(|known| (strsim::osa_distance(&wanted, &known), known))
            .filter(|(edits, _)| *edits <= MOST_EDITS)
            .min_by_key(|(edits, known)| {
                let shared_start = known.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count();
                (*edits, std::cmp::Reverse(shared_start))
            })
            .map(|(_, known)| known);
        Self::UnknownProcessor { name: name.to_owned(), suggestion }
    }
}
