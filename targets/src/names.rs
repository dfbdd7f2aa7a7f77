//! Symbols as the source spells them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A short symbol can stand for exponentially long text.
const MAX_DEMANGLED_LENGTH: usize = 64 << 10;

/// The C++ or Rust name behind a symbol, or the symbol itself if it is neither.
///
/// The hash that clang appends to a file's `static` kernels and variables is left out.
pub fn demangle(name: &str) -> String {
    demangle_with(name, &DemangleOptions::new())
}

/// The name without its return type and parameters: `ns::scale<float>`.
pub fn bare_name(name: &str) -> String {
    demangle_with(name, &DemangleOptions::new().no_params().no_return_type())
}

/// The demangled name with control characters escaped, so that it stays on its line of a terminal.
pub fn readable(name: &str) -> String {
    printable(&demangle(name))
}

/// Text with its control characters escaped.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped
}

/// The symbol without the hash of its translation unit, which changes with the compiler's options.
pub fn without_unit_hash(name: &str) -> &str {
    let before_hash = name.trim_end_matches(|character: char| character.is_ascii_hexdigit());
    let markers = [".intern.", ".static.", "__intern__", "__static__"];
    markers.iter().find_map(|marker| before_hash.strip_suffix(marker)).filter(|_| before_hash != name).unwrap_or(name)
}

fn demangle_with(name: &str, options: &DemangleOptions) -> String {
    let name = without_unit_hash(name);
    if name.starts_with("_Z") || name.starts_with("_R") {
        let mut text = Bounded(String::new());
        // Rust's older scheme is a subset of C++'s, so it is tried first.
        let written = match rustc_demangle::try_demangle(name) {
            Ok(rust) => fmt::write(&mut text, format_args!("{rust:#}")).is_ok(),
            Err(_) => Symbol::new(name).is_ok_and(|symbol| symbol.structured_demangle(&mut text, options).is_ok()),
        };
        if written {
            return text.0;
        }
    }
    name.to_owned()
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}
