// jit_api INPUT TARGET OUT: each function of the C library, with good arguments and with bad ones.
#undef NDEBUG
#include <assert.h>
#include <offload_jit.h>
#include <stdio.h>
#include <string.h>

static void refused(OffloadError *error, OffloadErrorKind kind, const char *words) {
  assert(offload_error_kind(error) == kind && strstr(offload_error_message(error), words));
  offload_error_free(error);
}

static void refuse_bad_arguments(const OffloadProgram *program, const char *target) {
  const OffloadErrorKind options = OFFLOAD_ERROR_KIND_OPTIONS;
  OffloadProgram *none = (OffloadProgram *)1;
  OffloadImage *image;
  OffloadBuffer *buffer;
  OffloadWarming *warming;
  refused(offload_link(NULL, NULL, 1, &none), options, "inputs is NULL");
  assert(!none);
  refused(offload_link(NULL, &(OffloadInput){0}, 1, &none), options, "is NULL");
  refused(offload_link(NULL, NULL, 0, NULL), options, "result is NULL");
  refused(offload_link(NULL, &(OffloadInput){"junk", "\xff\xfe", 2}, 1, &none), OFFLOAD_ERROR_KIND_INPUT, "junk");
  refused(offload_finalize(NULL, &(OffloadRequest){.target = target}, &image), options, "program is NULL");
  refused(offload_finalize(program, NULL, &image), options, "request is NULL");
  refused(offload_program_kernels(NULL, target, &buffer), options, "program is NULL");
  refused(offload_program_save(program, NULL, &buffer), options, "request is NULL");
  refused(offload_warm(program, &(OffloadRequest){0}, &warming), options, "target is NULL");
  refused(offload_warming_wait(NULL), options, "warming is NULL");
  const struct {
    OffloadRequest request;
    const char *words;
  } cases[] = {
      {{.target = "\xff"}, "not UTF-8"},
      {{.target = target, .kernel_count = 1}, "kernels is NULL"},
      {{.target = target, .kernels = &(const char *){NULL}, .kernel_count = 1}, "name is NULL"},
      {{.target = target, .bindings = &(OffloadBinding){.name = "k"}, .binding_count = 1}, "no kind 0"},
      {{.target = target, .options = "{"}, "in the options"},
  };
  for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
    refused(offload_finalize(program, &cases[index].request, &image), options, cases[index].words);

  assert(!offload_error_kind(NULL) && !offload_error_message(NULL) && !offload_buffer_data(NULL));
  assert(!offload_image_data(NULL) && !offload_image_size(NULL) && !offload_image_text(NULL));
  assert(!offload_image_kernel(NULL, 0) && !offload_image_warning(NULL, 0) && !offload_image_report(NULL));
  offload_session_free(NULL), offload_program_free(NULL), offload_image_free(NULL), offload_buffer_free(NULL);
  offload_warming_cancel(NULL), offload_warming_free(NULL), offload_error_free(NULL);
}

int main(int argc, char **argv) {
  assert(argc == 4);
  const char *target = argv[2], *saxpy = "saxpy";
  OffloadSession *session = offload_session_new(&(OffloadConfig){.no_cache = true, .threads = 2});
  OffloadProgram *linked, *program;
  OffloadBuffer *saved, *names;
  assert(!offload_link(session, &(OffloadInput){.name = argv[1]}, 1, &linked));
  assert(!offload_program_save(linked, &(OffloadRequest){.target = target}, &saved));
  assert(!offload_link(session, &(OffloadInput){NULL, offload_buffer_data(saved), offload_buffer_size(saved)}, 1, &program));
  offload_buffer_free(saved), offload_program_free(linked), offload_session_free(session);

  assert(!offload_program_kernels(program, target, &names));
  assert(offload_buffer_size(names) == 18 && !memcmp(offload_buffer_data(names), "saxpy\0wave\0filter", 18));
  offload_buffer_free(names);
  refuse_bad_arguments(program, target);

  const OffloadBinding bindings[] = {
      {OFFLOAD_BINDING_KIND_ARGUMENT, saxpy, .index = 1, .value = {OFFLOAD_VALUE_KIND_REAL, .real = 5}},
      {OFFLOAD_BINDING_KIND_BLOCK_SIZE, saxpy, .block_size = {64, 1, 1}},
  };
  OffloadRequest request = {target, NULL, &saxpy, 1, bindings, 2, "{\"level\": 2}"};
  OffloadWarming *warming;
  OffloadImage *image;
  assert(!offload_warm(program, &request, &warming) && !offload_warming_wait(warming));
  assert(!offload_finalize(program, &request, &image) && offload_image_units_compiled(image) == 0);
  offload_warming_free(warming), offload_program_free(program);

  assert(!strcmp(offload_image_kernel(image, 0), saxpy) && !offload_image_kernel(image, 1));
  assert(!offload_image_warning(image, 0));
  assert(target[0] == 's' ? strlen(offload_image_text(image)) == offload_image_size(image) : !offload_image_text(image));
  puts(offload_image_report(image));
  FILE *out = fopen(argv[3], "wb");
  assert(fwrite(offload_image_data(image), offload_image_size(image), 1, out) == 1 && !fclose(out));
  offload_image_free(image);
}
