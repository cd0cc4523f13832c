//! DuckDB's functions that DataFusion lacks, as templates of SQL. `$1` is the first argument.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, OrderBy, OrderByKind,
    Query, Select, SelectItem, SetExpr, Value, VisitorMut, visit_expressions,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::strict::Flow;

/// A template may repeat its arguments, so each level may multiply a statement's size.
const MAX_NESTING: usize = 6;

/// Each function's name, its number of arguments, and what it stands for.
const FUNCTIONS: [(&str, usize, Template); 20] = [
    ("year", 1, Template::Part("year")),
    ("isoyear", 1, Template::Part("isoyear")),
    ("quarter", 1, Template::Part("quarter")),
    ("month", 1, Template::Part("month")),
    ("week", 1, Template::Part("week")),
    ("day", 1, Template::Part("day")),
    ("dayofmonth", 1, Template::Part("day")),
    ("dayofweek", 1, Template::Part("dow")),
    ("dayofyear", 1, Template::Part("doy")),
    ("hour", 1, Template::Part("hour")),
    ("minute", 1, Template::Part("minute")),
    ("second", 1, Template::Part("second")),
    ("epoch", 1, Template::Part("epoch")),
    ("dayname", 1, Template::Sql("to_char($1, '%A')")),
    ("monthname", 1, Template::Sql("to_char($1, '%B')")),
    ("strftime", 2, Template::Strftime),
    ("date_diff", 3, Template::DateDiff),
    ("datediff", 3, Template::DateDiff),
    ("arg_min", 2, Template::FirstBy("ASC")),
    ("arg_max", 2, Template::FirstBy("DESC")),
];

