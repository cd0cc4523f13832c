//! Lists every entry, and finds the one for a call.

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::logical_expr::{ScalarUDF, WindowUDF};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::aggregate::{
    AggregateCall, AggregateFunction, OrderBy, approx_distinct, average, bivariate, first_last,
    general, ordered, statistical,
};
use super::refusal::{Supported, refuse};
use super::scalar::{
    Implementation, ScalarFunction, conditional, date_part, math, rounding, string, timestamp,
};
use super::text::{build, cast, regex, regexp_replace};
use super::time::{calendar, span, zone};
use super::types::device_type;
use super::window::{WindowFunction, navigation, ranking};
use super::{arithmetic, bits, bounds, decimal, intrinsics};
use crate::column::value_type;
use crate::ir::{self, Function};
use crate::strict::FloatExtreme;

fn scalar_functions() -> impl Iterator<Item = &'static ScalarFunction> {
    let families = [
        conditional::FUNCTIONS,
        date_part::FUNCTIONS,
        math::FUNCTIONS,
        rounding::FUNCTIONS,
        string::FUNCTIONS,
        build::FUNCTIONS,
        regexp_replace::FUNCTIONS,
        timestamp::FUNCTIONS,
    ];
    families.into_iter().flatten()
}

fn aggregate_functions() -> impl Iterator<Item = &'static AggregateFunction> {
    let families = [
        general::FUNCTIONS,
        approx_distinct::FUNCTIONS,
        average::FUNCTIONS,
        bivariate::FUNCTIONS,
        first_last::FUNCTIONS,
        ordered::FUNCTIONS,
        statistical::FUNCTIONS,
    ];
    families.into_iter().flatten()
}

/// Every function that an expression can call, each once.
pub fn device_functions() -> impl Iterator<Item = &'static Function> {
    let named = [
        ir::DEVICE_FUNCTIONS,
        build::DEVICE_FUNCTIONS,
        cast::DEVICE_FUNCTIONS,
        regex::DEVICE_FUNCTIONS,
        regexp_replace::DEVICE_FUNCTIONS,
        approx_distinct::DEVICE_FUNCTIONS,
        arithmetic::DEVICE_FUNCTIONS,
        bits::DEVICE_FUNCTIONS,
        bounds::DEVICE_FUNCTIONS,
        calendar::DEVICE_FUNCTIONS,
        conditional::DEVICE_FUNCTIONS,
        date_part::DEVICE_FUNCTIONS,
        decimal::DEVICE_FUNCTIONS,
        intrinsics::DEVICE_FUNCTIONS,
        math::DEVICE_FUNCTIONS,
        rounding::DEVICE_FUNCTIONS,
        span::DEVICE_FUNCTIONS,
        string::DEVICE_FUNCTIONS,
        timestamp::DEVICE_FUNCTIONS,
        zone::DEVICE_FUNCTIONS,
    ];
    let in_entries = scalar_functions().filter_map(|entry| match &entry.implementation {
        Implementation::Call(function) => Some(function),
        Implementation::Fold(_) | Implementation::Compose(_) => None,
    });
    named.into_iter().flatten().chain(in_entries)
}

pub fn find_scalar(udf: &ScalarUDF) -> Option<&'static ScalarFunction> {
    scalar_functions().find(|entry| (entry.is)(udf))
}

pub fn find_window(udf: &WindowUDF) -> Option<&'static WindowFunction> {
    [navigation::FUNCTIONS, ranking::FUNCTIONS].into_iter().flatten().find(|entry| (entry.is)(udf))
}

pub fn bind_aggregate<'a>(
    expr: &'a AggregateFunctionExpr,
    types: &[DataType],
    is_grouped: bool,
) -> Supported<AggregateCall<'a>> {
    let (name, udf) = (expr.name(), expr.fun());
    // The GPU's `min` and `max` already use the total order that this wrapper adds.
    let udf = udf.inner().downcast_ref::<FloatExtreme>().map_or(udf, |wrapper| &wrapper.0);
    let types = Vec::from_iter(types.iter().map(value_type));
    let unfit = if expr.order_bys().is_empty() { OrderBy::Required } else { OrderBy::Never };
    let entry =
        aggregate_functions().find(|it| (it.is)(udf) && it.implementation.order_by() != unfit);
    let (Some(entry), &[input, ..]) = (entry, &types[..]) else {
        refuse!("{name} has no GPU implementation");
    };
    let (implementation, output) = (entry.implementation, expr.field().data_type().clone());
    types.iter().chain([&&output]).try_for_each(|ty| device_type(ty).map(drop))?;
    let call = AggregateCall { expr, implementation, input: input.clone(), output, is_grouped };
    if !entry.signature.accepts(&types) || !implementation.supports(&call) {
        let types = Vec::from_iter(types.iter().map(ToString::to_string));
        refuse!("{name} has no GPU implementation for {}", types.join(" and "));
    }
    Ok(call)
}

/// The error of the device function that reported this error code, a hash of its name.
pub fn error_for_code(code: u64) -> Option<ArrowError> {
    let function = device_functions().find(|function| error_code(function.name) == code)?;
    function.error.map(|error| error())
}

/// The same hash as `fail` in `kernels/dfcuda/sql/value.cuh`.
fn error_code(name: &str) -> u64 {
    name.bytes().fold(0, |code, byte| code.wrapping_mul(131).wrapping_add(byte.into()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_device_function_has_an_error_code_of_its_own_and_a_definition() {
        let headers: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));
        let mut codes = HashSet::new();
        for Function { name, is_fallible, error, .. } in device_functions() {
            let is_in_headers = |text: &str| headers.iter().any(|header| header.1.contains(text));
            let status = if *is_fallible { "Status* status" } else { "" };
            assert!(codes.insert(error_code(name)), "{name} is listed twice");
            assert!(is_in_headers(&format!(" {name}({status}")), "{name} is not defined");
            assert_eq!(is_in_headers(&format!("(status, {name:?})")), error.is_some(), "{name}");
        }
    }
}
