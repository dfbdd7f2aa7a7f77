// jit INPUT TARGET OUT: finalizes the kernel saxpy for a target that is chosen at run time.
//   cc jit.c $(pkg-config --cflags --libs offload_jit) -o jit
#include <offload_jit.h>
#include <stdio.h>

static bool write_file(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  if (!file)
    return false;
  bool is_written = fwrite(data, 1, size, file) == size;
  return fclose(file) == 0 && is_written;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fputs("usage: jit INPUT TARGET OUT\n", stderr);
    return 2;
  }
  const char *kernels[] = {"saxpy"};
  OffloadInput input = {.name = argv[1]};
  OffloadRequest request = {.target = argv[2], .kernels = kernels, .kernel_count = 1};
  OffloadProgram *program = NULL;
  OffloadImage *image = NULL;

  OffloadError *error = offload_link(NULL, &input, 1, &program);
  if (!error)
    error = offload_finalize(program, &request, &image);

  int status = 1;
  if (error)
    fprintf(stderr, "error: %s\n", offload_error_message(error));
  else if (!write_file(argv[3], offload_image_data(image), offload_image_size(image)))
    perror(argv[3]);
  else
    status = 0;
  for (size_t index = 0; offload_image_kernel(image, index); index++)
    puts(offload_image_kernel(image, index));

  offload_error_free(error);
  offload_image_free(image);
  offload_program_free(program);
  return status;
}
