//! A whole module around compiled functions.

use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, Elements, ExportKind, ExportSection, FunctionSection,
    MemorySection, MemoryType, RefType, TableSection, TableType, TypeSection, ValType,
};

use super::PARAMETERS;

const PAGE_BYTES: usize = 1 << 16;

/// It imports nothing. It exports its `memory`, and a table of its `functions`.
pub struct Module<'a> {
    /// The bytes of each function's [`Code`](crate::Code).
    pub functions: Vec<&'a [u8]>,
    pub memory_bytes: usize,
    /// What the memory holds at the start, besides zeros: addresses, and the bytes that lie there.
    pub data: Vec<(usize, &'a [u8])>,
}

impl Module<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut types = TypeSection::new();
        types.ty().function([ValType::I64; PARAMETERS], [ValType::I64]);
        let (mut declarations, mut bodies) = (FunctionSection::new(), CodeSection::new());
        for body in &self.functions {
            declarations.function(0);
            bodies.raw(body);
        }

        let (mut tables, mut elements, count) = (TableSection::new(), ElementSection::new(), self.functions.len());
        let (element_type, minimum) = (RefType::FUNCREF, count as u64);
        tables.table(TableType { element_type, minimum, maximum: Some(minimum), table64: false, shared: false });
        elements.active(None, &ConstExpr::i32_const(0), Elements::Functions((0..count as u32).collect()));

        let (mut memories, mut data) = (MemorySection::new(), DataSection::new());
        let minimum = self.memory_bytes.div_ceil(PAGE_BYTES) as u64;
        memories.memory(MemoryType {
            minimum,
            maximum: Some(minimum),
            memory64: false,
            shared: false,
            page_size_log2: None,
        });
        for &(address, bytes) in &self.data {
            data.active(0, &ConstExpr::i32_const(address as i32), bytes.iter().copied());
        }

        let mut exports = ExportSection::new();
        exports.export("memory", ExportKind::Memory, 0).export("functions", ExportKind::Table, 0);
        let mut module = wasm_encoder::Module::new();
        module.section(&types).section(&declarations).section(&tables).section(&memories).section(&exports);
        module.section(&elements).section(&bodies).section(&data);
        module.finish()
    }
}
