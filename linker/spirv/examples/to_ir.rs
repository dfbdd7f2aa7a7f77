//! Prints a SPIR-V file as generic LLVM IR.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: to_ir FILE.spv")?;
    print!("{}", offload_spirv::to_generic_ir(&std::fs::read(path)?, &Default::default())?.text);
    Ok(())
}
