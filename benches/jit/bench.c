// bench INPUT ARCH MODE COUNT: bench.rs, through the C library.
//   cc -O2 -pthread bench.c -I../../bindings/c/include -L../../target/release -loffload_jit -o bench
#include <offload_jit.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static OffloadSession *session;
static OffloadInput input = {.name = "input"};
static OffloadRequest request;

static void require(bool holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double call(void) {
  double start = now();
  OffloadProgram *program;
  OffloadImage *image = NULL;
  OffloadError *error = offload_link(session, &input, 1, &program);
  if (!error)
    error = offload_finalize(program, &request, &image);
  require(!error, offload_error_message(error));
  offload_image_free(image);
  offload_program_free(program);
  return now() - start;
}

static void *repeat(void *count) {
  for (long left = *(long *)count; left > 0; left--)
    call();
  return NULL;
}

static double throughput(int threads, long count) {
  pthread_t callers[2];
  double start = now();
  for (int index = 0; index < threads; index++)
    require(!pthread_create(&callers[index], NULL, repeat, &count), "cannot start a thread");
  for (int index = 0; index < threads; index++)
    pthread_join(callers[index], NULL);
  return threads * count / (now() - start);
}

static long resident_bytes(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  require(file && fscanf(file, "%*d %ld", &pages) == 1, "cannot read /proc/self/statm");
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

static void read_input(const char *path) {
  FILE *file = fopen(path, "rb");
  require(file && !fseek(file, 0, SEEK_END), "cannot open the input");
  input.size = ftell(file);
  rewind(file);
  void *data = malloc(input.size);
  require(data && fread(data, 1, input.size, file) == input.size, "cannot read the input");
  input.data = data;
  fclose(file);
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
  require(argc == 5 && atol(argv[4]) > 0, "usage: bench INPUT ARCH MODE COUNT");
  const char *mode = argv[3], *kernel = strncmp(mode, "kernel:", 7) ? NULL : mode + 7;
  long count = atol(argv[4]);
  read_input(argv[1]);
  session = offload_session_new(&(OffloadConfig){.no_cache = strcmp(mode, "hit") != 0});
  request = (OffloadRequest){.target = argv[2], .kernels = &kernel, .kernel_count = kernel != NULL};

  double first = call();
  if (!strcmp(mode, "threads")) {
    throughput(2, 3);
    double one = throughput(1, count), two = throughput(2, count);
    printf("{\"count\":%ld,\"calls_per_second_1\":%g,\"calls_per_second_2\":%g,\"speedup\":%g}\n", count, one, two,
           two / one);
  } else if (!strcmp(mode, "memory")) {
    repeat(&(long){count / 10});
    long early = resident_bytes();
    repeat(&(long){count - count / 10});
    printf("{\"count\":%ld,\"rss_bytes_early\":%ld,\"rss_bytes_end\":%ld}\n", count, early, resident_bytes());
  } else {
    require(kernel || !strcmp(mode, "cold") || !strcmp(mode, "hit"), "there is no such mode");
    double *times = calloc(count, sizeof *times);
    require(times, "out of memory");
    for (long index = 0; index < count; index++)
      times[index] = call();
    qsort(times, count, sizeof *times, compare);
    printf("{\"count\":%ld,\"median_seconds\":%g,\"min_seconds\":%g,\"first_seconds\":%g}\n", count, times[count / 2],
           times[0], first);
  }
}
