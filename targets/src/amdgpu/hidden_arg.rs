//! The optional slots of a kernel's implicit arguments.

/// A hidden argument of code object v5 and v6 that the runtime fills only if the kernel's metadata declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HiddenArg {
    /// The buffer of OpenCL's printf and of HIP's buffered printf.
    PrintfBuffer,
    /// The buffer through which the device calls the host.
    HostcallBuffer,
    /// The state for synchronising the grids of several devices.
    MultigridSyncArg,
    /// The heap of the device's `malloc`.
    HeapV1,
    /// The queue of OpenCL's device-side enqueue.
    DefaultQueue,
    /// The link from an enqueued kernel to its parent.
    CompletionAction,
    /// The size of the LDS that the launch asked for.
    DynamicLdsSize,
    /// The HSA queue that dispatched the kernel.
    QueuePtr,
}

impl HiddenArg {
    /// All of them, by rising offset.
    pub const ALL: [Self; 8] = [
        Self::PrintfBuffer,
        Self::HostcallBuffer,
        Self::MultigridSyncArg,
        Self::HeapV1,
        Self::DefaultQueue,
        Self::CompletionAction,
        Self::DynamicLdsSize,
        Self::QueuePtr,
    ];

    /// The distance in bytes from `llvm.amdgcn.implicitarg.ptr`.
    pub const fn offset(self) -> u64 {
        match self {
            Self::PrintfBuffer => 72,
            Self::HostcallBuffer => 80,
            Self::MultigridSyncArg => 88,
            Self::HeapV1 => 96,
            Self::DefaultQueue => 104,
            Self::CompletionAction => 112,
            Self::DynamicLdsSize => 120,
            Self::QueuePtr => 200,
        }
    }

    /// The size in bytes.
    pub const fn size(self) -> u64 {
        match self {
            Self::DynamicLdsSize => 4,
            _ => 8,
        }
    }

    /// The `.value_kind` in the kernel's metadata.
    pub const fn value_kind(self) -> &'static str {
        match self {
            Self::PrintfBuffer => "hidden_printf_buffer",
            Self::HostcallBuffer => "hidden_hostcall_buffer",
            Self::MultigridSyncArg => "hidden_multigrid_sync_arg",
            Self::HeapV1 => "hidden_heap_v1",
            Self::DefaultQueue => "hidden_default_queue",
            Self::CompletionAction => "hidden_completion_action",
            Self::DynamicLdsSize => "hidden_dynamic_lds_size",
            Self::QueuePtr => "hidden_queue_ptr",
        }
    }

    /// The argument that has this `.value_kind`.
    pub fn from_value_kind(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|argument| argument.value_kind() == kind)
    }
}
