// Instantiates rocPRIM's device-wide algorithms.
#include <hip/hip_runtime.h>
#include <chrono>
#include <cstring>
#include <rocprim/rocprim.hpp>

template <class T> void use(void *scratch, size_t &bytes, T *in, T *out, int *keys, unsigned *count, size_t size) {
  rocprim::reduce(scratch, bytes, in, out, size, rocprim::plus<T>());
  rocprim::inclusive_scan(scratch, bytes, in, out, size, rocprim::plus<T>());
  rocprim::radix_sort_pairs(scratch, bytes, in, out, keys, keys + size, size);
  rocprim::merge(scratch, bytes, in, in + size, out, size, size);
  rocprim::unique(scratch, bytes, in, out, count, size);
  rocprim::histogram_even(scratch, bytes, in, size, count, 65, T(0), T(64));
}

template void use(void *, size_t &, float *, float *, int *, unsigned *, size_t);
template void use(void *, size_t &, long *, long *, int *, unsigned *, size_t);
