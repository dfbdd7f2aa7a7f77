// A third party's runtime for AMD GPUs. It finds its mailbox in the hostcall slot, with no call to ROCm's libraries.
#define DEVICE __attribute__((device))

// Offsets among the hidden arguments of code object v5 and v6.
enum { GROUP_SIZE_X = 12, HOSTCALL_BUFFER = 80 };

template <typename T> static DEVICE T hidden(int offset) {
  return *(const T *)((const char *)__builtin_amdgcn_implicitarg_ptr() + offset);
}

DEVICE void rt_post(int message) { *hidden<volatile int *>(HOSTCALL_BUFFER) = message; }
DEVICE int rt_group_size() { return hidden<unsigned short>(GROUP_SIZE_X); }
