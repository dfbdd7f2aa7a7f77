//! Finds the device libraries. They are looked for, and then opened, only when a symbol needs them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use offload_targets::Vendor;

use crate::source::{Role, Unread};
use crate::{Input, Result, Source, Workspaces, vendor};

/// Where the user says that the vendors' files are.
#[derive(Clone, Debug, Default)]
pub struct LibraryPaths {
    /// A ROCm installation, or the folder of `ocml.bc`.
    pub rocm: Option<PathBuf>,
    /// A CUDA installation, or the folder of `libdevice.10.bc`.
    pub cuda: Option<PathBuf>,
}

impl LibraryPaths {
    /// The environment variables that count if no path is given, best first.
    pub fn variables(vendor: Vendor) -> &'static [&'static str] {
        vendor::of(vendor).library_search().variables
    }
}

/// Where a vendor's files usually are. All are glob patterns.
pub(crate) struct Search {
    pub what: &'static str,
    pub flag: &'static str,
    pub variables: &'static [&'static str],
    pub system: &'static [&'static str],
    /// Below a `site-packages` folder.
    pub pip: &'static [&'static str],
    /// Below the folder that `tools/get-sdk` fills.
    pub sdk: &'static str,
    /// Below any of the above.
    pub folders: &'static [&'static str],
}

/// The device libraries of this machine, for both vendors.
pub struct Libraries {
    paths: LibraryPaths,
    found: [OnceLock<Vec<File>>; 2],
}

struct File {
    path: PathBuf,
    /// Taken once, like the content, so that old content never goes by a new file's fingerprint.
    fingerprint: String,
    content: OnceLock<Result<Unread>>,
}

impl Libraries {
    /// Nothing is looked for yet.
    pub fn new(paths: LibraryPaths) -> Self {
        Self { paths, found: Default::default() }
    }

    /// Patterns for the installations to look in, best first. A path that the user gave is the only one.
    pub fn roots(&self, vendor: Vendor) -> Vec<String> {
        let literal = |path: &Path| glob::Pattern::escape(&path.to_string_lossy());
        if let Some(path) = if vendor == Vendor::Amd { &self.paths.rocm } else { &self.paths.cuda } {
            return vec![literal(path)];
        }
        let search = vendor::of(vendor).library_search();
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = |below: &str| Some(variable("HOME")?.join(below));
        let programs = std::env::var_os("PATH").unwrap_or_default();
        let python = std::env::split_paths(&programs).find(|folder| folder.join("python3").exists());
        let pythons =
            [variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"), home(".local"), python.map(|it| it.join(".."))];
        let pythons = pythons.into_iter().flatten().map(|prefix| literal(&prefix)).chain(["/usr/local".into()]);
        let cache = variable("XDG_CACHE_HOME").or_else(|| home(".cache"));
        let sdk = variable("OFFLOAD_SDK").or_else(|| Some(cache?.join("offload-sdk")));

        let mut roots: Vec<_> =
            search.variables.iter().filter_map(|name| variable(name)).map(|it| literal(&it)).collect();
        roots.extend(search.system.iter().map(|&pattern| pattern.to_owned()));
        roots.extend(variable("CONDA_PREFIX").map(|prefix| literal(&prefix)));
        for prefix in pythons {
            roots.extend(search.pip.iter().map(|package| format!("{prefix}/lib/python3*/*-packages/{package}")));
        }
        roots.extend(sdk.map(|sdk| literal(&sdk.join(search.sdk))));
        roots
    }

    /// The same for a message, one a line and as the user wrote them.
    pub fn places(&self, vendor: Vendor) -> String {
        let unescape = |text: String, special: char| text.replace(&format!("[{special}]"), &special.to_string());
        "*?][".chars().fold(self.roots(vendor).join("\n    "), unescape)
    }

    /// The first result of `probe` among these folders of each installation; of versions, the newest comes first.
    pub fn find<T>(&self, vendor: Vendor, folders: &[&str], probe: impl Fn(&Path) -> Option<T>) -> Option<T> {
        let matches = |pattern: &str| {
            let mut paths: Vec<_> = glob::glob(pattern).into_iter().flatten().flatten().collect();
            paths.sort_by_cached_key(|path| std::cmp::Reverse(version_of(path)));
            paths
        };
        self.roots(vendor).iter().flat_map(|pattern| matches(pattern)).find_map(|root| {
            let root = glob::Pattern::escape(&root.to_string_lossy());
            folders.iter().flat_map(|folder| matches(&format!("{root}/{folder}"))).find_map(|folder| probe(&folder))
        })
    }

    fn files(&self, vendor: Vendor) -> &[File] {
        self.found[vendor as usize].get_or_init(|| {
            let rules = vendor::of(vendor);
            let probe = |folder: &Path| {
                Some(rules.library_files(folder))
                    .filter(|files| !files.is_empty() && rules.outdated_libraries(folder).is_none())
            };
            let paths = self.find(vendor, rules.library_search().folders, probe).unwrap_or_default();
            let paths = paths.iter().map(|path| path.components().collect::<PathBuf>());
            paths.map(|path| File { fingerprint: file_fingerprint(&path), path, content: OnceLock::new() }).collect()
        })
    }

    /// The files of the libraries that were found.
    pub fn paths(&self, vendor: Vendor) -> Vec<&Path> {
        self.files(vendor).iter().map(|file| &*file.path).collect()
    }

    /// The library that defines a symbol.
    pub(crate) fn defining(&self, vendor: Vendor, name: &str, workspaces: &Workspaces) -> Result<Option<Arc<Source>>> {
        let mut files: Vec<_> = self.files(vendor).iter().collect();
        // Opening one takes as long as linking a small kernel, so the likeliest goes first.
        files.sort_by_key(|file| !file.path.file_stem().is_some_and(|stem| name.contains(&*stem.to_string_lossy())));
        for file in files {
            let read =
                || Input::file(&file.path).map(|it| Unread::new(it.name().into(), it.data().into(), Role::Library));
            let source =
                file.content.get_or_init(read).as_ref().map_err(Clone::clone)?.read(workspaces, &BTreeMap::new())?;
            if source.summary.definitions.contains_key(name) {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    /// Why a symbol that looks like a library's was not found.
    pub fn explain_miss(&self, vendor: Vendor, name: &str) -> Option<String> {
        let (rules, files) = (vendor::of(vendor), self.files(vendor));
        let Search { what, flag, variables, folders, .. } = rules.library_search();
        let outdated = |folder: &Path| {
            Some(format!("\n  those in {} are {}", folder.display(), rules.outdated_libraries(folder)?))
        };
        rules.library_prefixes().iter().any(|prefix| name.starts_with(prefix)).then(|| match files.first() {
            Some(file) => format!("{what} in {} lack it too", file.path.parent().unwrap_or(&file.path).display()),
            None => format!(
                "{what} were not found; give {flag} or set {}. Looked in:\n    {}{}",
                variables.join(" or "),
                self.places(vendor),
                self.find(vendor, folders, outdated).unwrap_or_default()
            ),
        })
    }

    /// Text that changes when the libraries do, without reading them.
    pub fn fingerprint(&self, vendor: Vendor) -> String {
        self.files(vendor).iter().map(|file| &*file.fingerprint).collect()
    }
}

/// Text that changes when a file does. The change time is there because no tool can set it back.
pub fn file_fingerprint(path: &Path) -> String {
    let facts = path.metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.ctime(), it.ctime_nsec()));
    format!("{path:?}{facts:?}")
}

fn version_of(path: &Path) -> Vec<u64> {
    path.to_string_lossy().split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}
