//! Characters in text that may be ill-formed, and their classes.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup, Script};
use tenrace_tensor::{Result, Tensor};

/// The character at the start of `text`, which is not empty, and its length. Ill-formed bytes give `None`, and the
/// length of their longest prefix that some character has.
#[inline]
pub fn first_character(text: &[u8]) -> (Option<char>, usize) {
    if text[0].is_ascii() { (Some(char::from(text[0])), 1) } else { first_beyond_ascii(text) }
}

fn first_beyond_ascii(text: &[u8]) -> (Option<char>, usize) {
    let length = (text[0].leading_ones() as usize).min(text.len());
    match str::from_utf8(&text[..length]) {
        Ok(valid) => (valid.chars().next(), length),
        Err(error) => (None, error.error_len().unwrap_or(length)),
    }
}

/// Whether BERT makes a word of this character alone: punctuation, and Chinese characters.
pub fn stands_alone(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_punctuation();
    }
    let is_chinese = matches!(
        u32::from(c),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
    );
    is_chinese || GeneralCategoryGroup::Punctuation.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

pub fn is_whitespace(code_point: i32) -> bool {
    char::from_u32(code_point as u32).is_some_and(char::is_whitespace)
}

/// ICU's number for the script of a code point, or -1 if it is none.
pub fn script(code_point: i32) -> i32 {
    match code_point {
        0..=0x10FFFF => CodePointMapData::<Script>::new().get32(code_point as u32).to_icu4c_value().into(),
        _ => -1,
    }
}

pub fn scripts(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let scripts = Vec::from_iter(inputs[0].values::<i32>()?.iter().map(|&code_point| script(code_point)));
    Ok(vec![Tensor::new(inputs[0].shape(), &scripts)?])
}
