//! A Program resolved for one target: the symbols that its roots reach, and who uses whom.

use std::sync::Arc;

use offload_targets::demangle;

use crate::{Extraction, GlobalInfo, GlobalKind, Object, Settings, Source, Use};

/// An index into [`Linked::symbols`].
pub type SymbolId = usize;

/// The resolved program.
pub struct Linked {
    /// The target and what goes with it.
    pub settings: Settings,
    /// All that is reached.
    pub symbols: Vec<Symbol>,
    /// The kernels, in the order of the inputs. One body may have several names.
    pub kernels: Vec<Export>,
    /// The variables and functions that can be named from outside the bitcode.
    pub exports: Vec<Export>,
    /// Constructors and destructors.
    pub structors: Vec<Structor>,
    /// What module-level assembly may refer to.
    pub kept: Vec<SymbolId>,
    /// The users' modules that take part.
    pub modules: Vec<Arc<Source>>,
    /// The compiled objects that take part.
    pub objects: Vec<Object>,
    /// Why each archive member takes part.
    pub extractions: Vec<Extraction>,
    /// False if only the requested kernels were followed, which is so if they share nothing with any other.
    pub is_complete: bool,
}

/// A name in the image.
#[derive(Clone)]
pub struct Export {
    /// The name.
    pub name: Arc<str>,
    /// What it names.
    pub symbol: SymbolId,
}

/// A function that runs when the image is loaded or unloaded.
#[derive(Clone, Copy)]
pub struct Structor {
    /// `llvm.global_ctors` or `llvm.global_dtors`.
    pub list: &'static str,
    /// Lower runs earlier.
    pub priority: i64,
    /// The function.
    pub symbol: SymbolId,
}

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// In bitcode.
    Module,
    /// In a compiled object.
    Object,
    /// Nowhere, which is an error only if a use of it survives optimisation.
    Missing,
    /// Nowhere, and every reference is weak, so its address is null.
    Null,
}

/// A function or a variable.
pub struct Symbol {
    /// The module that defines it, or else the first that declares it.
    pub source: Arc<Source>,
    /// Where it is defined.
    pub definition: Definition,
    /// What its definition uses, in the order of first use.
    pub edges: Vec<Edge>,
    /// The size of its body, in which a division counts for many.
    pub instructions: u32,
    /// Whether its body calls through a pointer.
    pub calls_indirectly: bool,
    pub(crate) ordinal: u32,
    pub(crate) alignment: u32,
}

/// A use of one symbol by another.
#[derive(Clone, Copy)]
pub struct Edge {
    /// What is used.
    pub to: SymbolId,
    /// The most demanding of the uses.
    pub how: Use,
    /// How many there are.
    pub count: u32,
    /// What the user's module calls it; `None` if the use is implied.
    pub(crate) ordinal: Option<u32>,
}

impl Linked {
    /// By symbol: what refers to it.
    pub fn users(&self) -> Vec<Vec<SymbolId>> {
        let mut users = vec![Vec::new(); self.symbols.len()];
        for (id, symbol) in self.symbols.iter().enumerate() {
            symbol.edges.iter().for_each(|edge| users[edge.to].push(id));
        }
        users
    }
}

impl Symbol {
    /// Its entry in its module's symbol table.
    pub fn info(&self) -> &GlobalInfo {
        self.source.global(self.ordinal)
    }

    /// Whether bitcode defines it, as this kind of thing.
    pub fn is(&self, kind: GlobalKind) -> bool {
        self.definition == Definition::Module && self.info().kind == kind
    }

    /// Its demangled name and its input, for messages.
    pub fn describe(&self) -> String {
        format!("{} ({})", demangle(&self.info().name), self.source.name)
    }
}
