//! Inputs, and the modules and objects inside them. Only bitcode that may be for the host needs LLVM.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;
use offload_containers::{Entry, Kind, archive_members, device_entries, identify};
use offload_llvm::{Context, Module, crash};

use crate::source::{Role, Unread};
use crate::{Error, ErrorKind, Program, Result, saved};

/// Archives, bundles and Programs may be nested this deep.
const MAX_NESTING: usize = 8;
/// One input may hold this many modules and objects, however they are nested.
const MAX_MEMBERS: usize = offload_containers::MAX_ENTRIES;

/// A file to link, recognised by its content.
#[derive(Clone)]
pub struct Input {
    name: String,
    /// Where the members of a thin archive are.
    folder: PathBuf,
    bytes: Arc<[u8]>,
    pull: Pull,
}

/// When an input takes part in the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub enum Pull {
    /// Always, but an archive's members only on need.
    #[default]
    Usual,
    /// Always, an archive's members too, as after `--whole-archive`.
    Whole,
    /// Only if it defines a symbol that is needed, as after `--start-lib`.
    OnNeed,
}

impl Input {
    /// Bytes in memory; messages call them `name`.
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { name: name.into(), folder: PathBuf::new(), bytes: bytes.into(), pull: Pull::Usual }
    }

    /// The content of a file, which is read now.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let bytes = read_file(path).map_err(|error| ErrorKind::Io.error(format!("{name}: {error}")))?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..Self::bytes(name, bytes) })
    }

    /// The same input, taking part as `pull` says.
    pub fn pull(self, pull: Pull) -> Self {
        Self { pull, ..self }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its content.
    pub fn data(&self) -> &[u8] {
        &self.bytes
    }

    /// The files that it stands for, if it is a thin archive. A damaged one has none, and is refused when it is linked.
    pub fn thin_members(&self) -> Vec<PathBuf> {
        if !self.bytes.starts_with(b"!<thin>\n") {
            return Vec::new();
        }
        let members = archive_members(&self.bytes).unwrap_or_default();
        members.into_iter().map(|member| self.folder.join(member.path)).collect()
    }

    /// Whether a plain linker would take it for host code or for device code, if it says.
    pub fn is_for_host(&self) -> Option<bool> {
        let of_file = |bytes: &[u8]| match identify(bytes) {
            _ if saved::is_saved_program(bytes) => Some(false),
            Kind::HostObject => Some(true),
            Kind::Bitcode => Some(host_module(&self.name, bytes.into()).is_some()),
            Kind::Archive | Kind::Text | Kind::Unknown => None,
            _ => Some(false),
        };
        match identify(&self.bytes) {
            Kind::Archive => archive_members(&self.bytes).ok()?.into_iter().find_map(|member| match member.data {
                Some(data) => of_file(data),
                None => of_file(&read_file(&self.folder.join(member.path)).ok()?),
            }),
            _ => of_file(&self.bytes),
        }
    }

    fn inner(&self, name: &str, bytes: impl Into<Arc<[u8]>>, pull: Pull) -> Self {
        Self { name: format!("{}({name})", self.name), folder: self.folder.clone(), bytes: bytes.into(), pull }
    }
}

/// Reads straight into shared memory, as going through a `Vec` would copy all of it.
fn read_file(path: &Path) -> std::io::Result<Arc<[u8]>> {
    let mut file = std::fs::File::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        let mut bytes = Vec::new();
        return file.read_to_end(&mut bytes).map(|_| bytes.into());
    }
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, metadata.len() as usize).collect();
    file.read_exact(Arc::make_mut(&mut bytes)).map(|()| bytes)
}

/// Bitcode as a module, if it is sound and for no GPU.
fn host_module(name: &str, bitcode: Arc<[u8]>) -> Option<Module> {
    let module = crash::during("reading", name, || Context::default().open_bitcode(bitcode)).ok()?;
    let triple = module.triple();
    (!triple.is_empty() && !["amdgcn", "nvptx", "spirv"].iter().any(|start| triple.starts_with(start)))
        .then_some(module)
}

