//! Refuses the clauses that the parser accepts and DataFusion's planner ignores.
//!
//! Patterns here name every field, so that a clause that the parser gains is a compile error.

use datafusion::common::{DataFusionError, not_impl_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    ColumnOption, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgumentClause,
    FunctionArguments, GroupByExpr, PipeOperator, Query, Select, SelectFlavor, SelectItem, SetExpr,
    Statement, TableAlias, TableFactor, VisitorMut,
};

use super::visit::Flow;

/// The aggregates whose result would change with `DISTINCT`, but which never look for it.
const IGNORE_DISTINCT: [&str; 5] =
    ["approx_percentile_cont", "corr", "covar", "nth_value", "regr_"];

const SAMPLE: &str = "TABLESAMPLE. For a tenth of the rows, use WHERE random() < 0.1";

pub struct Clauses<'a>(pub &'a SessionState);

fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Flow {
    let found = clauses.into_iter().find(|(is_present, _)| *is_present);
    found
        .map_or(Flow::Continue(()), |(_, clause)| Flow::Break(not_impl_datafusion_err!("{clause}")))
}

impl VisitorMut for Clauses<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        match statement {
            Statement::Update(update) => refuse([
                (!update.table.joins.is_empty(), "UPDATE with JOIN"),
                (update.from.is_some(), "UPDATE with FROM"),
            ]),
            Statement::CreateTable(table) => {
                use ColumnOption::{Comment, Default, NotNull, Null, PrimaryKey, Unique};
                let options = table.columns.iter().flat_map(|column| &column.options);
                options.map(|definition| &definition.option).try_for_each(|option| {
                    let is_used = matches!(
                        option,
                        Null | NotNull | Default(_) | PrimaryKey(_) | Unique(_) | Comment(_)
                    );
                    refuse([(!is_used, &format!("{option} on a column"))])
                })
            }
            _ => Flow::Continue(()),
        }
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let Query {
            with,
            body,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
            order_by: _,
            limit_clause: _,
            fetch: _,
        } = query;
        for table in with.iter().flat_map(|with| &with.cte_tables) {
            refuse([(table.from.is_some(), "FROM after a WITH query")])?;
            check_alias(&table.alias)?;
        }
        pipe_operators.iter().try_for_each(check_pipe)?;
        refuse([
            (!locks.is_empty(), "FOR UPDATE and FOR SHARE"),
            (for_clause.is_some(), "FOR XML, FOR JSON and FOR BROWSE"),
            (settings.is_some(), "SETTINGS. Use a SET statement"),
            (format_clause.is_some(), "FORMAT after a query"),
            (
                !matches!(**body, SetExpr::Select(_)) && selects_into(body),
                "SELECT INTO in a set operation. Use CREATE TABLE AS",
            ),
        ])
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let Select {
            projection,
            flavor,
            select_modifiers,
            exclude,
            prewhere,
            connect_by,
            group_by: GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers),
            value_table_mode,
            select_token: _,
            optimizer_hints: _,
            distinct: _,
            top: _,
            top_before_distinct: _,
            into: _,
            from: _,
            lateral_views: _,
            selection: _,
            cluster_by: _,
            distribute_by: _,
            sort_by: _,
            having: _,
            named_window: _,
            qualify: _,
            window_before_qualify: _,
        } = select;
        if *flavor == SelectFlavor::FromFirstNoSelect {
            *flavor = SelectFlavor::Standard;
            projection.push(SelectItem::Wildcard(Default::default()));
        }
        check_items(projection)?;
        refuse([
            (select_modifiers.is_some(), "MySQL's modifiers of SELECT"),
            (exclude.is_some(), "EXCLUDE after a select list. Use * EXCLUDE"),
            (prewhere.is_some(), "PREWHERE. Use WHERE"),
            (!connect_by.is_empty(), "CONNECT BY and START WITH. Use WITH RECURSIVE"),
            (
                !modifiers.is_empty(),
                "a modifier after GROUP BY's keys. Use GROUP BY ROLLUP (...), CUBE (...) or \
                 GROUPING SETS (...)",
            ),
            (value_table_mode.is_some(), "SELECT AS STRUCT and SELECT AS VALUE"),
        ])
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Flow {
        const ORDINALITY: &str = "WITH ORDINALITY. Use row_number() OVER ()";
        let alias = match table {
            TableFactor::Table {
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
                name: _,
            } => {
                refuse([
                    (sample.is_some(), SAMPLE),
                    (*with_ordinality, ORDINALITY),
                    (!partitions.is_empty(), "PARTITION after a table. Use WHERE"),
                    (version.is_some(), "reading an earlier version of a table"),
                    (json_path.is_some(), "a JSON path after a table"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "hints after a table"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ])?;
                alias
            }
            TableFactor::Derived { alias, sample, lateral: _, subquery: _ } => {
                refuse([(sample.is_some(), SAMPLE)])?;
                alias
            }
            TableFactor::Function { alias, args, with_ordinality, lateral: _, name: _ } => {
                let has_names = args.iter().any(|arg| !matches!(arg, FunctionArg::Unnamed(_)));
                refuse([
                    (*with_ordinality, ORDINALITY),
                    (has_names, "named arguments of a table function"),
                ])?;
                alias
            }
            TableFactor::UNNEST { alias, .. } | TableFactor::NestedJoin { alias, .. } => alias,
            // The planner refuses the others.
            _ => return Flow::Continue(()),
        };
        alias.iter().try_for_each(check_alias)
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let Expr::Function(call) = &*expr else { return Flow::Continue(()) };
        let Function {
            name,
            parameters,
            args,
            filter,
            null_treatment,
            over,
            within_group,
            uses_odbc_syntax: _,
        } = call;
        let (is_distinct, clauses) = match args {
            FunctionArguments::List(list) => {
                (list.duplicate_treatment == Some(DuplicateTreatment::Distinct), &list.clauses[..])
            }
            _ => (false, &[][..]),
        };
        let is_order = |clause: &_| matches!(clause, FunctionArgumentClause::OrderBy(_));
        let is_ordered = !within_group.is_empty() || clauses.iter().any(is_order);
        let treats_nulls = null_treatment.is_some() || !clauses.iter().all(is_order);

        let name = name.to_string().trim_matches('"').to_lowercase();
        let is_scalar = self.0.scalar_functions().contains_key(&name)
            || self.0.higher_order_functions().contains_key(&name)
            || name.starts_with("unnest");
        let is_window = over.is_some() && self.0.window_functions().contains_key(&name);
        let ignores_distinct = IGNORE_DISTINCT.iter().any(|start| name.starts_with(start));
        let with = |clause: &str| format!("{name} with {clause}");
        refuse([
            (*parameters != FunctionArguments::None, &with("two lists of arguments")),
            (matches!(args, FunctionArguments::Subquery(_)), &with("a query as its argument")),
            (is_distinct && (is_scalar || is_window || ignores_distinct), &with("DISTINCT")),
            (filter.is_some() && (is_scalar || is_window), &with("FILTER")),
            (is_scalar && over.is_some(), &with("OVER")),
            (is_scalar && is_ordered, &with("ORDER BY")),
            (is_scalar && treats_nulls, &with("a clause among its arguments")),
        ])
    }
}

