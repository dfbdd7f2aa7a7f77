//! Line information: `.file` and `.loc` directives. Unlike the rest of debug info, they leave ptxas free to optimise,
//! and units that have them can be merged.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::Lexer;

/// `.loc` can name an inlined function by a label in this section.
const STRINGS: &str = ".debug_str";
/// The labels that bound a scope of the source start so. Even when unused, they can cost an instruction.
const SCOPE_LABEL: &str = "$L__tmp";

/// Whether the `.target` says `debug`, for which ptxas insists on unoptimised code.
pub fn targets_debugger(ptx: &str) -> bool {
    debug_option(ptx).is_some()
}

/// The PTX without the `debug` of its `.target`, and without the sections and labels that only a debugger reads.
pub fn keep_only_lines(ptx: &str) -> String {
    let mut dropped = Vec::from_iter(debug_option(ptx));
    let (mut labels, mut mentioned) = (Vec::new(), FxHashSet::default());
    let mut lexer = Lexer::new(ptx);
    while let Some(token) = lexer.next() {
        if token.text == ".section" && lexer.next().is_some_and(|name| name.text != STRINGS) {
            dropped.extend(lexer.find(|token| token.text == "}").map(|last| token.start..last.end()));
        } else if token.text.starts_with(SCOPE_LABEL) {
            if ptx[token.end()..].starts_with(':') {
                labels.push(token);
            } else {
                mentioned.insert(token.text);
            }
        }
    }
    labels.retain(|label| !mentioned.contains(label.text));
    dropped.extend(labels.iter().map(|label| label.start..label.end() + 1));
    dropped.sort_by_key(|range| range.start);

    let (mut text, mut copied) = (String::with_capacity(ptx.len()), 0);
    for range in dropped {
        text.push_str(&ptx[copied..range.start]);
        copied = range.end;
    }
    text.push_str(&ptx[copied..]);
    text
}

/// Where `, debug` is in the header.
fn debug_option(ptx: &str) -> Option<Range<usize>> {
    let mut options = Lexer::new(ptx).skip_while(|token| token.text != ".target").skip(2);
    loop {
        let comma = options.next().filter(|token| token.text == ",")?;
        let option = options.next()?;
        if option.text == "debug" {
            return Some(comma.start..option.end());
        }
    }
}

/// Gives each source file one number in all the units that LLVM wrote.
pub fn share_file_numbers(units: &mut [String]) {
    let mut numbers = FxHashMap::<String, usize>::default();
    for unit in units {
        let mut renumbered = FxHashMap::default();
        for (old, file) in unit.lines().filter_map(|line| numbered(line, "\t.file\t")) {
            let next = numbers.len() + 1;
            renumbered.insert(old, *numbers.entry(file.to_owned()).or_insert(next));
        }
        if renumbered.is_empty() {
            continue;
        }
        let renumber = |line: &str, directive: &str| {
            let (old, rest) = numbered(line, directive)?;
            Some(format!("{directive}{} {rest}", renumbered.get(old)?))
        };
        let mut text = String::with_capacity(unit.len());
        for line in unit.split_inclusive('\n') {
            match renumber(line, "\t.loc\t").or_else(|| renumber(line, "\t.file\t")) {
                Some(changed) => text.push_str(&changed),
                None => text.push_str(line),
            }
        }
        *unit = text;
    }
}

/// The number after a directive, and the rest of the line.
fn numbered<'a>(line: &'a str, directive: &str) -> Option<(&'a str, &'a str)> {
    line.strip_prefix(directive)?.split_once(' ')
}
