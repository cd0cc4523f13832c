//! Numbers all that the interpreter can call, and writes its source.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::overload::{Overload, Param, expand};
use crate::codegen::args::FIRST_CALL;
use crate::codegen::sink::cuda_name;
use crate::codegen::source::COLLIDING_HASHES;
use crate::column::Type;
use crate::device::{Gpu, JUMP_TABLES};
use crate::functions::device_functions;
use crate::ir::Reduction;

/// Either of their first two arguments may be in the accumulator.
const SYMMETRIC: [&str; 5] = ["equal", "less", "add", "subtract", "multiply"];
/// These, and the readers of columns, also come in a form that tests several rows at once.
const SELECTING: [&str; 7] =
    ["equal", "less", "invert", "is_null", "in_list", "offset_within", "has_bit"];
const SELECTING_TYPES: [Type; 6] =
    [Type::Bool, Type::I32, Type::U32, Type::I64, Type::U64, Type::F64];

pub static LIBRARY: LazyLock<Library> = LazyLock::new(Library::new);

pub struct Call {
    pub number: u32,
    pub overload: Overload,
    pub selects: bool,
}

#[derive(Default)]
pub struct Library {
    calls: Vec<Call>,
    /// Places in `calls`. The narrowest overload comes first.
    by_name: HashMap<String, Vec<usize>>,
}

impl Library {
    fn new() -> Self {
        let mut library = Self::default();
        for function in device_functions() {
            let callee = |result: Type| format!("{}<{}>", function.name, result.cuda_name());
            let selects = SELECTING.contains(&function.name);
            library.add(function.name, function.signature, function.is_fallible, selects, callee);
        }
        for name in ["both", "either"] {
            library.add(name, "bool(bool, bool)", false, false, |_| name.into());
        }
        for name in ["in_list", "in_sorted_list"] {
            library.add(name, "bool(any, *Literal, #)", false, SELECTING.contains(&name), |_| {
                name.into()
            });
        }
        library.add_readers();
        library
    }

    fn add_readers(&mut self) {
        let mut cached = vec!["fetch_counted<i128>".to_owned()];
        for nulls in [false, true] {
            cached
                .extend([1, 2, 4, 8].map(|width| format!("fetch_offset<i128, {width}, {nulls}>")));
            cached.extend(["i128", "f32", "f64"].map(|ty| format!("fetch_whole<{ty}, {nulls}>")));
            cached.extend([4, 8].map(|width| format!("fetch_text<{width}, {nulls}>")));
        }
        for name in cached {
            let selects = !name.starts_with("fetch_text");
            self.add(&name, "_(&Resident, source|u32)", false, selects, |_| name.clone());
        }
        self.add("code_of", "u32(&Resident, Text, u32)", false, false, |_| "code_of".into());
        let load = |ty: Type| format!("load<{}, true>", ty.cuda_name());
        self.add("load", "any(&MaterializedColumn, source)", false, true, load);
        self.add("load", "any(&MaterializedColumn, u32)", false, false, load);
        let decode = |ty: Type| format!("decode<{}>", ty.cuda_name());
        self.add("decode", "any(chunk_column, chunk_row)", false, false, decode);
        self.add("number_in", "u64(*u8, u32)", false, false, |_| "get<u64>".into());
    }

    fn add(
        &mut self,
        name: &str,
        signatures: &'static str,
        is_fallible: bool,
        selects: bool,
        callee: impl Fn(Type) -> String,
    ) {
        for mut params in expand(signatures) {
            let result = params.remove(0);
            let is_narrow =
                |param: &Param| param.ty().is_none_or(|ty| SELECTING_TYPES.contains(&ty));
            // A dictionary's filter is a boolean for each entry.
            let selects = selects || name == "get" && result == Param::Value(Type::Bool);
            let selects = selects && params.iter().chain([&result]).all(is_narrow);
            let first = params.iter().position(|param| param.may_be_own());
            for own in [first].into_iter().chain(SYMMETRIC.contains(&name).then_some(Some(1))) {
                let (callee, params) = (callee(result.ty().unwrap_or(Type::Bool)), params.clone());
                let overload = Overload { callee, is_fallible, result, params, own };
                self.by_name.entry(name.into()).or_default().push(self.calls.len());
                self.calls.push(Call {
                    number: FIRST_CALL + self.calls.len() as u32,
                    overload,
                    selects,
                });
            }
        }
    }

    pub fn calls_of(&self, name: &str) -> impl Iterator<Item = &Call> {
        self.by_name.get(name).into_iter().flatten().map(|&at| &self.calls[at])
    }

    fn source(&self) -> String {
        let calls = |name, is_chosen: fn(&Call) -> bool| {
            let chosen = self.calls.iter().filter(|call| is_chosen(call));
            define(name, "DFCUDA_CALL", chosen.map(|call| (call.number, call.overload.text())))
        };
        let types = Type::ALL.into_iter().map(|ty| (ty as u32, ty.cuda_name().into()));
        [
            JUMP_TABLES.into(),
            define("DFCUDA_TYPES", "DFCUDA_TYPE", types),
            define_reductions(),
            calls("DFCUDA_FIRST_ORDER_CALLS", |call| !call.overload.takes_lambda()),
            calls("DFCUDA_HIGHER_ORDER_CALLS", |call| call.overload.takes_lambda()),
            calls("DFCUDA_SELECTING_CALLS", |call| call.selects),
            "#include \"dfcuda/interpreter/pipeline.cuh\"\n".into(),
        ]
        .concat()
    }
}

/// A macro that calls the macro `item` on each of these.
fn define(name: &str, item: &str, items: impl Iterator<Item = (u32, String)>) -> String {
    let lines = items.map(|(number, text)| format!(" \\\n  {item}({number}, {text})"));
    format!("#define {name}{}\n", lines.collect::<String>())
}

pub fn define_reductions() -> String {
    define("DFCUDA_REDUCTIONS", "DFCUDA_REDUCTION", (0..).zip(Reduction::all().map(cuda_name)))
}

/// It is the same for all queries.
pub fn interpreter_source(gpu: &Gpu) -> &'static str {
    static PLAIN: LazyLock<String> = LazyLock::new(|| LIBRARY.source());
    static COLLIDING: LazyLock<String> =
        LazyLock::new(|| PLAIN.replacen("#include", &format!("{COLLIDING_HASHES}\n#include"), 1));
    if gpu.hashes_collide() { &COLLIDING } else { &PLAIN }
}