/// The offload binaries in what `clang -flto -c` makes for the host, or `None` if the bitcode is not that.
/// Host bitcode that has none is recognised only in an archive, where it is as harmless as a host object.
fn embedded_in_host_bitcode(input: &Input, is_member: bool) -> Option<Vec<Vec<u8>>> {
    const VARIABLE: &str = "llvm.embedded.object";
    // Names, and usually the triple, are plain text at the end of bitcode. Looking there spares starting LLVM.
    let has = |text: &str| memmem::rfind(&input.bytes, text.as_bytes()).is_some();
    let may_be_host =
        memmem::find(&input.bytes, VARIABLE.as_bytes()).is_some() || is_member && !has("amdhsa") && !has("nvptx64");
    let module = may_be_host.then(|| host_module(&input.name, input.bytes.clone()))??;
    let embedded = module.variables().filter(|variable| variable.name().starts_with(VARIABLE));
    Some(embedded.filter_map(|variable| variable.initializer()?.as_bytes()).collect())
}

/// Code that is compiled already: an AMDGPU relocatable object, PTX or a cubin.
#[derive(Clone)]
pub struct Object {
    /// What messages call it.
    pub name: String,
    /// Which of the three it is.
    pub kind: Kind,
    /// Its content.
    pub bytes: Arc<[u8]>,
}

pub(crate) struct Member {
    pub on_need: bool,
    pub content: Content,
}

pub(crate) enum Content {
    Module(Unread),
    Object(Object),
    /// Builds for several targets: each entry, and what is inside it.
    Choice {
        name: String,
        entries: Vec<Entry<'static>>,
        inside: Vec<Vec<Member>>,
    },
}

/// Opens all containers in an input.
pub(crate) fn unpack(input: &Input) -> Result<Vec<Member>> {
    Unpacker { members_left: MAX_MEMBERS }.unpack(input, 0)
}

struct Unpacker {
    members_left: usize,
}

impl Unpacker {
    fn unpack(&mut self, input: &Input, depth: usize) -> Result<Vec<Member>> {
        let refuse = |cause: &str| Err(Error::input(&input.name, cause));
        if depth > MAX_NESTING || self.members_left == 0 {
            return refuse(&format!("the limit is {MAX_MEMBERS} members, nested {MAX_NESTING} deep"));
        }
        self.members_left -= 1;
        let on_need = input.pull == Pull::OnNeed;
        if saved::is_saved_program(&input.bytes) {
            return saved::load(&input.name, &input.bytes, on_need);
        }
        let (name, bytes) = (input.name.clone(), input.bytes.clone());
        let kind = identify(&bytes);
        if kind == Kind::Bitcode
            && let Some(embedded) = embedded_in_host_bitcode(input, depth > 0)
        {
            let unpack = |bytes: Vec<u8>| self.unpack(&Input { bytes: bytes.into(), ..input.clone() }, depth + 1);
            return Ok(Error::gather(embedded.into_iter().map(unpack))?.into_iter().flatten().collect());
        }
        let content = match kind {
            Kind::Text if bytes.is_empty() && depth > 0 => return Ok(Vec::new()),
            Kind::Text if bytes.is_empty() => return refuse("the file is empty"),
            Kind::Bitcode | Kind::Text | Kind::Spirv => Content::Module(Unread::new(name, bytes, Role::User)),
            Kind::AmdgpuObject | Kind::Ptx | Kind::Cubin => Content::Object(Object { name, kind, bytes }),
            Kind::Archive => return self.archive(input, depth),
            Kind::Bundle | Kind::OffloadBinary | Kind::Fatbin | Kind::HostObject => match self.choice(input, depth)? {
                Content::Choice { entries, .. } if entries.is_empty() => return Ok(Vec::new()),
                choice => choice,
            },
            // What is in an archive beside the code, such as an rlib's metadata, is not ours to judge.
            Kind::Unknown if depth > 0 => return Ok(Vec::new()),
            Kind::CodeObject => return refuse("this is a finished code object, which cannot be linked again"),
            Kind::Unknown => {
                return refuse("this is not bitcode, textual IR in UTF-8, SPIR-V, an object, an archive or a bundle");
            }
        };
        Ok(vec![Member { on_need, content }])
    }

