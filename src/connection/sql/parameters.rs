//! The values of `$1` and `$name`. Each placeholder becomes a call of a constant function, so that the
//! planner and the strict checks see its type and its value, as they would a literal's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    self, ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Value, VisitorMut};

use super::functions::parse_expr;
use crate::strict::{Flow, Statement};

/// By their names, without the `$`.
pub type Parameters = HashMap<String, ScalarValue>;

pub fn value_of<'a>(placeholder: &str, parameters: &'a Parameters) -> Result<&'a ScalarValue> {
    let value = parameters.get(&placeholder[1..]);
    value.ok_or_else(|| plan_datafusion_err!("the parameter {placeholder} has no value"))
}

/// With no parameters, the placeholders stay, for `PREPARE`.
pub fn bind(
    statement: &mut Statement,
    parameters: &Parameters,
    state: &mut SessionState,
) -> Result<()> {
    if parameters.is_empty() { Ok(()) } else { statement.visit(&mut Binder { parameters, state }) }
}

struct Binder<'a> {
    parameters: &'a Parameters,
    state: &'a mut SessionState,
}

impl Binder<'_> {
    fn call_for(&mut self, placeholder: &str) -> Result<Expr> {
        let value = value_of(placeholder, self.parameters)?.clone();
        self.state.register_udf(Arc::new(Constant { name: placeholder.into(), value }.into()))?;
        let mut call = parse_expr("constant()")?;
        if let Expr::Function(function) = &mut call {
            function.name = vec![Ident::with_quote('"', placeholder)].into();
        }
        Ok(call)
    }
}

impl VisitorMut for Binder<'_> {
    type Break = DataFusionError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let Expr::Value(literal) = expr else { return Flow::Continue(()) };
        let Value::Placeholder(name) = &literal.value else { return Flow::Continue(()) };
        self.call_for(name).map(|call| *expr = call).map_or_else(Flow::Break, Flow::Continue)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Constant {
    name: String,
    value: ScalarValue,
}

impl ScalarUDFImpl for Constant {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, _: &[logical_expr::Expr]) -> Result<String> {
        Ok(self.name.clone())
    }

    fn signature(&self) -> &Signature {
        static OWN: LazyLock<Signature> =
            LazyLock::new(|| Signature::nullary(Volatility::Immutable));
        &OWN
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.value.data_type())
    }

    fn simplify(
        &self,
        _: Vec<logical_expr::Expr>,
        _: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(lit(self.value.clone())))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Scalar(self.value.clone()))
    }
}
