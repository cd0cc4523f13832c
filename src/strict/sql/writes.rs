//! Keeps a statement from writing other rows than it names.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, exec_err, not_impl_err, plan_err};
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::sort_properties::ExprProperties;
use datafusion::logical_expr::{
    ColumnarValue, DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, WriteOp,
};
use futures::TryStreamExt;

use crate::strict::adapters::ANY_ARGUMENTS;

pub async fn check(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let run = if let LogicalPlan::Analyze(analyze) = &plan { &analyze.input } else { &plan };
    match run {
        LogicalPlan::Copy(copy) => check_target(copy, state).await?,
        LogicalPlan::Dml(DmlStatement { op: WriteOp::Delete | WriteOp::Update, .. }) => {
            check_row_filter(&state.optimize(run)?)?;
        }
        _ => {}
    }
    plan.transform_down(|node| {
        let keys = partition_keys(&node);
        if keys.is_empty() {
            return Ok(Transformed::no(node));
        }
        node.map_children(|rows| refusing_null_keys(rows, &keys).map(Transformed::yes))
    })
    .data()
}

/// A file is replaced, but a folder would keep its old rows beside the new.
async fn check_target(copy: &CopyTo, state: &SessionState) -> Result<()> {
    let url = ListingTableUrl::parse(&copy.output_url)?;
    let is_file = match copy.options.get("single_file_output") {
        Some(choice) => choice.trim() == "true",
        None => !url.is_collection() && url.file_extension().is_some(),
    };
    if is_file && copy.partition_by.is_empty() {
        return Ok(());
    }
    let store = state.runtime_env().object_store(&url)?;
    if store.list(Some(url.prefix())).try_next().await?.is_some() {
        return plan_err!(
            "{} already has files, and COPY would add its rows to theirs. Remove the folder, or \
             name another",
            copy.output_url
        );
    }
    Ok(())
}

/// DataFusion hands the table only the plain filters of this plan. With none, all rows are chosen.
fn check_row_filter(optimized: &LogicalPlan) -> Result<()> {
    use LogicalPlan::{Dml, Filter, Projection, SubqueryAlias, TableScan};
    let is_ignored = |node: &LogicalPlan| {
        Ok(match node {
            TableScan(scan) => scan.fetch.is_some(),
            _ => !matches!(node, Dml(_) | Projection(_) | Filter(_) | SubqueryAlias(_)),
        })
    };
    if optimized.exists(is_ignored)? {
        return not_impl_err!(
            "DELETE or UPDATE with a subquery, a LIMIT or a condition that is never true. Use \
             CREATE OR REPLACE TABLE AS"
        );
    }
    Ok(())
}

/// The columns whose values a node writes as the names of folders.
fn partition_keys(node: &LogicalPlan) -> Vec<String> {
    match node {
        LogicalPlan::Copy(copy) => copy.partition_by.clone(),
        LogicalPlan::Dml(DmlStatement { op: WriteOp::Insert(_), target, .. }) => {
            let table = source_as_provider(target).ok();
            let files = table.as_ref().and_then(|table| table.downcast_ref::<ListingTable>());
            let keys = files.into_iter().flat_map(|files| &files.options().table_partition_cols);
            keys.map(|(name, _)| name.clone()).collect()
        }
        _ => Vec::new(),
    }
}

fn refusing_null_keys(rows: LogicalPlan, keys: &[String]) -> Result<LogicalPlan> {
    let columns = rows.schema().columns().into_iter().map(|column| {
        if !keys.contains(&column.name) {
            return Expr::Column(column);
        }
        let key = ScalarUDF::from(PartitionKey(column.name.clone()));
        key.call(vec![Expr::Column(column.clone())]).alias_qualified(column.relation, column.name)
    });
    LogicalPlanBuilder::from(rows).project(columns)?.build()
}

/// Passes on the key with this name, unless it is NULL. DataFusion would write that as `''` or 0,
/// and refuses to write Hive's name for it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PartitionKey(String);

impl ScalarUDFImpl for PartitionKey {
    fn name(&self) -> &str {
        "partition_key"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        Ok(arg_types[0].clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&args.arg_fields[0]))
    }

    fn preserves_lex_ordering(&self, _: &[ExprProperties]) -> Result<bool> {
        Ok(true)
    }

    fn strictly_order_preserving(&self, _: &[ExprProperties]) -> Result<bool> {
        Ok(true)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (Self(name), keys) = (self, call.args.remove(0));
        if keys.to_array(call.number_rows)?.logical_null_count() > 0 {
            return exec_err!(
                "the partition key {name} is NULL in some rows, which cannot be written. Remove \
                 any new files, and write coalesce({name}, ...) AS {name}"
            );
        }
        Ok(keys)
    }
}