    fn archive(&mut self, input: &Input, depth: usize) -> Result<Vec<Member>> {
        let pull = if input.pull == Pull::Whole { Pull::Whole } else { Pull::OnNeed };
        let mut members = Vec::new();
        for member in archive_members(&input.bytes).map_err(|error| Error::input(&input.name, error))? {
            let bytes: Arc<[u8]> = match member.data {
                Some(data) => data.into(),
                None => Input::file(input.folder.join(member.path)).map_err(|it| Error::input(&input.name, it))?.bytes,
            };
            // Such as a licence or a list of dependencies.
            if identify(&bytes) == Kind::Text && memmem::find(&bytes, b"target triple").is_none() {
                continue;
            }
            members.extend(self.unpack(&input.inner(&member.name, bytes, pull), depth + 1)?);
        }
        Ok(members)
    }

    fn choice(&mut self, input: &Input, depth: usize) -> Result<Content> {
        let found = device_entries(&input.bytes).map_err(|error| Error::input(&input.name, error))?;
        let (mut entries, mut inside) = (Vec::new(), Vec::new());
        for entry in found {
            let inner = input.inner(&entry.id, &*entry.data, input.pull);
            let on_need = input.pull == Pull::OnNeed;
            // What cannot be linked is an error only if it is chosen: it may be for another target.
            inside.push(match entry.kind {
                Kind::CodeObject => vec![Member { on_need, content: finished(inner) }],
                Kind::Unknown => {
                    vec![Member { on_need, content: Content::Module(Unread::new(inner.name, inner.bytes, Role::User)) }]
                }
                _ => self.unpack(&inner, depth + 1)?,
            });
            // Choosing does not look at the data.
            entries.push(Entry { data: Cow::Borrowed(&[]), ..entry });
        }
        Ok(Content::Choice { name: input.name.clone(), entries, inside })
    }
}

fn finished(input: Input) -> Content {
    Content::Object(Object { name: input.name, kind: Kind::CodeObject, bytes: input.bytes })
}

impl Program {
    /// Whether any input holds compiled code, for whichever target.
    pub fn has_objects(&self) -> bool {
        fn is_or_holds_object(member: &Member) -> bool {
            match &member.content {
                Content::Module(_) => false,
                Content::Object(_) => true,
                Content::Choice { inside, .. } => inside.iter().flatten().any(is_or_holds_object),
            }
        }
        self.members.iter().any(is_or_holds_object)
    }
}

/// Hashes all that a link can depend on.
pub(crate) fn digest(members: &[Member], hasher: &mut blake3::Hasher) {
    let part = |hasher: &mut blake3::Hasher, bytes: &[u8]| {
        hasher.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    };
    hasher.update(&(members.len() as u64).to_le_bytes());
    for member in members {
        match &member.content {
            Content::Module(module) => {
                // Warnings and reports name the input.
                part(hasher.update(&[0, module.role as u8]), module.name.as_bytes());
                part(hasher, &module.bytes);
            }
            Content::Object(object) => {
                part(hasher.update(&[1]), object.name.as_bytes());
                part(hasher, &object.bytes);
            }
            Content::Choice { entries, inside, .. } => {
                for (entry, inside) in entries.iter().zip(inside) {
                    part(hasher.update(&[2]), format!("{} {} {:?}", entry.unit, entry.triple, entry.arch).as_bytes());
                    digest(inside, hasher);
                }
            }
        }
        hasher.update(&[3, member.on_need.into()]);
    }
}
