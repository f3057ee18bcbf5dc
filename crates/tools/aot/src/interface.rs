//! What the object, the header and the module agree on: names, buffers and error codes.
//!
//! The code's inputs and outputs never overlap. So a call writes the variables' new values behind the code's own
//! scratch, and the wrapper copies them to the state once the call has succeeded.

use std::collections::BTreeSet;

use tenrace_cpu::Sections;
use tenrace_tensor::{DType, Result, ensure};

use crate::machine::Machine;
use crate::open::{self, SizeParameter};
use crate::shapes::Shapes;
use crate::whole::{Port, Whole};

/// Of code, weights, scratch and teams. The wrappers align the last two themselves, in buffers with room for that.
pub(crate) const ALIGNMENT: usize = 64;
/// The code of the first check; 0 is success and 1 is a cancellation.
pub(crate) const FIRST_CHECK: usize = 2;

const BAD_SIZES: &str = "a size is outside the range that the model was compiled for";

/// An input or an output, as a parameter of the wrappers.
pub(crate) struct Parameter {
    /// Safe in C, C++ and Rust, and in lower case.
    pub identifier: String,
    /// The model's own name for it.
    pub name: String,
    pub dtype: DType,
    /// The model's own name, type and shape, which may hold any character.
    pub description: String,
    /// The greatest that it can have.
    pub shape: Vec<usize>,
    /// If its shape depends on the sizes of the call: each axis, in terms of the array `sizes`.
    pub open_shape: Option<Vec<String>>,
    pub c_type: &'static str,
    pub rust_type: &'static str,
    /// How many values of that type it has at most.
    pub count: usize,
    pub is_output: bool,
}

/// All that a caller of the compiled code must know.
pub(crate) struct Interface {
    pub name: String,
    pub signature: String,
    pub target: String,
    /// The sizes that a call gives, before all else.
    pub sizes: Vec<SizeParameter>,
    /// See [`open::conflicts`].
    pub conflicts: Vec<String>,
    /// The inputs, then the outputs.
    pub parameters: Vec<Parameter>,
    pub scratch_bytes: usize,
    pub team_bytes: usize,
    pub state_bytes: usize,
    /// Where each variable lies in the state.
    pub variables: Vec<usize>,
    /// Where the next state lies in the aligned scratch.
    pub next_state: usize,
    /// The state after loading, without the zeros at its end.
    pub initial_state: Vec<u8>,
    /// The message of each check. If there are sizes, theirs is the last.
    pub messages: Vec<String>,
}

impl Interface {
    pub fn new(
        name: String,
        machine: &Machine,
        whole: &Whole,
        shapes: &Shapes,
        compiled: &Sections,
    ) -> Result<Interface> {
        // A parameter must not hide what the wrappers use.
        let own = ["entry", "parts", "run_with", "aligned", "state", "team", "sizes"];
        let mut taken = BTreeSet::from(own.map(|suffix| format!("{name}_{suffix}")));
        let ports = whole.inputs.iter().map(|port| (port, false)).chain(whole.outputs.iter().map(|port| (port, true)));
        let mut parameters = Vec::from_iter(ports.map(|(port, is_output)| parameter(port, is_output, &mut taken)));

        let mut sizes = Vec::new();
        for symbol in shapes.symbols() {
            let identifier = unused_identifier(&format!("size {} {}", symbol.input, symbol.axis), &mut taken);
            sizes.push(SizeParameter { identifier, symbol });
        }
        // The value at fault does not come back with the code.
        let mut messages = Vec::from_iter(compiled.checks.iter().map(|message| message.replace("{}", "?")));
        let program = &whole.program;
        if let Some(open) = program.open() {
            messages.push(BAD_SIZES.to_owned());
            let inputs = &program.graph().arguments(program.body())[..whole.inputs.len()];
            let values = inputs.iter().chain(program.graph().yielded(program.body()));
            for (parameter, &value) in parameters.iter_mut().zip(values).filter(|(_, it)| open.layout(**it).is_open()) {
                parameter.open_shape = Some(open.axes(value).iter().map(|it| open::size_text(&it.layout)).collect());
            }
        }

        let (mut initial_state, mut variables) = (Vec::new(), Vec::new());
        for tensor in &whole.variables {
            variables.push(initial_state.len());
            initial_state.extend(tensor.bytes());
            initial_state.resize(initial_state.len().next_multiple_of(size_of::<u64>()).max(size_of::<u64>()), 0);
        }
        let state_bytes = initial_state.len();
        initial_state.truncate(initial_state.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));

