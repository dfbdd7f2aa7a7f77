// Gives one NVPTX target machine 32-bit pointers to shared, constant and local memory. LLVM's own switch for that is
// an option of the whole process. Keep in step with short_pointers.rs.

#include <llvm/Target/TargetMachine.h>

namespace {

// How shim.cpp's Machine starts.
struct MachineStart {
  std::unique_ptr<llvm::TargetMachine> Target;
};

struct LayoutAccess : llvm::TargetMachine {
  static llvm::DataLayout &of(llvm::TargetMachine &Target) {
    return const_cast<llvm::DataLayout &>(Target.*&LayoutAccess::DL);
  }
};

} // namespace

extern "C" void offload_use_short_pointers(void *Machine) {
  llvm::TargetMachine &Target = *static_cast<MachineStart *>(Machine)->Target;
  LayoutAccess::of(Target) = llvm::DataLayout(Target.getTargetTriple().computeDataLayout("shortptr"));
}
