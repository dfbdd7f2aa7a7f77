//! Reads which symbols a version script exports. A code object has no symbol versions, so their names are dropped.

use std::iter::Peekable;

/// A pattern that matches only `name`.
pub(super) fn literal(name: &str) -> String {
    name.chars().map(|it| if "*?[]".contains(it) { format!("[{it}]") } else { it.into() }).collect()
}

/// The patterns under `global`. An error starts with its line number.
pub(super) fn globals(script: &str) -> Result<Vec<String>, String> {
    let mut parser = Parser { tokens: tokens(script)?.into_iter().peekable(), line: 1, globals: Vec::new() };
    while parser.tokens.peek().is_some() {
        if !parser.accept("{") {
            parser.name()?;
            parser.expect("{")?;
        }
        parser.version()?;
        while !parser.accept(";") {
            parser.name().or_else(|_| parser.expect(";").map(|()| ""))?;
        }
    }
    Ok(parser.globals)
}

struct Parser<'s> {
    tokens: Peekable<std::vec::IntoIter<(usize, &'s str)>>,
    line: usize,
    globals: Vec<String>,
}

impl<'s> Parser<'s> {
    fn version(&mut self) -> Result<(), String> {
        let mut is_global = true;
        while !self.accept("}") {
            match self.name()? {
                label @ ("global" | "local") if self.accept(":") => is_global = label == "global",
                "extern" if self.accept("\"C\"") || self.accept("\"C++\"") => {
                    self.expect("{")?;
                    while !self.accept("}") {
                        let pattern = self.name()?;
                        self.entry(pattern, is_global)?;
                    }
                    self.accept(";");
                }
                pattern => self.entry(pattern, is_global)?,
            }
        }
        Ok(())
    }

    fn entry(&mut self, pattern: &str, is_global: bool) -> Result<(), String> {
        if is_global {
            let quoted = pattern.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            self.globals.push(quoted.map_or_else(|| pattern.replace("[^", "[!"), literal));
        }
        if self.tokens.peek().is_some_and(|&(_, token)| token == "}") { Ok(()) } else { self.expect(";") }
    }

    fn take_if(&mut self, wanted: impl Fn(&str) -> bool) -> Option<&'s str> {
        let (line, token) = self.tokens.next_if(|&(_, token)| wanted(token))?;
        self.line = line;
        Some(token)
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.take_if(|token| token == wanted).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        if self.accept(wanted) { Ok(()) } else { Err(self.expected(&format!("'{wanted}'"))) }
    }

    fn name(&mut self) -> Result<&'s str, String> {
        self.take_if(|token| !["{", "}", ";", ":"].contains(&token)).ok_or_else(|| self.expected("a name"))
    }

    fn expected(&mut self, what: &str) -> String {
        match self.tokens.peek() {
            Some((line, token)) => format!("{line}: expected {what}, but found '{token}'"),
            None => format!("{}: expected {what}, but the file ends", self.line),
        }
    }
}

/// Each token with its line.
fn tokens(mut rest: &str) -> Result<Vec<(usize, &str)>, String> {
    let (mut tokens, mut line) = (Vec::new(), 1);
    while let Some(first) = rest.chars().next() {
        let through = |start: usize, end: &str| match rest[start..].find(end) {
            Some(at) => Ok(start + at + end.len()),
            None => Err(format!("{line}: there is no closing {end}")),
        };
        let (length, is_token) = match first {
            '#' => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (through(2, "*/")?, false),
            '"' => (through(1, "\"")?, true),
            _ if first.is_whitespace() => (first.len_utf8(), false),
            _ => (name_length(rest).max(1), true),
        };
        let token;
        (token, rest) = rest.split_at(length);
        tokens.extend(is_token.then_some((line, token)));
        line += token.matches('\n').count();
    }
    Ok(tokens)
}

/// A name may hold `::`, but a single colon ends it.
fn name_length(text: &str) -> usize {
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        let ends = match character {
            ':' => characters.next_if(|&(_, next)| next == ':').is_none(),
            _ => character.is_whitespace() || "{};\"#".contains(character),
        };
        if ends {
            return at;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::globals;

    #[test]
    fn only_global_patterns_count() {
        let script =
            "# a\nV1 { global: a; b*; /* c; */ extern \"C++\" { n::f*; \"g(int*)\" }; local:*; };\nV2 { d; } V1;";
        assert_eq!(globals(script).unwrap(), ["a", "b*", "n::f*", "g(int[*])", "d"]);
    }

    #[test]
    fn an_error_has_its_line() {
        assert_eq!(globals("{\n a\n b; };").unwrap_err(), "3: expected ';', but found 'b'");
        assert_eq!(globals("{ a; }").unwrap_err(), "1: expected ';', but the file ends");
    }
}
