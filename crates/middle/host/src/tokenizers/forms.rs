//! Unicode's normal forms, and where text can be cut so that its parts can be normalised apart.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use icu_casemap::CaseMapper;
use icu_normalizer::properties::{
    CanonicalCombiningClassMap, CanonicalComposition, CanonicalDecomposition, Decomposed,
};
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use icu_properties::CodePointSetData;
use icu_properties::props::{ChangesWhenNfkcCasefolded, DefaultIgnorableCodePoint};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
    /// NFKC_Casefold.
    CaseFolded,
}

/// The characters that are the first of a pair that composes, and those that are the second.
static COMPOSING: LazyLock<[HashSet<char>; 2]> = LazyLock::new(|| {
    let mut sides = [HashSet::default(), HashSet::default()];
    // No later plane has a composite.
    for composite in '\0'..'\u{20000}' {
        if let Decomposed::Expansion(first, second) = CanonicalDecomposition::new().decompose(composite)
            && CanonicalComposition::new().compose(first, second).is_some()
        {
            sides[0].insert(first);
            sides[1].insert(second);
        }
    }
    sides
});

fn combining_class(c: char) -> u8 {
    CanonicalCombiningClassMap::new().get_u8(c)
}

/// What NFKC_Casefold maps one character to: the fixed point of its three steps.
fn folded(c: char) -> String {
    let mut text = String::from(c);
    loop {
        let mut next = CaseMapper::new().fold_string(&Form::Nfkc.apply(&text)).into_owned();
        next.retain(|c| !CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c));
        let next = Form::Nfkc.apply(&next).into_owned();
        if next == text {
            return text;
        }
        text = next;
    }
}

impl Form {
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Form::CaseFolded if text.is_ascii() => text.to_ascii_lowercase().into(),
            _ if text.is_ascii() => text.into(),
            Form::Nfc => ComposingNormalizer::new_nfc().normalize(text),
            Form::Nfd => DecomposingNormalizer::new_nfd().normalize(text),
            Form::Nfkc => ComposingNormalizer::new_nfkc().normalize(text),
            Form::Nfkd => DecomposingNormalizer::new_nfkd().normalize(text),
            Form::CaseFolded => {
                let mut mapped = String::with_capacity(text.len());
                for c in text.chars() {
                    if !c.is_ascii() && CodePointSetData::new::<ChangesWhenNfkcCasefolded>().contains(c) {
                        mapped += &folded(c);
                    } else {
                        mapped.push(c.to_ascii_lowercase());
                    }
                }
                Form::Nfc.apply(&mapped).into_owned().into()
            }
        }
    }

    /// Whether `c` never interacts with what stands before it, and whether never with what stands after it.
    /// `is_first` says that what stands before it is known not to interact.
    pub fn boundaries(self, c: char, is_first: bool) -> [bool; 2] {
        let composes = !matches!(self, Form::Nfd | Form::Nfkd);
        let decomposing = if matches!(self, Form::Nfc | Form::Nfd) { Form::Nfd } else { Form::Nfkd };
        let mut buffer = [0; 4];
        let alone = &*c.encode_utf8(&mut buffer);
        let parts = decomposing.apply(alone);
        let (first, last) = (parts.chars().next().unwrap_or(c), parts.chars().next_back().unwrap_or(c));
        let takes_more = || self.apply(alone).chars().next_back().is_some_and(|last| COMPOSING[0].contains(&last));
        let joins_earlier = composes && COMPOSING[1].contains(&first);
        let has_second_starter = parts.chars().skip(1).any(|part| combining_class(part) == 0);
        // A mark of class 1 sorts before all others, so once it follows its starter, nothing can come between them.
        let follows_starter = combining_class(first) == 0 || is_first && !composes;
        let ends_run = combining_class(last) <= u8::from(follows_starter);
        // What is in normal form alone, and yet may join what stands before it, leaves its segment open.
        let is_undecided = joins_earlier && (!has_second_starter || self.apply(alone) == alone);
        [combining_class(first) == 0 && !joins_earlier, ends_run && !(composes && takes_more() || is_undecided)]
    }
}
