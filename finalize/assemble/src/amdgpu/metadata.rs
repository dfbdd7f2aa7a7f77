//! Merges the objects' notes. Runtimes read only one metadata note, so all kernels must be in it.

use std::collections::BTreeMap;

use offload_targets::amdgpu::{HiddenArg, TRIPLE};
use rayon::prelude::*;
use rmpv::ValueRef as Value;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Error;
use super::graph::{Graph, Place};
use super::input::Note;
use super::target::Target;

const OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
const KERNELS: &str = "amdhsa.kernels";
const MAX_DEPTH: usize = 128;

type HiddenArgs = BTreeMap<String, Vec<HiddenArg>>;

/// One object's metadata.
#[derive(Default)]
struct Metadata<'a> {
    /// The encoded entries of the kernels that stay, and their number.
    kernels: (Vec<u8>, usize),
    /// The other top-level entries.
    entries: Vec<(&'a str, Value<'a>)>,
}

/// The contents of the output's `.note` section.
pub fn merge_notes(graph: &Graph, target: Target, hidden_args: &HiddenArgs) -> Result<Vec<u8>, Error> {
    let lost: Vec<_> = (0..graph.sources.len()).map(|object| lost_descriptors(graph, object)).collect();
    // Hidden arguments were worked out for a unit's code, and say nothing of a user's kernel that replaced it.
    let units = lost.iter().zip(&graph.sources).filter(|(_, source)| source.object.is_unit);
    let replaced: FxHashSet<_> = units.flat_map(|(lost, _)| lost).collect();
    let parts: Vec<_> = (graph.sources.par_iter().zip(&lost))
        .map(|(source, lost)| {
            let exact_args = |name: &str, descriptor: &str| {
                hidden_args.get(name).filter(|_| source.object.is_unit || !replaced.contains(&descriptor.as_bytes()))
            };
            read(source.object.name, &source.notes, lost, exact_args)
        })
        .collect();
    let parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;

    let mut section = Vec::new();
    let notes = || graph.sources.iter().flat_map(|source| &source.notes);
    if notes().any(is_metadata) {
        check_printf_ids(graph, &parts)?;
        let contents = unite(parts, target).map_err(|error| Error::Write(error.to_string()))?;
        write_note(&mut section, &Note { owner: OWNER, kind: NT_AMDGPU_METADATA, contents: &contents });
    }
    let mut seen = FxHashSet::default();
    notes().filter(|note| !is_metadata(note) && seen.insert(*note)).for_each(|note| write_note(&mut section, note));
    Ok(section)
}

fn is_metadata(note: &Note) -> bool {
    note.owner == OWNER && note.kind == NT_AMDGPU_METADATA
}

/// The descriptors that an object defines, but that the output takes from another object or leaves out.
fn lost_descriptors<'a>(graph: &Graph<'a>, object: usize) -> FxHashSet<&'a [u8]> {
    let symbols = graph.sources[object].descriptors.iter().map(|&symbol| &graph.symbols[symbol]);
    let is_linked = |place| matches!(place, Place::Section(section) if graph.locate(section, 0).is_some());
    symbols.filter(|symbol| symbol.object != object || !is_linked(symbol.place)).map(|symbol| symbol.name).collect()
}

fn read<'a, 'h>(
    object: &str,
    notes: &[Note<'a>],
    lost: &FxHashSet<&[u8]>,
    exact_args: impl Fn(&str, &str) -> Option<&'h Vec<HiddenArg>>,
) -> Result<Metadata<'a>, Error> {
    let malformed = |why: &dyn std::fmt::Display| Error::malformed(object, format!("its metadata note: {why}"));
    let mut metadata = Metadata::default();
    // An object made by `ld -r` has a note from each of its parts, and those may repeat a weak kernel.
    let mut seen = FxHashSet::default();
    for note in notes.iter().filter(|note| is_metadata(note)) {
        let root = rmpv::decode::read_value_ref_with_max_depth(&mut { note.contents }, MAX_DEPTH);
        let Value::Map(entries) = root.map_err(|error| malformed(&error))? else {
            return Err(malformed(&"it is not a map"));
        };
        for (key, value) in entries {
            let key = as_str(&key).ok_or_else(|| malformed(&"a key is not a string"))?;
            let kernels = match value {
                Value::Array(kernels) if key == KERNELS => kernels,
                _ if key == KERNELS => return Err(malformed(&"its kernels are not a list")),
                _ => {
                    metadata.entries.push((key, value));
                    continue;
                }
            };
            for mut kernel in kernels {
                let string = |key| field(&kernel, key).and_then(as_str);
                let (name, descriptor) =
                    string(".name").zip(string(".symbol")).ok_or_else(|| malformed(&"a kernel has no name"))?;
                if lost.contains(descriptor.as_bytes()) || !seen.insert(descriptor) {
                    continue;
                }
                if let Some(wanted) = exact_args(name, descriptor) {
                    set_hidden_args(&mut kernel, wanted).map_err(|argument| Error::NoImplicitArguments {
                        object: object.to_owned(),
                        kernel: name.to_owned(),
                        argument: argument.value_kind(),
                    })?;
                }
                rmpv::encode::write_value_ref(&mut metadata.kernels.0, &kernel).map_err(|error| malformed(&error))?;
                metadata.kernels.1 += 1;
            }
        }
    }
    Ok(metadata)
}

