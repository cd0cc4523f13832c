//! `regexp_replace` with a literal pattern, replacement and flags.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::functions::regex::regexpreplace::RegexpReplaceFunc;
use regex::Regex;
use regex_automata::PatternID;
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::interpolate;

use super::args::{GROUP_REFERENCE, MAX_GROUPS};
use super::captures::Automata;
use super::regex::nfa;
use crate::column::Type;
use crate::functions::scalar::Implementation::Compose;
use crate::functions::scalar::{ScalarFunction, is};
use crate::functions::types::Signature::Variadic;
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[ScalarFunction {
    is: is::<RegexpReplaceFunc>,
    signature: Variadic(DataType::is_string),
    implementation: Compose(regexp_replace),
}];

device_functions! {
    REPLACE_MATCHES = Function::making_text("replace_matches", "Text(Text, Text, u32, Text, u32, Text, bool)");
}

fn regexp_replace(args: &[Typed], _: &DataType) -> Option<Expr> {
    let literals = args[1..].iter().map(|arg| str::from_utf8(arg.expr.as_text()?).ok());
    let (pattern, replacement, is_global) = match literals.collect::<Option<Vec<_>>>()?[..] {
        [pattern, replacement] => (pattern.to_owned(), replacement, false),
        [pattern, replacement, "g"] => (pattern.to_owned(), replacement, true),
        [pattern, replacement, flags] => {
            (format!("(?{}){pattern}", flags.replace('g', "")), replacement, flags.contains('g'))
        }
        _ => return None,
    };
    let nfa = nfa(&pattern)?;
    // DataFusion takes a pattern of this form to match whole strings, which only a simple one does.
    if pattern.starts_with('^')
        && pattern.ends_with(".*$")
        && (pattern.contains(['|', '#'])
            || pattern.contains("(?") && pattern.contains('R')
            || !nfa.is_always_start_anchored())
    {
        return None;
    }
    let (template, automata) = (template(replacement, &nfa)?, Automata::of(&nfa)?);
    let operands = [
        args[0].expr.clone(),
        Expr::text(&automata.backward),
        Expr::count(automata.classes),
        Expr::text(&automata.forward),
        Expr::count(automata.forward_states),
        Expr::text(&template),
        Expr::boolean(is_global),
    ];
    Some(Expr::call(&REPLACE_MATCHES, Type::Text, operands))
}

/// The replacement, with one byte for each reference to a group: `\1`, `$1` or `$name`.
fn template(replacement: &str, nfa: &NFA) -> Option<Vec<u8>> {
    static ESCAPED_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\?(?<number>\d+)").expect("it is valid"));
    let replacement = ESCAPED_NUMBER.replace_all(replacement, "$${${number}}");
    let (groups, mut template, mut last) = (nfa.group_info(), Vec::new(), 0);
    let refer = |group: usize, template: &mut Vec<u8>| {
        if group < groups.group_len(PatternID::ZERO) {
            last = last.max(group);
            template.push(GROUP_REFERENCE | group as u8);
        }
    };
    let named = |name: &str| groups.to_index(PatternID::ZERO, name);
    interpolate::bytes(replacement.as_bytes(), refer, named, &mut template);
    (last < MAX_GROUPS.into()).then_some(template)
}
