//! What can be told of users' assembly without assembling it: the symbols that it may name, and how far it reaches.
//!
//! The text is only cut into statements and words, which serves both vendors. A word that merely looks like a symbol
//! costs nothing but a larger unit.

use std::collections::BTreeSet;
use std::sync::Arc;

/// With one of these, assembly makes something that must exist once, or that other assembly may use.
const DEFINING: [&str; 19] = [
    ".bss",
    ".comm",
    ".const",
    ".data",
    ".equ",
    ".func",
    ".global",
    ".globl",
    ".incbin",
    ".include",
    ".lcomm",
    ".macro",
    ".pushsection",
    ".rodata",
    ".section",
    ".set",
    ".shared",
    ".visible",
    ".weak",
];

/// What assembly does besides running instructions.
#[derive(Clone, Copy, Default)]
pub struct AssemblyEffects {
    /// It may define symbols, kernels and macros that no symbol table lists.
    pub defines: bool,
    /// It may define a mutable variable.
    pub holds_state: bool,
    /// It takes in a file, whose content no cache key covers.
    pub reads_files: bool,
}

impl AssemblyEffects {
    pub(crate) fn add(&mut self, other: Self) {
        self.defines |= other.defines;
        self.holds_state |= other.holds_state;
        self.reads_files |= other.reads_files;
    }
}

/// The assembly of a module, or that in one function.
#[derive(Default)]
pub(crate) struct Assembly {
    pub effects: AssemblyEffects,
    /// The words that may be symbols.
    pub operands: BTreeSet<Arc<str>>,
    /// The names that it defines.
    pub labels: BTreeSet<Arc<str>>,
    global: BTreeSet<Arc<str>>,
    weak: BTreeSet<Arc<str>>,
}

impl Assembly {
    /// Takes in more text, in which each of `comment_starts` ends a line.
    pub fn read(&mut self, text: &str, comment_starts: &[&str]) {
        let mut registers = Vec::new();
        for line in text.lines() {
            let end = comment_starts.iter().filter_map(|start| line.find(start)).min().unwrap_or(line.len());
            for statement in line[..end].split([';', '{', '}']) {
                let words = words(self.take_labels(statement));
                if words.first().is_some_and(|first| first.starts_with(".reg")) {
                    registers.extend(words);
                } else if let [first, rest @ ..] = &words[..] {
                    let names = rest.iter().filter(|word| may_be_symbol(word) && !registers.contains(word));
                    let names: Vec<Arc<str>> = names.map(|&name| name.into()).collect();
                    if DEFINING.contains(first) {
                        self.read_definition(&words, &names);
                    }
                    self.operands.extend(names);
                }
            }
        }
    }

    /// Notes the labels at the start of a statement, and returns the rest of it.
    fn take_labels<'t>(&mut self, mut statement: &'t str) -> &'t str {
        while let Some((label, rest)) = statement.trim_start().split_once([':', '='])
            && label.trim_end().chars().all(is_in_word)
            && !rest.starts_with(':')
        {
            self.labels.insert(label.trim_end().into());
            statement = rest;
        }
        statement
    }

    fn read_definition(&mut self, words: &[&str], names: &[Arc<str>]) {
        let has = |word: &str| words.contains(&word);
        // In PTX a type follows the state space. In AMD's assembly, `.global` only exports a label.
        let is_ptx = words[1..].iter().any(|word| word.starts_with('.')) && !words[0].ends_with("section");
        let is_writable = |word: &&str| word.starts_with(".data") || word.starts_with(".bss") || word.starts_with("aw");
        self.effects.add(AssemblyEffects {
            defines: true,
            holds_state: has(".comm") || has(".lcomm") || is_ptx && has(".global") || words.iter().any(is_writable),
            reads_files: has(".incbin") || has(".include"),
        });
        let first_name = names.first().cloned();
        match words[0] {
            _ if is_ptx => self.labels.extend(names.iter().cloned()),
            ".globl" | ".global" => self.global.extend(names.iter().cloned()),
            ".weak" => self.weak.extend(names.iter().cloned()),
            ".set" | ".equ" | ".lcomm" => self.labels.extend(first_name),
            ".comm" => {
                self.labels.extend(first_name.clone());
                self.weak.extend(first_name);
            }
            _ => {}
        }
    }

    /// The names that it defines for other files, each with whether the definition is weak.
    pub fn exports(&self) -> impl Iterator<Item = (&Arc<str>, bool)> {
        let exported = self.labels.iter().filter(|&name| self.global.contains(name) || self.weak.contains(name));
        exported.map(|name| (name, self.weak.contains(name)))
    }

    /// The names that it may need from elsewhere.
    pub fn imports(&self) -> impl Iterator<Item = &Arc<str>> {
        self.operands.difference(&self.labels)
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || "_.$%".contains(character)
}

/// The words of a statement, less the predicates and the kinds of relocation that follow an `@`.
fn words(statement: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for piece in statement.split(|character| !is_in_word(character) && !"@!:".contains(character)) {
        // What follows two colons qualifies an instruction, as in `ld.shared::cta.u32`.
        let unqualified = piece.split_once("::").map_or(piece, |(start, _)| start);
        words.extend(unqualified.split(':').filter_map(|word| word.split('@').next()).filter(|word| !word.is_empty()));
    }
    words
}

fn may_be_symbol(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_') || word.starts_with(".L")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, comment_starts: &[&str]) -> Assembly {
        let mut assembly = Assembly::default();
        assembly.read(text, comment_starts);
        assembly
    }

    fn imports(assembly: &Assembly) -> Vec<&str> {
        assembly.imports().map(|name| &**name).collect()
    }

    #[test]
    fn instructions_name_symbols_and_reach_no_further() {
        let ptx =
            read("{ .reg .b32 t; .reg.pred p; @!p ld.shared::cta.u32 t, [table+4]; mov.u32 $0, %tid.x; }", &["//"]);
        assert_eq!((imports(&ptx), ptx.effects.defines), (vec!["table"], false));
        let amd = read("again: s_add_u32 $0, $0, table@rel32@lo+4 ; .globl nothing", &[";"]);
        assert_eq!((imports(&amd), amd.effects.defines), (vec!["table"], false));
    }

    #[test]
    fn definitions_are_found() {
        let amd = read(".data\n.globl a\n.weak b, c\na: b: .quad c\nhidden: .long 1", &[";"]);
        let exports: Vec<_> = amd.exports().map(|(name, is_weak)| (&**name, is_weak)).collect();
        assert_eq!((exports, imports(&amd)), (vec![("a", false), ("b", true)], vec!["c"]));
        assert!(amd.effects.holds_state && !amd.effects.reads_files);

        let constant = read(".section .rodata\n.global blob\nblob: .incbin \"blob.bin\"", &[";"]);
        assert!(constant.effects.reads_files && !constant.effects.holds_state);

        let ptx = read(".visible .global .align 4 .u32 counter = 1;", &["//"]);
        assert!(ptx.effects.holds_state && ptx.labels.contains("counter"));
    }
}
