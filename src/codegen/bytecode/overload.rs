//! One instantiation of a device function, and the signatures that list them.

use crate::column::Type::{self, *};

const SETS: [(&str, &[Type]); 7] = [
    ("integer", &[I8, I16, I32, I64, U8, U16, U32, U64]),
    ("float", &[F32, F64]),
    ("number", &[I8, I16, I32, I64, I128, U8, U16, U32, U64, F32, F64]),
    ("any", &Type::ALL),
    ("~integer", &[I64, U64, I128]),
    ("~number", &[I64, U64, I128, F32, F64]),
    ("~any", &[I64, U64, I128, F32, F64, Text]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Param {
    Value(Type),
    /// Takes any integer that fits the type.
    Widened(Type),
    Lambda(Type),
    /// Any other word of a signature.
    Other(&'static str),
}

#[derive(Clone)]
pub struct Overload {
    /// With its template arguments.
    pub callee: String,
    pub is_fallible: bool,
    pub result: Param,
    pub params: Vec<Param>,
    /// The parameter that takes the accumulator. The others take operands.
    pub own: Option<usize>,
}

/// The result and the parameters of each overload, as [`crate::ir::Function::signature`] describes.
pub fn expand(signatures: &'static str) -> Vec<Vec<Param>> {
    let expand_one = |signature: &'static str| {
        let words = signature.split(['(', ',', ')']).map(str::trim).filter(|it| !it.is_empty());
        let words = Vec::from_iter(words.map(|word| match word.strip_prefix("fn ") {
            Some(result) => (result, true),
            None => (word, false),
        }));
        let mut choices: Vec<Vec<Param>> = vec![Vec::new()];
        for &(word, _) in &words {
            let first = words.iter().position(|other| other.0 == word).expect("it is one");
            let longer = choices.iter().flat_map(|chosen| {
                let options = chosen.get(first).map_or_else(|| options(word), |&same| vec![same]);
                options.into_iter().map(|option| [&chosen[..], &[option]].concat())
            });
            choices = longer.collect();
        }
        for chosen in &mut choices {
            for (param, (_, is_lambda)) in chosen.iter_mut().zip(&words) {
                *param = param.ty().filter(|_| *is_lambda).map_or(*param, Param::Lambda);
            }
        }
        choices
    };
    signatures.split_terminator(';').flat_map(expand_one).collect()
}

fn options(word: &'static str) -> Vec<Param> {
    let of_part = |part: &'static str| match SETS.iter().find(|(name, _)| *name == part) {
        Some((_, types)) if part.starts_with('~') => {
            types.iter().map(|&ty| Param::Widened(ty)).collect()
        }
        Some((_, types)) => types.iter().map(|&ty| Param::Value(ty)).collect(),
        None => {
            let ty = Type::ALL.into_iter().find(|ty| ty.cuda_name() == part);
            vec![ty.map_or(Param::Other(part), Param::Value)]
        }
    };
    word.split('|').flat_map(of_part).collect()
}

impl Param {
    /// It needs no operand.
    pub const SOURCE_ROW: Self = Self::Other("source");

    pub fn ty(self) -> Option<Type> {
        match self {
            Self::Value(ty) | Self::Widened(ty) | Self::Lambda(ty) => Some(ty),
            Self::Other(_) => None,
        }
    }

    pub fn may_be_own(self) -> bool {
        matches!(self, Self::Value(_) | Self::Widened(_) | Self::Other("RowList"))
    }
}

impl Overload {
    pub fn takes_lambda(&self) -> bool {
        self.params.iter().any(|param| matches!(param, Param::Lambda(_)))
    }

    /// A C++ expression, which finds its arguments in `call`.
    pub fn text(&self) -> String {
        self.applied_to(&self.arguments().join(", "))
    }

    /// The same, for each row of a tile.
    pub fn tile_text(&self) -> String {
        let (one, arguments) = (self.applied_to("row..."), self.arguments().join(", "));
        format!("call_for_each_row([](auto... row) {{ return {one}; }}, {arguments})")
    }

    fn applied_to(&self, arguments: &str) -> String {
        let call = format!("{}({arguments})", self.callee);
        if self.result == Param::Other("void") { format!("({call}, true)") } else { call }
    }

    fn arguments(&self) -> Vec<String> {
        let mut operands = 0..;
        let argument = |(at, &param): (usize, &Param)| {
            let name = param.ty().map_or("", Type::cuda_name);
            match (param, self.own == Some(at)) {
                (Param::SOURCE_ROW, _) => return "call.source_row()".into(),
                (Param::Other(name), true) => return format!("call.own<{name}>().value"),
                (_, true) => return format!("call.own<{name}>()"),
                _ => {}
            }
            let operand: usize = operands.next().expect("it is endless");
            match param {
                Param::Value(_) | Param::Widened(_) => format!("call.value<{name}>({operand})"),
                Param::Lambda(_) => format!("closure<{name}>(call, {operand})"),
                Param::Other("#") => format!("call.number({operand})"),
                Param::Other("chunk_column") => {
                    format!("call.chunk(), call.number({operand}), call.chunk_row()")
                }
                Param::Other(word) => match word.split_at(1) {
                    ("&", name) => format!("*call.constant<{name}>({operand})"),
                    ("*", name) => format!("call.constant<{name}>({operand})"),
                    _ => format!("call.plain<{word}>({operand})"),
                },
            }
        };
        let status = self.is_fallible.then(|| "call.machine.args->status".to_owned());
        status.into_iter().chain(self.params.iter().enumerate().map(argument)).collect()
    }
}
