//! On a system where our own tests have not run generated code, each process tries it once before it relies on it.

use std::sync::{Arc, OnceLock};

use tenrace_codegen::Target;
use tenrace_pool::Pool;
use tenrace_prims::{Builder, Interrupt, Prim, interpret};
use tenrace_tensor::DType::F32;
use tenrace_tensor::{Result, Tensor, ensure};

use super::{Compiler, Options};

/// Whether generated code works here. If not, the first call says why.
pub fn passes(target: &Target) -> bool {
    static PASSES: OnceLock<bool> = OnceLock::new();
    *PASSES.get_or_init(|| {
        let compiler = Compiler::for_target(target.clone(), None, Arc::new(Pool::new(1)), Options::default());
        let outcome = compiler.and_then(|compiler| compare_with_the_interpreter(&compiler));
        let notice = "generated code does not work here, so models are interpreted, which is much slower";
        outcome.inspect_err(|error| eprintln!("tenrace: {notice}: {error}")).is_ok()
    })
}

/// A padded convolution and a tanh, which take packed weights, tiles, edges and constants.
fn compare_with_the_interpreter(compiler: &Compiler) -> Result<()> {
    let varied = |shape: &[usize]| {
        Tensor::new(
            shape,
            &Vec::from_iter((0..shape.iter().product()).map(|index: usize| (index % 13) as f32 / 25.0 - 0.25)),
        )
    };
    let (mut builder, image) = (Builder::new(), varied(&[1, 5, 7, 6])?);
    let operands = [builder.argument(F32, image.shape()), builder.constant(varied(&[2, 2, 6, 19])?)];
    let [strides, dilations, input_dilations] = [0; 3].map(|_| vec![1, 1]);
    let (low, high) = (vec![1; 2], vec![0; 2]);
    let conv = Prim::Conv { strides, dilations, input_dilations, low, high, groups: 1, accumulator: F32, result: F32 };
    let sums = builder.apply(conv, &operands)?;
    let result = builder.apply(Prim::Tanh, &[sums])?;
    let (program, mut inputs, interrupt) = (builder.finish(&[result]), [image], Interrupt::default());

    let expected = interpret(&program, &inputs, &interrupt)?;
    let got = compiler.compile(&program)?.run(&mut inputs, &[], &interrupt)?;
    let mut pairs = got[0].values::<f32>()?.iter().zip(expected[0].values::<f32>()?);
    ensure!(pairs.all(|(got, expected)| (got - expected).abs() < 1e-5), "it gives another answer than the interpreter");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_here_and_fails_where_kernels_do_nothing() {
        for target in Target::all_on_host() {
            assert!(passes(&target));
            let broken = Compiler::for_target(target, Some(|_, _| 0), Arc::new(Pool::new(1)), Options::default());
            assert!(compare_with_the_interpreter(&broken.unwrap()).is_err());
        }
    }
}
