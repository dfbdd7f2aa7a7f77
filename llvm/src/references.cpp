// The ways to refer to a global that are no operand. references.rs declares these functions.

#include "llvm-c/Core.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

extern "C" {

// Reports each constant that may hold an address, in the metadata of a global and of its instructions.
// Debug info is passed over: it describes globals without needing them.
void offload_metadata_constants(LLVMValueRef Owner, void *List, void (*Report)(void *, LLVMValueRef)) {
  SmallPtrSet<const Metadata *, 32> Seen;
  SmallVector<const Metadata *> Pending;
  auto Visit = [&](const Metadata *Item) {
    if (Item && !isa<DINode, DILocation, DIGlobalVariableExpression>(Item) && Seen.insert(Item).second)
      Pending.push_back(Item);
  };
  SmallVector<std::pair<unsigned, MDNode *>> Attached;
  unwrap<GlobalObject>(Owner)->getAllMetadata(Attached);
  for (auto &[Kind, Node] : Attached)
    Visit(Node);
  if (auto *F = dyn_cast<Function>(unwrap(Owner))) {
    for (Instruction &I : instructions(*F)) {
      if (I.hasMetadataOtherThanDebugLoc()) {
        Attached.clear();
        I.getAllMetadataOtherThanDebugLoc(Attached);
        for (auto &[Kind, Node] : Attached)
          Visit(Node);
      }
      if (auto *Call = dyn_cast<CallBase>(&I))
        for (Value *Argument : Call->args())
          if (auto *Wrapped = dyn_cast<MetadataAsValue>(Argument))
            Visit(Wrapped->getMetadata());
    }
  }
  while (!Pending.empty()) {
    const Metadata *Item = Pending.pop_back_val();
    if (auto *Node = dyn_cast<MDNode>(Item))
      for (const Metadata *Operand : Node->operands())
        Visit(Operand);
    else if (auto *Wrapped = dyn_cast<ConstantAsMetadata>(Item); Wrapped && !isa<ConstantData>(Wrapped->getValue()))
      Report(List, wrap(Wrapped->getValue()));
  }
}

LLVMValueRef offload_wrapped_global(LLVMValueRef V) {
  return isa<DSOLocalEquivalent, NoCFIValue>(unwrap(V)) ? wrap(unwrap<Constant>(V)->getOperand(0)) : nullptr;
}

void offload_append_to_compiler_used(LLVMModuleRef M, LLVMValueRef *Globals, unsigned Count) {
  appendToCompilerUsed(*unwrap(M), ArrayRef(unwrap<GlobalValue>(Globals, Count), Count));
}
}
