//! The text being written, and the parts of it that are collected for its end.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::command_line::CommandLine;
use crate::error::{Result, check_limit};
use crate::module::Producer;
use crate::symbols::Symbols;
use crate::types::Types;
use crate::value::{Quoted, append};

const HEADER: &str = "target datalayout = \"e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-\
    v1024:1024-n32:64-S32-G1-P4-A0\"\ntarget triple = \"spirv64-amd-amdhsa\"\n";

/// Bounds the work on a module in which a little input stands for much text, such as constants that share their parts.
pub struct Budget {
    spent: Cell<u64>,
    limit: u64,
}

impl Budget {
    pub fn for_input(bytes: usize) -> Self {
        Self { spent: Cell::new(0), limit: (16 << 20) + 64 * bytes as u64 }
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes as u64));
        check_limit("the bytes of IR that it expands to", self.spent.get(), self.limit)
    }
}

pub struct Output {
    /// Functions and calls leave out `addrspace(4)`, which the data layout implies.
    pub text: String,
    /// Declarations of the functions that instructions were turned into, by name.
    imports: BTreeMap<String, String>,
    attribute_groups: BTreeMap<String, usize>,
    loop_hints: Vec<String>,
}

impl Output {
    pub fn new(types: &Types, input_bytes: usize) -> Self {
        let mut text = String::with_capacity(3 * input_bytes);
        text.push_str(HEADER);
        types.write_definitions(&mut text);
        Self { text, imports: BTreeMap::new(), attribute_groups: BTreeMap::new(), loop_hints: Vec::new() }
    }

    pub fn import(&mut self, name: &str, declaration: impl FnOnce() -> String) {
        if !self.imports.contains_key(name) {
            self.imports.insert(name.to_owned(), declaration());
        }
    }

    pub fn attribute_group(&mut self, attributes: String) -> usize {
        let next = self.attribute_groups.len();
        *self.attribute_groups.entry(attributes).or_insert(next)
    }

    /// The number of a new `llvm.loop` node.
    pub fn loop_node(&mut self, hint: String) -> usize {
        self.loop_hints.push(hint);
        self.loop_hints.len() - 1
    }

    pub fn finish(self, symbols: &Symbols, command_line: &CommandLine, producer: Producer) -> String {
        let mut text = self.text;
        for (name, declaration) in &self.imports {
            if symbols.id_of(name.as_bytes()).is_none() {
                append!(text, "declare {declaration}\n");
            }
        }
        for (attributes, group) in &self.attribute_groups {
            append!(text, "attributes #{group} = {{ {attributes} }}\n");
        }
        for (node, hint) in self.loop_hints.iter().enumerate() {
            append!(text, "!{node} = distinct !{{!{node}, !{{{hint}}}}}\n");
        }
        let mut flags = vec![
            format!("!\"amdhsa_code_object_version\", i32 {}", command_line.code_object_version),
            format!("!\"amdgpu_printf_kind\", !{}", Quoted(&command_line.printf_kind)),
        ];
        flags.extend(
            producer.warning().map(|warning| format!("!\"offload.warnings\", !{}", Quoted(warning.as_bytes()))),
        );
        for (flag, node) in flags.iter().zip(self.loop_hints.len()..) {
            append!(text, "!llvm.module.flags = !{{!{node}}}\n!{node} = !{{i32 1, {flag}}}\n");
        }
        text
    }
}
