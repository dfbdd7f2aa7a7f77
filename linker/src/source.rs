//! A module of the program: its bitcode, and what is known about it so far.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use offload_containers::{Kind, identify};
use offload_llvm::{Context, Linkage, Module, crash};

use crate::bulk::Bulk;
use crate::facts::Facts;
use crate::workspace::Opened;
use crate::{Error, GlobalInfo, Result, Summary, Workspaces};

/// The module flag that lists the specialization constants whose values are already part of the IR.
pub(crate) const FIXED_SPEC_CONSTANTS: &str = "offload.fixed.spec.constants";

/// Whose code a module is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Role {
    User,
    /// A device library: it has no roots, and its functions take on their callers' modes.
    Library,
    /// The part of a device library that a saved Program carries.
    SavedLibrary,
}

/// A module as it came. It is read when a link first needs it, so a link that the cache answers never does.
pub(crate) struct Unread {
    pub name: String,
    pub bytes: Arc<[u8]>,
    pub role: Role,
    read: Mutex<Option<Reading>>,
}

/// A module with the specialization constants that it was read with.
type Reading = (BTreeMap<u32, String>, Arc<Source>);

/// A module in bitcode, with its symbol table.
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// What can be known without reading a function's body.
    pub summary: Summary,
    pub(crate) id: u64,
    pub(crate) bitcode: Arc<[u8]>,
    /// Where some of its data is kept apart: that, and the bitcode that threads open instead.
    pub(crate) lean: Option<(Bulk, Arc<[u8]>)>,
    /// By ordinal; filled in as definitions are reached.
    pub(crate) facts: Vec<OnceLock<Facts>>,
}

impl Source {
    pub(crate) fn global(&self, ordinal: u32) -> &GlobalInfo {
        &self.summary.globals[ordinal as usize]
    }
}

impl Unread {
    pub fn new(name: String, bytes: Arc<[u8]>, role: Role) -> Self {
        Self { name, bytes, role, read: Mutex::default() }
    }

    pub fn read(&self, workspaces: &Workspaces, spec_constants: &BTreeMap<u32, String>) -> Result<Arc<Source>> {
        let lock = || self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let suits = |(given, source): &Reading| {
            source.summary.fixed_spec_constants.iter().all(|id| given.get(id) == spec_constants.get(id))
        };
        if let Some((_, source)) = lock().as_ref().filter(|read| suits(read)) {
            return Ok(source.clone());
        }
        // The lock is not held while reading: a fork at that moment would leave it locked for ever in the child.
        let source = Arc::new(crash::during("reading", &self.name, || self.read_anew(workspaces, spec_constants))?);
        let mut read = lock();
        let first = read.take().filter(suits).unwrap_or((spec_constants.clone(), source));
        Ok(read.insert(first).1.clone())
    }

    fn read_anew(&self, workspaces: &Workspaces, spec_constants: &BTreeMap<u32, String>) -> Result<Source> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let blame = |error: offload_llvm::Error| unreadable(&self.name, &error);
        let kind = identify(&self.bytes);
        let bitcode = match kind {
            Kind::Spirv => checked_bitcode(&self.translate(spec_constants)?).map_err(blame)?,
            Kind::Text => {
                let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
                Context::parse_text(text).and_then(|module| checked_bitcode(&module)).map_err(blame)?
            }
            _ => self.bytes.clone(),
        };
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let mut workspace = workspaces.take();
        let opened: &Opened = workspace.open_bitcode(id, &bitcode).map_err(blame)?;
        if kind == Kind::Bitcode && self.role == Role::User {
            opened.module.verify().map_err(blame)?;
        }
        let mut summary = Summary::of(opened, self.role).map_err(|cause| Error::input(&self.name, cause))?;
        // Generic modules are seldom compiled to be linked, so several may have this marker byte under one name.
        let markers = summary.globals.iter_mut().filter(|it| summary.is_generic && it.name.starts_with("__hip_cuid_"));
        markers.filter(|it| it.linkage == Linkage::External).for_each(|marker| marker.linkage = Linkage::Weak);
        if let Some(id) = summary.fixed_spec_constants.iter().find(|id| spec_constants.contains_key(id))
            && kind != Kind::Spirv
        {
            let cause = "decides a type or an initializer, so it was fixed when the Program was linked";
            return Err(Error::input(&self.name, format!("specialization constant {id} {cause}")));
        }
        let facts = summary.globals.iter().map(|_| OnceLock::new()).collect();
        let lean = Bulk::take(opened, bitcode.len()).map_err(blame)?.map(|(bulk, rest)| (bulk, rest.into()));
        if lean.is_some() {
            workspace.retire();
        }
        Ok(Source { name: self.name.clone(), summary, id, bitcode, lean, facts })
    }

    fn translate(&self, spec_constants: &BTreeMap<u32, String>) -> Result<Module> {
        let invalid = |cause: &dyn std::fmt::Display| Error::input(&self.name, format!("invalid SPIR-V: {cause}"));
        let ir =
            offload_spirv::to_generic_ir(&self.bytes, spec_constants).map_err(|it| Error::input(&self.name, it))?;
        let module = Context::parse_text(ir.text).map_err(|error| invalid(&error))?;
        let ids: Vec<_> = ir.fixed_spec_constants.iter().map(u32::to_string).collect();
        module.add_flag(FIXED_SPEC_CONSTANTS, module.context().metadata_string(&ids.join(",")));
        Ok(module)
    }
}

/// LLVM's writer trusts the module, so the verifier comes first.
fn checked_bitcode(module: &Module) -> Result<Arc<[u8]>, offload_llvm::Error> {
    module.verify().map(|()| module.to_bitcode().into())
}

/// Why LLVM refused an input.
pub(crate) fn unreadable(name: &str, error: &offload_llvm::Error) -> Error {
    let major = |version: &str| version.split('.').next()?.parse::<u32>().ok();
    let producer = error.0.split_once("Producer: 'LLVM").and_then(|(_, rest)| rest.split('\'').next());
    // The verifier goes on to print the IR.
    let cause = error.0.lines().take(3).collect::<Vec<_>>().join("\n  ");
    match producer.filter(|version| major(version) > major(offload_llvm::VERSION)) {
        Some(version) => Error::input(name, format!("the bitcode is too new: LLVM {version} wrote it\n  {cause}")),
        None => Error::input(name, format!("invalid IR: {cause}")),
    }
}
