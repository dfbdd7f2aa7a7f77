//! What LLVM's address sanitizer calls things. `tests/test_clang_drivers.py` fails if they change.

/// The attribute of a function that is instrumented.
pub const INSTRUMENTED: &str = "sanitize_address";

/// The pass that moves an instrumented AMD kernel's LDS to the heap.
pub const MOVE_LDS: &str = "amdgpu-sw-lower-lds";

/// The function of the sanitizer's runtime that allocates for that pass.
pub const ALLOCATOR: &str = "__asan_malloc_impl";

/// How the names of the runtime's functions start.
pub const RUNTIME_PREFIX: &str = "__asan_";
