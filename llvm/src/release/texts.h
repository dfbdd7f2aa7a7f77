// The texts by which the shim knows LLVM's errors and passes. `tests.rs` fails if either stops matching.
#pragma once

// How the fatal error of instruction selection starts.
inline constexpr char CannotSelectText[] = "Cannot select";
// The pass that writes AMD's code, which has no argument name.
inline constexpr char AmdgpuPrinterName[] = "AMDGPU Assembly Printer";
