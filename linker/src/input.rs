//! Inputs, and the modules and objects inside them. Nothing here needs LLVM.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offload_containers::{Entry, Kind, archive_members, device_entries, identify, select};
use offload_llvm::{Context, Module};
use offload_targets::Target;

use crate::source::{Role, Unread};
use crate::{Error, ErrorKind, Result, saved};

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

    /// Whether a plain linker would take it for host code or for device code, if it says.
    pub fn is_for_host(&self) -> Option<bool> {
        let of_file = |bytes: &[u8]| match identify(bytes) {
            _ if saved::is_saved_program(bytes) => Some(false),
            Kind::HostObject => Some(true),
            Kind::Bitcode => Some(!is_for_gpu(&Context::default().open_bitcode(bytes.into()).ok()?)),
            Kind::Archive | Kind::Text | Kind::Unknown => None,
            _ => Some(false),
        };
        match identify(&self.bytes) {
            Kind::Archive => archive_members(&self.bytes).ok()?.into_iter().find_map(|member| match member.data {
                Some(data) => of_file(data),
                None => of_file(&read_file(&self.folder.join(member.name)).ok()?),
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

fn is_for_gpu(module: &Module) -> bool {
    ["amdgcn", "nvptx", "spirv"].iter().any(|start| module.triple().starts_with(start))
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
        let content = match identify(&bytes) {
            Kind::Bitcode | Kind::Text | Kind::Spirv => Content::Module(Unread::new(name, bytes, Role::User)),
            kind @ (Kind::AmdgpuObject | Kind::Ptx | Kind::Cubin) => Content::Object(Object { name, kind, bytes }),
            Kind::Archive => return self.archive(input, depth),
            Kind::Bundle | Kind::OffloadBinary | Kind::Fatbin | Kind::HostObject => self.choice(input, depth)?,
            // What is in an archive or a bundle beside the code, such as an rlib's metadata, is not ours to judge.
            Kind::Unknown if depth > 0 => return Ok(Vec::new()),
            Kind::CodeObject => return refuse("this is a finished code object, which cannot be linked again"),
            Kind::Unknown if bytes.is_empty() => return refuse("the file is empty"),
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
            let bytes = match member.data {
                Some(data) => data.into(),
                None => Input::file(input.folder.join(&member.name)).map_err(|it| Error::input(&input.name, it))?.bytes,
            };
            members.extend(self.unpack(&input.inner(&member.name, bytes, pull), depth + 1)?);
        }
        Ok(members)
    }

    fn choice(&mut self, input: &Input, depth: usize) -> Result<Content> {
        let found = device_entries(&input.bytes).map_err(|error| Error::input(&input.name, error))?;
        let (mut entries, mut inside) = (Vec::new(), Vec::new());
        for entry in found {
            let inner = input.inner(&entry.id, &*entry.data, input.pull);
            // A finished image for another target must not stop a link from the entries beside it.
            let is_finished = identify(&entry.data) == Kind::CodeObject;
            inside.push(match is_finished {
                true => vec![Member { on_need: false, content: finished(inner) }],
                false => self.unpack(&inner, depth + 1)?,
            });
            // Choosing looks only at the start of the data.
            let start = entry.data[..entry.data.len().min(64)].to_vec();
            entries.push(Entry { data: Cow::Owned(start), ..entry });
        }
        Ok(Content::Choice { name: input.name.clone(), entries, inside })
    }
}

fn finished(input: Input) -> Content {
    Content::Object(Object { name: input.name, kind: Kind::CodeObject, bytes: input.bytes })
}

/// The modules and objects that serve `target`, or generic code if it is `None`.
pub(crate) fn choose<'m>(members: &'m [Member], target: Option<&Target>, chosen: &mut Vec<&'m Member>) -> Result<()> {
    for member in members {
        let Content::Choice { name, entries, inside } = &member.content else {
            chosen.push(member);
            continue;
        };
        let best = match select(entries, target) {
            Ok(best) => best,
            // As with any archive member, it matters only if something in it is needed, which then is undefined.
            Err(_) if member.on_need => continue,
            Err(error) => return Err(ErrorKind::Clash.error(format!("{name}: {error}"))),
        };
        let mut best = best.into_iter().peekable();
        for (entry, inside) in entries.iter().zip(inside) {
            if best.next_if(|&it| std::ptr::eq(it, entry)).is_some() {
                choose(inside, target, chosen)?;
            }
        }
    }
    Ok(())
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
            Content::Object(object) => part(hasher.update(&[1]), &object.bytes),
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
