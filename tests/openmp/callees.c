// A parallel region outside any kernel.
#pragma omp begin declare target
void double_in_parallel(int n, float *row) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) row[i] *= 2;
}
#pragma omp end declare target
