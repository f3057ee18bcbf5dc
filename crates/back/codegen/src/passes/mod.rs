//! The pipeline, from a built function to machine code.

mod cse;
mod dead;
mod hoist;
mod lower;
mod simplify;
mod sink;
mod split;

use crate::verify::verify;
use crate::{Code, Error, Function, Isa, Target, amd64, arm64, armv7, wasm};

struct Pass {
    name: &'static str,
    run: fn(&mut Function, &Target),
    /// Whether the ops are still generic afterwards, so that the verifier can check their types.
    generic: bool,
}

const PASSES: &[Pass] = &[
    Pass { name: "simplify", run: simplify::simplify_function, generic: true },
    Pass { name: "cse", run: cse::share_common_subexpressions, generic: true },
    Pass { name: "dead-stores", run: dead::remove_dead_stores, generic: true },
    Pass { name: "dead-code", run: dead::remove_dead_code, generic: true },
    Pass { name: "hoist", run: hoist::hoist_invariants, generic: true },
    Pass { name: "split", run: split::split_doubles, generic: false },
    Pass { name: "lower", run: lower_for_target, generic: false },
    // Lowering leaves behind what it has folded into addresses, operands and tests.
    Pass { name: "lowered-dead-code", run: dead::remove_dead_code, generic: false },
    Pass { name: "sink", run: sink::sink_increments, generic: false },
];

fn lower_for_target(function: &mut Function, target: &Target) {
    match target.isa {
        Isa::Avx2 | Isa::Avx512 => lower::lower(function, target, amd64::select),
        Isa::Arm64 => lower::lower(function, target, arm64::select),
        Isa::Wasm32 => lower::lower(function, target, wasm::select),
        Isa::Armv7 => {
            armv7::split_wide_integers(function, target);
            // Many upper halves are constant, or unused.
            simplify::simplify_function(function, target);
            cse::share_common_subexpressions(function, target);
            dead::remove_dead_code(function, target);
            armv7::form_post_increments(function);
            lower::lower(function, target, armv7::select)
        }
    }
}

/// Receives the name of each step, and the text of the function after it.
pub type Dump<'a> = &'a mut dyn FnMut(&str, String);

/// Compiles `function` to position-independent code. The same function always gives the same bytes.
pub fn compile(mut function: Function, target: &Target, mut dump: Option<Dump>) -> Result<Code, Error> {
    if function.lanes != target.lanes || function.pointer_bytes != target.pointer_bytes() {
        return Err(Error::new(format!("kernel {} was built for another target", function.name)));
    }
    if let Some(dump) = &mut dump {
        dump("built", function.to_string());
    }
    verify(&function, true)?;
    if !target.has_doubles() && split::has_doubles(&function) {
        return Err(Error::new(format!("{} has no vectors of float64", target.isa.name())));
    }

    for pass in PASSES {
        (pass.run)(&mut function, target);
        if let Some(dump) = &mut dump {
            dump(pass.name, function.to_string());
        }
        if cfg!(debug_assertions) {
            verify(&function, pass.generic).map_err(|error| Error::new(format!("after {}: {error}", pass.name)))?;
        }
    }

    let code = match target.isa {
        Isa::Avx2 | Isa::Avx512 => amd64::generate(&function, target)?,
        Isa::Arm64 => arm64::generate(&function)?,
        Isa::Armv7 => armv7::generate(&function)?,
        Isa::Wasm32 => wasm::generate(&function)?,
    };
    if let Some(dump) = &mut dump {
        dump("assembly", code.disassemble());
    }
    Ok(code)
}
