//! Line information: `.file` and `.loc` directives. Unlike the rest of debug info, they leave ptxas free to optimise,
//! and units that have them can be merged.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::Lexer;

/// `.loc` can name an inlined function by a label in this section.
pub(super) const STRINGS: &str = ".debug_str";
/// Those labels start so, and end in a number.
const NAME_LABEL: &str = "$L__info_string";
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

/// Gives each source file, and each name of an inlined function, one number in all the units that LLVM wrote.
pub fn share_file_numbers(units: &mut [String]) {
    let (mut files, mut names) = (FxHashMap::default(), FxHashMap::default());
    for unit in units {
        let own_files = share(&mut files, unit.lines().filter_map(|line| numbered(line, "\t.file\t")));
        if own_files.is_empty() {
            continue;
        }
        let own_names = share(&mut names, names_in(unit).filter_map(|name| name[NAME_LABEL.len()..].split_once(':')));
        let mut text = String::with_capacity(unit.len());
        for line in unit.split_inclusive('\n') {
            let places: &[_] = match line.strip_prefix('\t') {
                _ if line.starts_with(NAME_LABEL) => &[(NAME_LABEL, &own_names)],
                Some(rest) if rest.starts_with(".file\t") => &[(".file\t", &own_files)],
                Some(rest) if rest.starts_with(".loc\t") => {
                    &[(".loc\t", &own_files), (NAME_LABEL, &own_names), ("inlined_at ", &own_files)]
                }
                _ => &[],
            };
            let mut rest = line;
            for (marker, numbers) in places {
                let Some(start) = rest.find(marker).map(|at| at + marker.len()) else { break };
                let end = start + rest[start..].bytes().take_while(u8::is_ascii_digit).count();
                let Some(number) = numbers.get(&rest[start..end]) else { break };
                text.extend([&rest[..start], &number.to_string()]);
                rest = &rest[end..];
            }
            text.push_str(rest);
        }
        *unit = text;
    }
}

/// The shared number for each of a unit's own, which come with what they stand for.
fn share<'a>(
    shared: &mut FxHashMap<String, usize>,
    own: impl Iterator<Item = (&'a str, &'a str)>,
) -> FxHashMap<&'a str, usize> {
    let renumber = |(old, meaning): (&'a str, &str)| {
        let next = shared.len() + 1;
        (old, *shared.entry(meaning.to_owned()).or_insert(next))
    };
    own.map(renumber).collect()
}

/// The names of inlined functions in some PTX. Each is its label, and the lines of its bytes.
pub(super) fn names_in(ptx: &str) -> impl Iterator<Item = &str> {
    let labels = ptx.match_indices(NAME_LABEL).map(|(at, _)| at).filter(|&at| ptx[..at].ends_with('\n'));
    labels.map(|start| {
        let mut lines = ptx[start..].split_inclusive('\n');
        let own = lines.next().into_iter().chain(lines.take_while(|line| line.trim_start().starts_with(".b8")));
        &ptx[start..start + own.map(str::len).sum::<usize>()]
    })
}

/// The number after a directive, and the rest of the line.
fn numbered<'a>(line: &'a str, directive: &str) -> Option<(&'a str, &'a str)> {
    line.strip_prefix(directive)?.split_once(' ')
}