fn as_str<'a>(value: &Value<'a>) -> Option<&'a str> {
    match value {
        Value::String(string) => string.into_str(),
        _ => None,
    }
}

fn field<'v, 'a>(map: &'v Value<'a>, name: &str) -> Option<&'v Value<'a>> {
    let Value::Map(entries) = map else { return None };
    entries.iter().find(|(key, _)| as_str(key) == Some(name)).map(|(_, value)| value)
}

fn value_kind<'a>(argument: &Value<'a>) -> Option<&'a str> {
    field(argument, ".value_kind").and_then(as_str)
}

/// Makes `wanted` the kernel's optional hidden arguments, or returns one that it has no place for.
fn set_hidden_args(kernel: &mut Value, wanted: &[HiddenArg]) -> Result<(), HiddenArg> {
    let without_implicit_args = wanted.first().map_or(Ok(()), |&argument| Err(argument));
    let Value::Map(entries) = kernel else { return without_implicit_args };
    let Some((_, Value::Array(args))) = entries.iter_mut().find(|(key, _)| as_str(key) == Some(".args")) else {
        return without_implicit_args;
    };
    let offset = |arg: &Value| field(arg, ".offset").and_then(Value::as_u64);
    let Some(base) = args.iter().find(|arg| value_kind(arg) == Some("hidden_block_count_x")).and_then(offset) else {
        return without_implicit_args;
    };
    args.retain(|arg| value_kind(arg).and_then(HiddenArg::from_value_kind).is_none());
    args.extend(HiddenArg::ALL.iter().filter(|hidden| wanted.contains(hidden)).map(|hidden| {
        Value::Map(vec![
            (".offset".into(), base.saturating_add(hidden.offset()).into()),
            (".size".into(), hidden.size().into()),
            (".value_kind".into(), hidden.value_kind().into()),
        ])
    }));
    args.sort_by_key(offset);
    Ok(())
}

/// Code passes the runtime only a format's number, so two formats cannot share one.
fn check_printf_ids(graph: &Graph, parts: &[Metadata]) -> Result<(), Error> {
    let mut known = FxHashMap::default();
    for (object, part) in parts.iter().enumerate() {
        let lists = part.entries.iter().filter(|entry| entry.0 == "amdhsa.printf").filter_map(|e| e.1.as_array());
        // HIP's buffered printf numbers every format 0, and tells them apart by a hash.
        for format in lists.flatten().filter_map(as_str).filter(|format| !format.starts_with("0:0:")) {
            let Some(id) = format.split(':').next().and_then(|id| id.parse::<u64>().ok()) else { continue };
            let (first, first_format) = *known.entry(id).or_insert((object, format));
            if first_format != format {
                return Err(Error::PrintfClash {
                    id,
                    first: graph.object_name(first),
                    first_format: first_format.to_owned(),
                    second: graph.object_name(object),
                    second_format: format.to_owned(),
                });
            }
        }
    }
    Ok(())
}

/// Encodes the merged map. Lists are united; of any other value, the first stands.
fn unite(parts: Vec<Metadata>, target: Target) -> std::io::Result<Vec<u8>> {
    let encode = |value: &Value| {
        let mut bytes = Vec::new();
        rmpv::encode::write_value_ref(&mut bytes, value).map(|()| bytes)
    };
    let target_id = format!("{TRIPLE}--{}", target.id);
    let mut entries: BTreeMap<&str, Value> = BTreeMap::new();
    let mut listed = FxHashSet::default();
    for (key, value) in parts.iter().flat_map(|part| &part.entries) {
        let is_first = !entries.contains_key(key);
        if let (Value::Array(united), Value::Array(items)) =
            (entries.entry(key).or_insert_with(|| value.clone()), value)
        {
            for item in items {
                if listed.insert((key, encode(item)?)) && !is_first && *key != "amdhsa.version" {
                    united.push(item.clone());
                }
            }
        }
    }
    entries.insert("amdhsa.target", target_id.as_str().into());

    // The kernels are encoded already, so the two containers around them are written here.
    const ARRAY32: u8 = 0xdd;
    const MAP32: u8 = 0xdf;
    let header = |marker: u8, count: usize| [marker].into_iter().chain((count as u32).to_be_bytes());
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.kernels.0.len()).sum::<usize>() + 256);
    bytes.extend(header(MAP32, entries.len() + 1));
    bytes.extend(encode(&KERNELS.into())?);
    bytes.extend(header(ARRAY32, parts.iter().map(|part| part.kernels.1).sum()));
    parts.iter().for_each(|part| bytes.extend_from_slice(&part.kernels.0));
    for (&key, value) in &entries {
        bytes.extend(encode(&key.into())?);
        bytes.extend(encode(value)?);
    }
    Ok(bytes)
}

fn write_note(section: &mut Vec<u8>, note: &Note) {
    let owner = [note.owner, b"\0"].concat();
    section.extend([owner.len() as u32, note.contents.len() as u32, note.kind].into_iter().flat_map(u32::to_le_bytes));
    for part in [&owner, note.contents] {
        section.extend_from_slice(part);
        section.resize(section.len().next_multiple_of(4), 0);
    }
}
