// Repairs what LLVM's instruction selection gets wrong on AMD processors with 16-bit registers (gfx11 and later).
//
// Only vector registers have a high half that can be named. Selection asks for that of a scalar register too, when it
// takes a uniform vector of bytes apart, and the copy later crashes the back end. This pass has a scalar instruction
// move the half down first. It changes no function that is free of such reads.

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

namespace {

// The back end's headers are not installed, so its tables are searched by name.
const MCInstrDesc &instructionNamed(const TargetInstrInfo &Instructions, StringRef Name) {
  for (unsigned Opcode = 0; Opcode < Instructions.getNumOpcodes(); ++Opcode)
    if (Instructions.getName(Opcode) == Name)
      return Instructions.get(Opcode);
  report_fatal_error("the back end has no instruction " + Name);
}

const TargetRegisterClass *classNamed(const TargetRegisterInfo &Registers, StringRef Name) {
  for (const TargetRegisterClass &Class : Registers.regclasses())
    if (Registers.getRegClassName(&Class) == Name)
      return &Class;
  report_fatal_error("the back end has no register class " + Name);
}

unsigned subRegisterAt(const TargetRegisterInfo &Registers, unsigned Offset, unsigned Bits) {
  for (unsigned Index = 1; Index < Registers.getNumSubRegIndices(); ++Index)
    if (Registers.getSubRegIdxOffset(Index) == Offset && Registers.getSubRegIdxSize(Index) == Bits)
      return Index;
  report_fatal_error("the back end lacks a sub-register");
}

bool readsScalarHighHalf(const MachineOperand &Operand, const MachineRegisterInfo &Virtuals) {
  if (!Operand.isReg() || !Operand.isUse() || !Operand.getSubReg())
    return false;
  const TargetRegisterInfo &Registers = *Virtuals.getTargetRegisterInfo();
  if (Registers.getSubRegIdxOffset(Operand.getSubReg()) % 32 != 16)
    return false;
  StringRef Class = Registers.getRegClassName(Virtuals.getRegClass(Operand.getReg()));
  return Class.contains("SReg") || Class.contains("SGPR");
}

void readLowHalfInstead(MachineInstr &User, MachineOperand &Operand) {
  MachineFunction &Function = *User.getMF();
  MachineRegisterInfo &Virtuals = Function.getRegInfo();
  const TargetRegisterInfo &Registers = *Virtuals.getTargetRegisterInfo();
  Register Source = Operand.getReg();
  unsigned Word = 0;
  if (Registers.getRegSizeInBits(Source, Virtuals) > 32)
    Word = subRegisterAt(Registers, Registers.getSubRegIdxOffset(Operand.getSubReg()) - 16, 32);

  // A shift would overwrite the condition code, which may be live here.
  const MCInstrDesc &Pack = instructionNamed(*Function.getSubtarget().getInstrInfo(), "S_PACK_HH_B32_B16");
  Register Packed = Virtuals.createVirtualRegister(classNamed(Registers, "SReg_32"));
  BuildMI(*User.getParent(), User, User.getDebugLoc(), Pack, Packed).addReg(Source, {}, Word).addReg(Source, {}, Word);
  Operand.setReg(Packed);
  Operand.setSubReg(subRegisterAt(Registers, 0, 16));
}

struct RepairHighHalves final : MachineFunctionPass {
  static inline char ID;
  RepairHighHalves() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Repair high halves of scalar registers"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }
  bool runOnMachineFunction(MachineFunction &Function) override {
    bool Changed = false;
    for (MachineBasicBlock &Block : Function)
      for (MachineInstr &User : make_range(Block.getFirstNonPHI(), Block.end()))
        for (MachineOperand &Operand : User.operands())
          if (!User.isDebugInstr() && readsScalarHighHalf(Operand, Function.getRegInfo())) {
            readLowHalfInstead(User, Operand);
            Changed = true;
          }
    return Changed;
  }
};

} // namespace

// Adds the pass to every AMD code generator that is built from now on.
extern "C" void offload_repair_high_halves() {
  // It is never destroyed, since a thread may still be generating code when the process exits.
  [[maybe_unused]] static auto *Registration =
      new RegisterTargetPassConfigCallback([](TargetMachine &Target, PassManagerBase &, TargetPassConfig *Passes) {
        if (Target.getTargetTriple().isAMDGPU())
          Passes->insertPass(&FinalizeISelID, new RepairHighHalves);
      });
}
