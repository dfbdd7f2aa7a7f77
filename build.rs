//! Links the programs at a fixed address: relocating LLVM's tables would take a tenth of a small link.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