        let next_state = compiled.scratch_bytes.next_multiple_of(ALIGNMENT);
        let scratch_bytes = next_state + state_bytes + ALIGNMENT;
        let total = scratch_bytes + state_bytes + compiled.code.len() + compiled.weights.len();
        ensure!(
            machine.target.pointer_bytes() > 4 || i32::try_from(total).is_ok(),
            "it needs {total} bytes, more than a 32-bit program has; use smaller shapes or a 64-bit target"
        );
        Ok(Interface {
            name,
            signature: whole.signature.clone(),
            target: machine.to_string(),
            parameters,
            scratch_bytes,
            team_bytes: compiled.team_bytes.next_multiple_of(ALIGNMENT) + ALIGNMENT,
            state_bytes,
            variables,
            next_state,
            initial_state,
            messages,
            sizes,
            conflicts: program.open().map(open::conflicts).unwrap_or_default(),
        })
    }

    /// The object's global symbols: the code's three functions, and a table of the addresses of the code, the weights
    /// and the initial state.
    pub fn symbols(&self) -> [String; 4] {
        ["entry", "entry_help", "entry_dismiss", "parts"].map(|suffix| format!("{}_{suffix}", self.name))
    }

    /// The code of a call whose sizes are refused.
    pub fn bad_sizes_code(&self) -> usize {
        FIRST_CHECK + self.messages.len() - 1
    }

    /// The end of the code's table of addresses. A wrapper says how it spells a parameter, a place in the state, and
    /// one in the next state. `sizes` is how it spells the array of those.
    pub fn table<T>(
        &self,
        parameter: impl Fn(&Parameter) -> T,
        old: impl Fn(usize) -> T,
        sizes: T,
        new: impl Fn(usize) -> T,
    ) -> Vec<T> {
        let side = |is_output| self.parameters.iter().filter(move |it| it.is_output == is_output).map(&parameter);
        let variables = || self.variables.iter().copied();
        let next = variables().map(|offset| new(self.next_state + offset));
        let sizes = self.sizes.first().map(|_| sizes);
        side(false).chain(variables().map(old)).chain(sizes).chain(side(true)).chain(next).collect()
    }
}

fn unused_identifier(text: &str, taken: &mut BTreeSet<String>) -> String {
    let stem = words(text).to_ascii_lowercase();
    let mut candidates = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).expect("they never run out")
}

fn parameter(port: &Port, is_output: bool, taken: &mut BTreeSet<String>) -> Parameter {
    let identifier = unused_identifier(&format!("{} {}", if is_output { "out" } else { "in" }, port.name), taken);
    let (c_type, rust_type) = match port.dtype {
        DType::I8 => ("int8_t", "i8"),
        DType::I16 => ("int16_t", "i16"),
        DType::I32 => ("int32_t", "i32"),
        DType::I64 => ("int64_t", "i64"),
        DType::U16 | DType::F16 | DType::BF16 => ("uint16_t", "u16"),
        DType::U32 => ("uint32_t", "u32"),
        DType::U64 => ("uint64_t", "u64"),
        DType::F32 | DType::C64 => ("float", "f32"),
        DType::F64 | DType::C128 => ("double", "f64"),
        // A failed call may leave any byte in an output, which Rust's bool could not hold.
        DType::Bool if is_output => ("bool", "u8"),
        DType::Bool => ("bool", "bool"),
        _ => ("uint8_t", "u8"),
    };
    let count = port.shape.iter().product::<usize>() * if port.dtype.is_complex() { 2 } else { 1 };
    let (description, shape) = (port.to_string(), port.shape.clone());
    let (name, dtype) = (port.name.clone(), port.dtype);
    Parameter { identifier, name, dtype, description, shape, open_shape: None, c_type, rust_type, count, is_output }
}

/// The runs of ASCII letters and digits in `text`, joined by underscores.
fn words(text: &str) -> String {
    Vec::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())).join("_")
}

/// The name for symbols that suits a file's stem.
pub(crate) fn default_name(stem: &str) -> String {
    let name = words(stem);
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { words(&format!("model {name}")) }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_identifier, "the name {name:?} must be a letter, followed by letters, digits and underscores");
    Ok(())
}

/// Replaces each `@KEY@` of `template` in one pass, so that nothing in a value is ever taken for a key. A line that
/// starts with a mark is kept, without it, only where that applies: `?` if there is a state, and `~` if there are sizes.
pub(crate) fn fill(template: &str, interface: &Interface, values: &[(&str, String)]) -> String {
    let lines = template.split_inclusive('\n');
    let kept = String::from_iter(lines.filter_map(|line| match line.split_at_checked(1) {
        Some(("?", rest)) => (interface.state_bytes > 0).then_some(rest),
        Some(("~", rest)) => (!interface.sizes.is_empty()).then_some(rest),
        _ => Some(line),
    }));
    let value = |key| &*values.iter().find(|(name, _)| *name == key).expect("the template's keys have values").1;
    kept.split('@').enumerate().map(|(place, part)| if place % 2 == 0 { part } else { value(part) }).collect()
}
