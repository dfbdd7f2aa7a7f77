//! The parts of PTX that not every version or every GPU has, as the tests find them in ptxas.
//!
//! The list is not complete. Code that LLVM selects is held to the target before it is written, so this is for what
//! LLVM only copies, which is inline assembly, and for debug info.

use offload_targets::nvptx::PtxVersion;

/// A part of PTX, with the first version and the first sm that have it.
#[derive(Clone, Copy)]
pub(super) struct Feature {
    pub name: &'static str,
    pub version: PtxVersion,
    pub sm: u32,
}

const fn feature(name: &'static str, version: u32, sm: u32) -> Feature {
    Feature { name, version: PtxVersion(version), sm }
}

pub(super) const ALIAS: Feature = feature(".alias", 63, 30);
pub(super) const NO_RETURN: Feature = feature(".noreturn", 64, 30);
pub(super) const WITHOUT_SYNC: Feature = feature("shfl and vote without .sync", 30, 0);
pub(super) const SECTION_LABEL: Feature = feature("a label in a debug section", 70, 0);
pub(super) const LABEL_DIFFERENCE: Feature = feature("a difference of labels in a debug section", 75, 0);

/// Each is the start of an instruction's name, or else, if it starts with a dot, modifiers of any instruction.
const INSTRUCTIONS: &[Feature] = &[
    feature("shfl.sync", 60, 30),
    feature("vote.sync", 60, 30),
    feature("match", 60, 70),
    feature("fence", 60, 70),
    feature("activemask", 62, 30),
    feature("nanosleep", 62, 70),
    feature("mma", 64, 70),
    feature("ldmatrix", 65, 75),
    feature("tanh", 70, 75),
    feature("cp.async", 70, 80),
    feature("mbarrier", 70, 80),
    feature("redux", 70, 80),
    feature("alloca", 73, 52),
    feature("stacksave", 73, 52),
    feature("applypriority", 74, 80),
    feature("createpolicy", 74, 80),
    feature("discard", 74, 80),
    feature(".L1::evict_first", 74, 70),
    feature(".L1::evict_last", 74, 70),
    feature(".L1::no_allocate", 74, 70),
    feature(".L2::64B", 74, 75),
    feature(".L2::128B", 74, 75),
    feature(".L2::256B", 74, 80),
    feature(".L2::cache_hint", 74, 80),
    feature("bmsk", 76, 70),
    feature("szext", 76, 70),
    feature("cvta.param", 77, 70),
    feature("movmatrix", 78, 75),
    feature("stmatrix", 78, 90),
    feature("barrier.cluster", 78, 90),
    feature("griddepcontrol", 78, 90),
    feature(".shared::cta", 78, 0),
    feature(".shared::cluster", 78, 90),
    feature("cp.async.bulk", 80, 90),
    feature("elect", 80, 90),
    feature("setmaxnreg", 80, 90),
    feature("wgmma", 80, 90),
    feature(".s16x2", 80, 90),
    feature(".u16x2", 80, 90),
    feature("multimem", 81, 90),
    feature(".mmio", 82, 70),
    feature(".b128", 83, 70),
    feature("tensormap", 83, 90),
    feature("tcgen05", 86, 100),
    feature(".f32x2", 86, 100),
    feature(".v8.b32", 88, 100),
    feature(".v8.f32", 88, 100),
];

/// What an instruction such as `ld.global.L2::128B.u32` uses.
pub(super) fn of_instruction(instruction: &str) -> impl Iterator<Item = Feature> {
    let lacks_sync =
        (instruction.starts_with("shfl.") || instruction.starts_with("vote.")) && !instruction.contains(".sync");
    let listed = INSTRUCTIONS.iter().copied().filter(|feature| {
        instruction.match_indices(feature.name).any(|(start, name)| {
            let rest = &instruction[start + name.len()..];
            (start == 0 || name.starts_with('.')) && (rest.is_empty() || rest.starts_with('.'))
        })
    });
    listed.chain(lacks_sync.then_some(WITHOUT_SYNC))
}
