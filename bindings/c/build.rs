//! Sets how the shared library is linked.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,liboffload_jit.so");
    // Its threads and its panic hook may outlive the last handle, so `dlclose` must leave the code in place.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
