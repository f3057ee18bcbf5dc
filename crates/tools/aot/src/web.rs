//! A WebAssembly module, the ES module that calls it, and that one's TypeScript types.
//!
//! A module has a memory of its own, so all addresses are known here, and the code's table of them is plain data.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tenrace_codegen::Feature;
use tenrace_codegen::wasm::{LOWEST_ADDRESS, Module};
use tenrace_cpu::Sections;
use tenrace_tensor::{DType, Result, ensure};

use crate::BANNER;
use crate::interface::{ALIGNMENT, FIRST_CHECK, Interface, Parameter, fill};
use crate::machine::Machine;

/// The most that engines load as one module.
const MOST_MODULE_BYTES: usize = 1 << 30;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// The address of everything in the module's memory.
pub(crate) struct Layout {
    weights: usize,
    initial_state: usize,
    state: usize,
    sizes: usize,
    scratch: usize,
    /// One for each of the interface's.
    parameters: Vec<usize>,
    /// It comes last.
    table: usize,
    table_words: Vec<usize>,
}

impl Layout {
    pub fn new(interface: &Interface, compiled: &Sections) -> Result<Layout> {
        let mut end = LOWEST_ADDRESS;
        let mut place = |bytes: usize| {
            let start = end;
            end = (start + bytes).next_multiple_of(ALIGNMENT);
            start
        };
        let (weights, sizes) = (place(compiled.weights.len()), place(interface.sizes.len() * size_of::<i32>()));
        let [initial_state, state, scratch] =
            [interface.state_bytes, interface.state_bytes, interface.scratch_bytes].map(&mut place);
        let bytes = |it: &Parameter| it.shape.iter().product::<usize>() * it.dtype.size();
        let parameters = Vec::from_iter(interface.parameters.iter().map(bytes).map(&mut place));

        let address = |it: &Parameter| {
            let index = interface.parameters.iter().position(|other| other.identifier == it.identifier);
            parameters[index.expect("it is one of them")]
        };
        let own = interface.table(address, |offset| state + offset, sizes, |offset| scratch + offset);
        // The code is at 0, and there is neither a team nor a byte that cancels.
        let table_words = [vec![0, weights, scratch, 0, 0], own].concat();
        let layout = Layout { weights, initial_state, state, sizes, scratch, parameters, table: end, table_words };

        let (stored, needed) =
            (compiled.weights.len() + interface.initial_state.len() + compiled.code.len(), layout.end());
        ensure!(
            stored < MOST_MODULE_BYTES,
            "its weights and code have {stored} bytes, and a module at most 1 GiB; try --precision"
        );
        ensure!(
            i32::try_from(needed).is_ok(),
            "it needs {needed} bytes, and a module has at most 2 GiB; use smaller shapes"
        );
        Ok(layout)
    }

    fn end(&self) -> usize {
        self.table + self.table_words.len() * size_of::<u32>()
    }
}

pub(crate) fn module(interface: &Interface, compiled: &Sections, layout: &Layout) -> Vec<u8> {
    let table = Vec::from_iter(layout.table_words.iter().flat_map(|&word| (word as u32).to_le_bytes()));
    let data = vec![
        (layout.weights, &compiled.weights[..]),
        (layout.initial_state, &interface.initial_state),
        (layout.table, &table),
    ];
    let functions = compiled.functions.iter().map(|range| &compiled.code[range.clone()]).collect();
    Module { functions, memory_bytes: layout.end(), data }.to_bytes()
}

/// float16 and bfloat16 are their bits, and a complex number is two floats.
fn array_type(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "Int8Array",
        DType::I16 => "Int16Array",
        DType::I32 => "Int32Array",
        DType::I64 => "BigInt64Array",
        DType::U16 | DType::F16 | DType::BF16 => "Uint16Array",
        DType::U32 => "Uint32Array",
        DType::U64 => "BigUint64Array",
        DType::F32 | DType::C64 => "Float32Array",
        DType::F64 | DType::C128 => "Float64Array",
        _ => "Uint8Array",
    }
}

/// `file` is the name of the WebAssembly module.
pub(crate) fn script(interface: &Interface, machine: &Machine, layout: &Layout, file: &str) -> String {
    let ports = |is_output: bool| {
        let port = |(it, address): (&Parameter, &usize)| {
            let fixed = || it.shape.iter().map(usize::to_string).collect();
            format!(
                "  {{ name: {}, dtype: \"{}\", Type: {}, parts: {}, address: {address}, shapeAt: (sizes) => [{}] }},\n",
                json!(it.name),
                it.dtype,
                array_type(it.dtype),
                1 + usize::from(it.dtype.is_complex()),
                it.open_shape.clone().unwrap_or_else(fixed).join(", "),
            )
        };
        interface
            .parameters
            .iter()
            .zip(&layout.parameters)
            .filter(|(it, _)| it.is_output == is_output)
            .map(port)
            .collect()
    };
    let ranges = interface.sizes.iter().map(|it| {
        let (symbol, range) = (&it.symbol, it.symbol.range);
        json!({"input": symbol.input, "axis": symbol.axis, "least": range.least, "greatest": range.greatest, "step": range.step})
    });
    let values = [
        ("BANNER", BANNER.to_owned()),
        ("TARGET", interface.target.clone()),
        ("FILE", utf8_percent_encode(file, ESCAPED_IN_URLS).to_string()),
        ("INPUTS", ports(false)),
        ("OUTPUTS", ports(true)),
        ("RANGES", json!(Vec::from_iter(ranges)).to_string()),
        ("CONFLICTS", interface.conflicts.join(", ")),
        ("MESSAGES", json!(interface.messages).to_string()),
        ("FIRST_CHECK", FIRST_CHECK.to_string()),
        ("IS_RELAXED", machine.target.has(Feature::RelaxedSimd).to_string()),
        ("TABLE", layout.table.to_string()),
        ("SIZES", layout.sizes.to_string()),
        ("STATE", layout.state.to_string()),
        ("STATE_BYTES", interface.state_bytes.to_string()),
        ("INITIAL_STATE", layout.initial_state.to_string()),
        ("NEXT_STATE", (layout.scratch + interface.next_state).to_string()),
    ];
    fill(include_str!("web.mjs.in"), interface, &values)
}

pub(crate) fn types(interface: &Interface) -> String {
    let fields = |is_output: bool| {
        let field = |it: &Parameter| {
            let (wrapper, most) =
                (if is_output { "Output" } else { "Input" }, if it.open_shape.is_some() { " at most" } else { "" });
            format!(
                "  /** {}{:?}{most} */\n  {}: {wrapper}<{}>;\n",
                it.dtype,
                it.shape,
                json!(it.name),
                array_type(it.dtype)
            )
        };
        interface.parameters.iter().filter(|it| it.is_output == is_output).map(field).collect()
    };
    let values = [("BANNER", BANNER.to_owned()), ("INPUTS", fields(false)), ("OUTPUTS", fields(true))];
    fill(include_str!("web.d.mts.in"), interface, &values)
}
