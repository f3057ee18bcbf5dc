//! Short runs of each target, with changes at random.

use std::panic::catch_unwind;

use fastrand::Rng;

const WORDS: [&[u8]; 10] = [b"\0", b"\xff", b"\x7f", b"\xff\xff\xff\x7f", b"0", b"-1", b"?", b"9999", b",", b"\""];

fn damaged(sound: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (at, other, size) = (rng.usize(..sound.len()), rng.usize(..sound.len()), rng.usize(1..16));
    let (flipped, word) = ([sound[at] ^ 1 << rng.u8(..8)], WORDS[rng.usize(..WORDS.len())]);
    let (new, replaced): (&[u8], _) = match rng.u8(..8) {
        0..3 => (&flipped, 1),
        3 | 4 => (word, word.len()),
        5 => (word, 0),
        6 => (&sound[other..sound.len().min(other + size)], size),
        _ => (&[], size),
    };
    [&sound[..at], new, sound.get(at + replaced..).unwrap_or_default()].concat()
}

fn fuzz(name: &str, count: u64) {
    let (target, folder) = (tenrace_fuzz::target(name).unwrap(), tenrace_fuzz::workplace().unwrap());
    let (seeds, mut accepted) = ((target.seeds)(), 0);
    for seed in 0..count {
        let bytes = damaged(&seeds[seed as usize % seeds.len()], &mut Rng::with_seed(seed));
        let Ok(outcome) = catch_unwind(|| (target.run)(&bytes, folder.path())) else { panic!("{name}, seed {seed}") };
        accepted += u64::from(outcome.is_ok());
    }
    assert!((count / 100..count).contains(&accepted), "{accepted} of {count} were accepted");
}

macro_rules! targets {
    ($($name:ident $count:literal)*) => {$(
        #[test]
        fn $name() {
            fuzz(stringify!($name), $count);
        }
    )*};
}

targets!(text 2000 rules 1000 graph 400 checkpoint 400 tflite 300 tensors 2000 request 5000);
