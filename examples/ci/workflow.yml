# For GitHub Actions: copy to .github/workflows/kernels.yml.
name: Kernels
on: [push, pull_request]

jobs:
  check:
    runs-on: ubuntu-latest
    # An image of yours that has offload, clang 22, ROCm and CUDA, and sets ROCM_PATH and CUDA_PATH.
    container: ${{ vars.KERNEL_BUILD_IMAGE }}
    env:
      OFFLOAD_CACHE_DIR: .offload-cache
    steps:
      - uses: actions/checkout@v4
      # Kernels that did not change are not compiled again.
      - uses: actions/cache@v4
        with:
          path: .offload-cache
          key: offload-${{ github.sha }}
          restore-keys: offload-
      - run: ./check.sh
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: checks
          path: build/checks.xml
