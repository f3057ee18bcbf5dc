//! From pieces back to text.

use super::model::Model;
use super::proto::PieceType;
use super::trie::Trie;

pub fn text(model: &Model, pieces: &[&[u8]]) -> Vec<u8> {
    let (mut text, mut bytes) = (String::new(), Vec::new());
    let drops_space = model.normalizer.adds_space || model.normalizer.squeezes;
    for &piece in pieces {
        let ty = model.find(piece).map(|id| model.pieces[id as usize].ty());
        if ty == Some(PieceType::Byte) {
            bytes.extend(byte_of(piece));
            continue;
        }
        flush(&mut bytes, &mut text);
        let own = String::from_utf8_lossy(piece);
        match ty {
            Some(PieceType::Control) => {}
            Some(PieceType::Unknown) => text += &model.unknown_surface,
            None => text += &own,
            Some(_) => {
                let rest = own.strip_prefix('▁').filter(|_| drops_space && text.is_empty());
                text += &rest.unwrap_or(&own).replace('▁', " ");
            }
        }
    }
    flush(&mut bytes, &mut text);
    match &model.denormalizer {
        Some(denormalizer) => denormalizer.apply(text.as_bytes(), &Trie::default()).0,
        None => text.into_bytes(),
    }
}

/// The byte that a piece such as `<0x41>` stands for.
fn byte_of(piece: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(piece.get(3..5)?).ok()?, 16).ok()
}

/// Moves a run of bytes to `text`. Each that is part of no character becomes a replacement character.
fn flush(bytes: &mut Vec<u8>, text: &mut String) {
    for chunk in bytes.utf8_chunks() {
        *text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    bytes.clear();
}
