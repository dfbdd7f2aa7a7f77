const builtin = @import("builtin");
const std = @import("std");

const kernel: std.builtin.CallingConvention = if (builtin.cpu.arch == .nvptx64) .nvptx_kernel else .amdgcn_kernel;

/// Each work-item takes an integer's square root with the standard library.
export fn roots(numbers: [*]addrspace(.global) u32) callconv(kernel) void {
    numbers[@workItemId(0)] = std.math.sqrt(numbers[@workItemId(0)]);
}