#[derive(Clone, Copy)]
enum Template {
    Sql(&'static str),
    Part(&'static str),
    Strftime,
    DateDiff,
    /// The one aggregate. Its `FILTER` is `$3`.
    FirstBy(&'static str),
}

impl Template {
    fn sql(self, args: &mut [Expr]) -> Result<String> {
        Ok(match self {
            Self::Sql(sql) => sql.into(),
            Self::Part(part) => format!("date_part('{part}', $1)"),
            Self::Strftime => {
                let at = usize::from(string(&mut args[1]).is_some());
                let Some(format) = string(&mut args[at]) else {
                    return plan_err!("the format of strftime must be a string literal");
                };
                *format = chrono_format(format);
                format!("to_char(${}, ${})", 2 - at, 1 + at)
            }
            Self::DateDiff => date_diff(string(&mut args[0]).map_or("", |part| part))?,
            Self::FirstBy(order) => format!(
                "first_value($1 ORDER BY $2 {order}) \
                 FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL AND $3)"
            ),
        })
    }
}

fn string(expr: &mut Expr) -> Option<&mut String> {
    let Expr::Value(literal) = expr else { return None };
    if let Value::SingleQuotedString(text) = &mut literal.value { Some(text) } else { None }
}

/// The two agree but for fractions of a second, and whole dates and times.
fn chrono_format(format: &str) -> String {
    const CODES: [(&str, &str); 6] =
        [("%g", "%3f"), ("%f", "%6f"), ("%n", "%9f"), ("%x", "%F"), ("%X", "%T"), ("%c", "%F %T")];
    let translate =
        |text: &str| CODES.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    Vec::from_iter(format.split("%%").map(translate)).join("%%")
}

/// It counts the boundaries of `part` between `$2` and `$3`, but whole weeks.
fn date_diff(part: &str) -> Result<String> {
    let part = part.to_ascii_lowercase();
    let in_year = |count| {
        format!("date_part('year', $) * {count} + date_part('{}', $)", part.trim_end_matches('s'))
    };
    let of_seconds =
        |count| format!("floor(date_part('epoch', date_trunc('second', $)) / {count})");
    let (number, divisor) = match part.trim_end_matches('s') {
        "year" => ("date_part('year', $)".into(), ""),
        "quarter" => (in_year(4), ""),
        "month" => (in_year(12), ""),
        "week" => ("CAST($ AS DATE)".into(), " / 7"),
        "day" => ("CAST($ AS DATE)".into(), ""),
        "hour" => (of_seconds(3600), ""),
        "minute" => (of_seconds(60), ""),
        "second" => (of_seconds(1), ""),
        _ => {
            return plan_err!(
                "date_diff starts with 'year', 'quarter', 'month', 'week', 'day', 'hour', 'minute' \
                 or 'second'"
            );
        }
    };
    let [start, end] =
        ["$2", "$3"].map(|at| format!("CAST({} AS BIGINT)", number.replace('$', at)));
    Ok(format!("(({end} - {start}){divisor})"))
}

pub fn parse_expr(sql: &str) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?)
}

fn lookup(expr: &Expr) -> Option<(&Function, (&'static str, usize, Template))> {
    let Expr::Function(call) = expr else { return None };
    let written = &call.name.0.last()?.as_ident()?.value;
    Some((call, *FUNCTIONS.iter().find(|(name, ..)| written.eq_ignore_ascii_case(name))?))
}

/// Its arguments, if it has nothing else that a template would lose.
fn plain_arguments(call: &Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && call.parameters == FunctionArguments::None
        && call.null_treatment.is_none()
        && call.over.is_none()
        && call.within_group.is_empty();
    let argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if is_plain => Some(expr.clone()),
        _ => None,
    };
    list.args.iter().map(argument).collect()
}

fn expand(call: &Function, (name, count, template): (&str, usize, Template)) -> Result<Expr> {
    let takes_filter = matches!(template, Template::FirstBy(_));
    let args = plain_arguments(call).filter(|args| args.len() == count);
    let Some(mut args) = args.filter(|_| takes_filter || call.filter.is_none()) else {
        let plural = if count == 1 { "" } else { "s" };
        return plan_err!("{name} takes {count} argument{plural}, and no clause such as OVER");
    };
    let mut expansion = parse_expr(&template.sql(&mut args)?)?;
    args.push(call.filter.as_deref().map_or(Expr::value(Value::Boolean(true)), Expr::clone));
    // Bottom up, so the arguments' own placeholders are never visited.
    let _: ControlFlow<()> = visit_expressions_mut(&mut expansion, |expr| {
        if let Expr::Value(literal) = expr
            && let Value::Placeholder(number) = &literal.value
            && let Ok(number) = number[1..].parse::<usize>()
        {
            *expr = args[number - 1].clone();
        }
        ControlFlow::Continue(())
    });
    Ok(expansion)
}

/// An item that calls one of these functions, and its column's name: by default the text that was
/// written, and not the template's.
fn named_call(item: &SelectItem) -> Option<(&Expr, Ident)> {
    let (expr, alias) = match item {
        SelectItem::UnnamedExpr(expr) => (expr, None),
        SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
        _ => return None,
    };
    let find =
        |expr: &Expr| lookup(expr).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
    visit_expressions(expr, find).break_value()?;
    Some((expr, alias.unwrap_or_else(|| Ident::with_quote('"', expr.to_string()))))
}

/// Replaces each call by its template.
#[derive(Default)]
pub struct Functions {
    nesting: usize,
}

impl VisitorMut for Functions {
    type Break = DataFusionError;

    /// With `DISTINCT`, DataFusion does not see that an `ORDER BY` repeats a template.
    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        if let SetExpr::Select(select) = &*query.body
            && let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by
        {
            for (expr, name) in select.projection.iter().filter_map(named_call) {
                let repeats = keys.iter_mut().filter(|key| key.expr == *expr);
                repeats.for_each(|key| key.expr = Expr::Identifier(name.clone()));
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        for item in &mut select.projection {
            if let Some((expr, alias)) = named_call(item) {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        self.nesting += usize::from(lookup(expr).is_some());
        if self.nesting > MAX_NESTING {
            return Flow::Break(plan_datafusion_err!(
                "over {MAX_NESTING} calls such as date_diff are nested. Name the inner ones with WITH"
            ));
        }
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let Some((call, function)) = lookup(expr) else { return Flow::Continue(()) };
        self.nesting -= 1;
        expand(call, function).map(|it| *expr = it).map_or_else(Flow::Break, Flow::Continue)
    }
}
