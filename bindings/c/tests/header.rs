//! The header says what the library does.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let mut expected = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut expected);
    let header = folder.join("include/offload_jit.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &expected).unwrap();
    }
    assert!(std::fs::read(header).unwrap() == expected, "run: UPDATE_HEADER=1 cargo test -p offload-jit");
}
