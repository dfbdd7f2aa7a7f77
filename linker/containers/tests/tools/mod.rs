//! Runs LLVM's and NVIDIA's tools in a scratch folder, and damages what they write.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

static SEARCH_PATH: LazyLock<String> = LazyLock::new(|| {
    let llvm = Command::new("llvm-config-22").arg("--bindir").output().expect("llvm-config-22 is installed").stdout;
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let cuda = variable("OFFLOAD_SDK").unwrap_or(cache.join("offload-sdk")).join("cuda/bin");
    format!("{}:{}:{}", String::from_utf8(llvm).unwrap().trim(), cuda.display(), std::env::var("PATH").unwrap())
});

/// A folder that is removed when the test ends.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| folder.write(name, content.as_bytes()));
        folder
    }

    pub fn write(&self, name: &str, content: &[u8]) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// Runs a shell script that must succeed, and returns what it printed on both streams.
    pub fn run(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).env("PATH", &*SEARCH_PATH).current_dir(&self.0).output();
        let output = output.unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{script}\n{printed}");
        printed
    }
}

/// Hands `read` copies of `original` with bytes overwritten, bits flipped or the end cut off. The seed is fixed.
pub fn damage(original: &[u8], cases: u32, read: impl Fn(&[u8])) {
    // Headers and tables lie at the two ends of a file.
    const END: usize = 1024;
    let edit = (
        any::<Index>(),
        0..3,
        prop_oneof![Just(None), Just(Some(0)), Just(Some(255)), any::<u8>().prop_map(Some)],
        0..8u8,
    );
    let damages = (prop::collection::vec(edit, 1..4), prop::option::weighted(0.1, any::<Index>()));
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&damages, |(edits, cut)| {
        let mut bytes = original.to_vec();
        for (place, region, value, bit) in edits {
            let near_end = place.index(bytes.len().min(END));
            let at = [near_end, bytes.len() - 1 - near_end, place.index(bytes.len())][region as usize];
            bytes[at] = value.unwrap_or(bytes[at] ^ (1u8 << bit));
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(original.len())));
        read(&bytes);
        Ok(())
    });
    outcome.unwrap();
}
