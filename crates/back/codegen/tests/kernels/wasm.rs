//! The random functions as WebAssembly, under Node.

use std::process::Command;

use tenrace_codegen::wasm::{LOWEST_ADDRESS, Module};
use tenrace_codegen::{Builder, Feature, Function, Isa, Kind, Target, Ty, compile, interpret};

use crate::random::{generate, seeds};
use crate::run::hash_of_arguments;

/// Calls each function with a line of arguments, prints its result, and at last saves the memory.
const SCRIPT: &str = r#"
    const fs = require("fs");
    const { exports: { memory, functions } } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("module")));
    fs.readFileSync("arguments", "utf8").trim().split("\n").forEach((line, index) => {
        console.log(String(BigInt.asUintN(64, functions.get(index + 1)(...line.split(" ").map(BigInt)))));
    });
    fs.writeFileSync("memory", new Uint8Array(memory.buffer));
"#;

fn callee(target: &Target) -> Function {
    let mut b = Builder::new("callee", target, &[Ty::I64; 6]);
    let (mut sum, factor) = (b.param(0), b.int(Ty::I64, 31));
    for index in 1..6 {
        let scaled = b.op(Kind::Mul, &[sum, factor]);
        sum = b.op(Kind::Add, &[scaled, b.param(index)]);
    }
    b.finish(Some(sum))
}

fn assert_node_agrees_with_the_interpreter(target: &Target, flags: &[&str]) {
    let cases = Vec::from_iter(seeds().map(|seed| generate(seed, target)));
    let functions = [callee(target)].into_iter().chain(cases.iter().map(|case| case.0.clone()));
    let codes = Vec::from_iter(functions.map(|function| compile(function, target, None).unwrap()));
    let functions = codes.iter().map(|code| code.bytes()).collect();
    let (mut module, mut lines) = (Module { functions, memory_bytes: LOWEST_ADDRESS, data: Vec::new() }, String::new());
    for (_, memory, args) in &cases {
        lines += &format!("{} {}\n", module.memory_bytes, args.map(|arg| arg.to_string()).join(" "));
        module.data.push((module.memory_bytes, memory));
        module.memory_bytes += memory.len();
    }

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("module"), module.to_bytes()).unwrap();
    std::fs::write(folder.path().join("arguments"), lines).unwrap();
    let node = Command::new("node").args(flags).args(["-e", SCRIPT]).current_dir(&folder).output().unwrap();
    assert!(node.status.success(), "{}", String::from_utf8_lossy(&node.stderr));
    let results =
        Vec::from_iter(str::from_utf8(&node.stdout).unwrap().lines().map(|line| line.parse::<u64>().unwrap()));
    let after = std::fs::read(folder.path().join("memory")).unwrap();

    assert_eq!(results.len(), cases.len());
    for (((function, memory, args), result), &(address, _)) in cases.iter().zip(results).zip(&module.data) {
        let mut memory = memory.clone();
        let args = [&[memory.as_ptr() as u64], &args[..]].concat();
        let expected = interpret(function, &args, &mut memory, |args| hash_of_arguments(&args[1..])).unwrap();
        let difference = memory.iter().zip(&after[address..]).position(|(a, b)| a != b);
        assert!(
            result == expected && difference.is_none(),
            "{function}\n{}: gave {result:#x} for {expected:#x}; memory differs at {difference:?}",
            function.name()
        );
    }
}

#[test]
#[ignore = "needs Node"]
fn simd_agrees_with_the_interpreter() {
    assert_node_agrees_with_the_interpreter(&Target::new(Isa::Wasm32), &[]);
}

#[test]
#[ignore = "needs Node, on a machine with fused multiply-adds"]
fn relaxed_simd_agrees_with_the_interpreter() {
    // Later versions have it without the flag, and refuse that.
    let flag = "--experimental-wasm-relaxed-simd";
    let takes_flag = Command::new("node").args([flag, "-e", ""]).output().unwrap().status.success();
    let target = Target::new(Isa::Wasm32).with([Feature::RelaxedSimd]);
    assert_node_agrees_with_the_interpreter(&target, &[flag][..usize::from(takes_flag)]);
}
