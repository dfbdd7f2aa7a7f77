// One kernel leaves a function's address for another, and that function has a parallel region.
#pragma omp begin declare target
void double_in_parallel(int n, float *row);
void (*chosen)(int, float *);
#pragma omp end declare target

void choose(int n, float *a) {
#pragma omp target
  {
    int last = n - 1;
    a[last] = 0;
    chosen = double_in_parallel;
  }
}

void apply(int n, float *a) {
#pragma omp target
  {
    int count = n;
    chosen(count, a);
  }
}
