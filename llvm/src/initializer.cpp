// What the C API lacks for changing a variable's type. Keep in step with initializer.rs.

#include <llvm/IR/Constant.h>
#include <llvm/IR/GlobalVariable.h>

extern "C" void offload_replace_initializer(llvm::GlobalVariable *Variable, llvm::Constant *Value) {
  Variable->replaceInitializer(Value);
}
