//! Reads the texts of LLVM's errors.

/// The function that an error names as its place.
pub fn function_in(error: &str) -> Option<&str> {
    // Both "in function" and "In function" occur.
    let (_, rest) = error.rsplit_once("n function")?;
    rest.split(|c: char| c.is_whitespace() || "':".contains(c)).find(|word| !word.is_empty())
}

/// What the processor has no instruction for.
#[derive(Debug, PartialEq, Eq)]
pub enum Unselected<'a> {
    /// An intrinsic, by its name without types.
    Intrinsic(&'a str),
    /// Any other operation, such as `f64 = fsin`.
    Operation(String),
}

/// What an error of instruction selection is about.
pub fn unselected(error: &str) -> Option<Unselected<'_>> {
    let what = error.lines().next()?.strip_prefix("Cannot select: ")?;
    // A node reads `0x55d0: f64 = fsin 0x55e8`; the addresses mean nothing to a user.
    let operation = || what.split_whitespace().filter(|word| !word.starts_with("0x")).collect::<Vec<_>>().join(" ");
    Some(what.strip_prefix("intrinsic %").map_or_else(|| Unselected::Operation(operation()), Unselected::Intrinsic))
}

/// Whether a kernel needs more LDS than there is.
pub fn is_about_lds(error: &str) -> bool {
    error.lines().next().is_some_and(|line| line.contains("local memory"))
}

/// Whether an operation would need a function of a run-time library.
pub fn is_about_library_call(error: &str) -> bool {
    error.contains("library call") || error.contains("libcall")
}

/// Whether inline assembly is at fault.
pub fn is_about_assembly(error: &str) -> bool {
    error.contains("asm")
}
