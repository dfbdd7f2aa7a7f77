//! PTX text as words and punctuation, without its comments.

/// Yields directives (`.param`), words (`ld.global.u32`, `%r1`, `8.8`), strings and single other bytes.
#[derive(Clone)]
pub(super) struct Tokens<'a>(pub &'a [u8]);

impl<'a> Tokens<'a> {
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.clone().next()
    }

    /// Takes the next token if it is `wanted`.
    pub fn take_if(&mut self, wanted: &[u8]) -> bool {
        self.peek() == Some(wanted) && self.next().is_some()
    }

    /// Takes a decimal, hexadecimal or octal number, if one is next.
    pub fn number(&mut self) -> Option<u64> {
        let text = std::str::from_utf8(self.peek()?).ok()?.trim_end_matches('U');
        let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }),
        };
        number.ok().inspect(|_| _ = self.next())
    }

    pub fn skip_line(&mut self) {
        self.0 = &self.0[self.0.iter().take_while(|&&byte| byte != b'\n').count()..];
    }

    /// Takes a list in parentheses, if one is next.
    pub fn skip_parentheses(&mut self) {
        if self.take_if(b"(") {
            self.find(|&token| token == b")");
        }
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let text = self.0.trim_ascii_start();
            let (length, is_comment) = match text {
                [] => return None,
                [b'/', b'/', ..] => (text.iter().take_while(|&&byte| byte != b'\n').count(), true),
                [b'/', b'*', rest @ ..] => {
                    (rest.windows(2).position(|end| end == b"*/").map_or(text.len(), |at| at + 4), true)
                }
                // ptxas knows no escapes in strings.
                [b'"', rest @ ..] => {
                    (rest.iter().position(|&byte| byte == b'"').map_or(text.len(), |at| at + 2), false)
                }
                [b'.', rest @ ..] => (1 + rest.iter().take_while(|&&byte| is_name_byte(byte)).count(), false),
                [first, ..] if is_name_byte(*first) => {
                    (text.iter().take_while(|&&byte| is_name_byte(byte) || byte == b'.').count(), false)
                }
                _ => (1, false),
            };
            let token;
            (token, self.0) = text.split_at(length);
            if !is_comment {
                return Some(token);
            }
        }
    }
}
