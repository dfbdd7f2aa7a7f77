//! What is known of an image. In JSON every field is always there, and `null` is "this format cannot tell".

use std::fmt;

use offload_targets::Target;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::demangle;

/// The kinds of finished image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A linked AMDGPU code object.
    CodeObject,
    /// A relocatable AMDGPU object.
    AmdgpuObject,
    /// NVIDIA machine code.
    Cubin,
    /// PTX text.
    Ptx,
}

/// One image for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageReport {
    /// The target id. It is text, since other people's images may be for GPUs that cannot be linked for.
    pub target: String,
    /// The kind of image.
    pub format: Format,
    /// The version of the code object (`6`) or of PTX (`8.8`).
    pub version: Option<String>,
    /// The size of the image in bytes.
    pub size: u64,
    /// The kernels, in the image's order.
    pub kernels: Vec<KernelReport>,
    /// The variables that the host can name.
    pub variables: Vec<Variable>,
    /// The symbols that the image needs from the loader or from a later link.
    pub imports: Vec<String>,
}

impl ImageReport {
    /// The target, if it is one that can be linked for.
    pub fn known_target(&self) -> Option<Target> {
        self.target.parse().ok()
    }
}

/// One kernel. JSON and other readable formats also get its `demangled` name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct KernelReport {
    /// The symbol.
    pub name: String,
    /// The arguments, hidden ones included, by rising offset.
    pub arguments: Vec<Argument>,
    /// The bytes that a launch passes.
    pub argument_size: u64,
    /// Registers for a thread: VGPRs and AGPRs on AMD.
    pub registers: Option<u32>,
    /// The AGPRs among `registers`.
    pub accumulation_registers: Option<u32>,
    /// SGPRs.
    pub scalar_registers: Option<u32>,
    /// Bytes of static LDS or shared memory for a work-group. For PTX, what the code that it reaches declares.
    pub lds: Option<u64>,
    /// Bytes of scratch or stack for a thread, without what a dynamic stack adds.
    pub scratch: Option<u64>,
    /// Whether recursion, an indirect call or `alloca` leaves the stack's size open.
    pub dynamic_stack: Option<bool>,
    /// Spilled VGPRs on AMD; instructions that spill or refill on NVIDIA.
    pub spills: Option<u32>,
    /// Spilled SGPRs.
    pub scalar_spills: Option<u32>,
    /// Bytes of machine code, without separate functions that it calls.
    pub code_size: Option<u64>,
    /// Lanes in a wave or warp.
    pub wave_size: u32,
    /// The largest work-group or block, if the kernel states one.
    pub max_work_group_size: Option<u32>,
    /// The most waves on a SIMD (AMD) or warps on a multiprocessor (NVIDIA).
    pub occupancy: Option<u32>,
    /// What it needs from the runtime, sorted.
    pub services: Vec<Service>,
    /// Whether it may call a function that a later link must supply, and so need more than is stated here.
    pub calls_imports: bool,
}

impl KernelReport {
    /// The name as the source has it. It is worked out on each call.
    pub fn demangled_name(&self) -> String {
        demangle(&self.name)
    }
}

impl Serialize for KernelReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Readable<'a> {
            demangled: String,
            #[serde(flatten, serialize_with = "KernelReport::serialize")]
            kernel: &'a KernelReport,
        }
        // The cache stores a report with every link, and must not pay for demangling.
        if serializer.is_human_readable() {
            Readable { demangled: self.demangled_name(), kernel: self }.serialize(serializer)
        } else {
            Self::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for KernelReport {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    /// Where it starts among the arguments, in bytes.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
    /// AMD's `.value_kind`, such as `global_buffer` or `hidden_heap_v1`. On NVIDIA it is always `by_value`.
    pub kind: String,
}

/// A variable that the host can name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// The symbol.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
}

/// Something that the runtime must set up for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    /// AMD's calls from the device to the host.
    Hostcall,
    /// The heap of `malloc`.
    Heap,
    /// A printf buffer. HIP's default printf uses `Hostcall` instead.
    Printf,
    /// NVIDIA's report of a failed assertion.
    Assert,
    /// Synchronisation of grids.
    MultigridSync,
    /// OpenCL's queue for device-side enqueue.
    DefaultQueue,
    /// The link from an enqueued kernel to its parent.
    CompletionAction,
    /// LDS or shared memory whose size the launch gives. A cubin does not record it.
    DynamicLds,
    /// The HSA queue.
    Queue,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CodeObject => "code object",
            Self::AmdgpuObject => "AMDGPU object",
            Self::Cubin => "cubin",
            Self::Ptx => "PTX",
        })
    }
}
