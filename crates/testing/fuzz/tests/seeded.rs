//! Short runs of each target, with changes at random.

use std::panic::catch_unwind;

use fastrand::Rng;
use tenrace_fuzz::damage;

fn damaged(sound: &[u8], rng: &mut Rng) -> Vec<u8> {
    let text = str::from_utf8(sound).ok().filter(|_| rng.bool());
    text.and_then(|text| damage::words(text, rng)).unwrap_or_else(|| damage::bytes(sound, rng))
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

targets!(text 2000 rules 1000 graph 400 checkpoint 400 tflite 300 keras 600 stablehlo 1000);
targets!(tokenizer 1000 forest 2000 tensors 2000 tables 1000 request 5000);
