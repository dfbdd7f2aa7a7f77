// Instantiates CUB's device-wide algorithms.
#include <cub/cub.cuh>

template <class T> void use(void *scratch, size_t &bytes, T *in, T *out, int *keys, int *count, int size) {
  cub::DeviceReduce::Sum(scratch, bytes, in, out, size);
  cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, size);
  cub::DeviceRadixSort::SortPairs(scratch, bytes, in, out, keys, keys + size, size);
  cub::DeviceSelect::Unique(scratch, bytes, in, out, count, size);
  cub::DeviceHistogram::HistogramEven(scratch, bytes, in, count, 65, T(0), T(64), size);
}

template void use(void *, size_t &, float *, float *, int *, int *, int);
template void use(void *, size_t &, long *, long *, int *, int *, int);