fn check_alias(TableAlias { columns, at, explicit: _, name: _ }: &TableAlias) -> Flow {
    let has_types = columns.iter().any(|column| column.data_type.is_some());
    refuse([(has_types, "types in a table's alias. Use CAST"), (at.is_some(), "AT in an alias")])
}

fn check_items(items: &[SelectItem]) -> Flow {
    let has_pattern = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_ilike.is_some()
        }
        _ => false,
    };
    refuse([
        (items.is_empty(), "a SELECT of no columns. Name some, or use *"),
        (items.iter().any(has_pattern), "* ILIKE. Name the columns, or use * EXCLUDE"),
    ])
}

fn check_pipe(operator: &PipeOperator) -> Flow {
    match operator {
        PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } => check_items(exprs),
        PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
            let mut orders = full_table_exprs.iter().chain(group_by_expr).map(|key| &key.order_by);
            let is_ordered = orders.any(|order| order.asc.or(order.nulls_first).is_some());
            refuse([(is_ordered, "an order in |> AGGREGATE. Add |> ORDER BY")])
        }
        _ => Flow::Continue(()),
    }
}

fn selects_into(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.into.is_some(),
        SetExpr::SetOperation { left, right, .. } => selects_into(left) || selects_into(right),
        _ => false,
    }
}
