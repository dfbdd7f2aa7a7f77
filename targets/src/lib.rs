//! What each GPU is: target ids, limits and the hidden-argument layout.

/// Stores a type as the text of its `Display` and `FromStr`.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub mod amdgpu;
mod error;
pub mod names;
pub mod nvptx;

use std::fmt;
use std::str::FromStr;

pub use error::Error;
pub use names::demangle;

/// Who makes a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// AMD.
    Amd,
    /// NVIDIA.
    Nvidia,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd => "AMD",
            Self::Nvidia => "NVIDIA",
        })
    }
}

/// A GPU that code can be generated for, such as `gfx90a:xnack+` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// An AMD processor and its features.
    Amdgpu(amdgpu::TargetId),
    /// An NVIDIA architecture.
    Nvptx(nvptx::Sm),
}

impl Target {
    /// Every processor of both vendors, with its features left as "any".
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let amd = amdgpu::Processor::ALL.iter().map(|processor| Self::Amdgpu(processor.into()));
        amd.chain(nvptx::Sm::all().map(Self::Nvptx))
    }

    /// Who makes this GPU.
    pub fn vendor(&self) -> Vendor {
        match self {
            Self::Amdgpu(_) => Vendor::Amd,
            Self::Nvptx(_) => Vendor::Nvidia,
        }
    }

    /// LLVM's target triple.
    pub fn triple(&self) -> &'static str {
        match self {
            Self::Amdgpu(_) => amdgpu::TRIPLE,
            Self::Nvptx(_) => nvptx::TRIPLE,
        }
    }

    /// LLVM's processor name: the target without its features.
    pub fn processor(&self) -> String {
        match self {
            Self::Amdgpu(id) => id.processor.name.to_owned(),
            Self::Nvptx(sm) => sm.to_string(),
        }
    }

    /// Whether code that was built for `built_for` is valid on every GPU that `self` stands for.
    pub fn runs(&self, built_for: &Self) -> bool {
        match (self, built_for) {
            (Self::Amdgpu(id), Self::Amdgpu(built_for)) => id.runs(built_for),
            (Self::Nvptx(sm), Self::Nvptx(built_for)) => sm.runs(built_for),
            _ => false,
        }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim().get(..2).is_some_and(|start| start.eq_ignore_ascii_case("sm")) {
            text.parse().map(Self::Nvptx)
        } else {
            text.parse().map(Self::Amdgpu)
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amdgpu(id) => id.fmt(f),
            Self::Nvptx(sm) => sm.fmt(f),
        }
    }
}

serde_as_string!(Target);
