//! Keeping control codes from a terminal. Text in any script stays as it is.

use std::fmt::Write;

/// One line in which control characters, and bytes that are not UTF-8, are spelled out. Tabs are harmless.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::with_capacity(bytes.as_ref().len());
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\t' => text.push(character),
                '\0'..='\x1f' | '\x7f' => text.extend((character as u8).escape_ascii().map(char::from)),
                _ if character.is_control() => text.extend(character.escape_unicode()),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Whether some JSON may hold what [`json`] escapes. In UTF-8 each C1 control begins with 0xC2.
pub fn json_may_hold_controls(json: &[u8]) -> bool {
    memchr::memchr2(0x7f, 0xc2, json).is_some()
}

/// The same JSON without DEL and the C1 controls, which JSON allows in strings and terminals obey.
pub fn json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\x7f'..='\u{9f}' => write!(safe, "\\u{:04x}", character as u32).expect("a string takes any write"),
            _ => safe.push(character),
        }
    }
    safe
}
