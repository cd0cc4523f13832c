//! The 22 queries: the TPC's templates, from the `tpchgen` crate, with its validation parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use tpchgen::q_and_a::queries;

use super::generate::{self, TABLES};

pub struct Query {
    pub number: u8,
    pub sql: String,
    /// The columns of its ORDER BY, if rows can tie on them.
    pub sorted_by: Option<&'static [usize]>,
}

/// `0.06 + 0.01` must be exact, as the SQL standard has it, or Q6 loses rows.
pub fn session_config() -> SessionConfig {
    SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
}

const PARAMETERS: [&[&str]; 22] = [
    &["90"],
    &["15", "BRASS", "EUROPE"],
    &["BUILDING", "1995-03-15"],
    &["1993-07-01"],
    &["ASIA", "1994-01-01"],
    &["1994-01-01", "0.06", "24"],
    &["FRANCE", "GERMANY"],
    &["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
    &["green"],
    &["1993-10-01"],
    &["GERMANY"],
    &["MAIL", "SHIP", "1994-01-01"],
    &["special", "requests"],
    &["1995-09-01"],
    &["1996-01-01"],
    &["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"],
    &["Brand#23", "MED BOX"],
    &["300"],
    &["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
    &["forest", "1994-01-01", "CANADA"],
    &["SAUDI ARABIA"],
    &["13", "31", "23", "29", "30", "18", "17"],
];

impl Query {
    /// `number` is from 1 to 22.
    pub fn new(number: u8, scale: f64) -> Self {
        let mut sql = queries::query(number.into()).unwrap_or_default().to_owned();
        // Backwards, so that :10 goes before :1.
        for (index, value) in PARAMETERS[usize::from(number) - 1].iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        match number {
            1 => sql = sql.replace("day (3)", "day"),
            11 => sql = sql.replace(":2", &format!("{:.10}", 0.0001 / scale)),
            15 => sql = view_as_common_table(&sql),
            _ => {}
        }
        let (limit, sorted_by): (_, Option<&[usize]>) = match number {
            2 | 21 => (" limit 100", None),
            3 => (" limit 10", Some(&[1, 2])),
            10 => (" limit 20", Some(&[2])),
            11 => ("", Some(&[1])),
            18 => (" limit 100", Some(&[3, 4])),
            _ => ("", None),
        };
        Self { number, sql: format!("{}{limit}", sql.trim().trim_end_matches(';')), sorted_by }
    }
}

/// The specification's own variant of Q15, which is one statement.
fn view_as_common_table(sql: &str) -> String {
    let sql = sql.replace(":s", "0").replace("create view", "with").replacen(") as", ") as (", 1);
    sql.split(';').take(2).collect::<Vec<_>>().join(")")
}

/// The indices of the columns that are read, for each table that is read at all.
pub type ReadColumns = BTreeMap<String, BTreeSet<usize>>;

pub async fn columns_read_by(numbers: &[u8]) -> Result<ReadColumns> {
    let ctx = SessionContext::new_with_config(session_config());
    for name in TABLES {
        ctx.register_table(name, Arc::new(EmptyTable::new(generate::schema(name))))?;
    }
    let mut read = ReadColumns::new();
    for &number in numbers {
        let plan = ctx.sql(&Query::new(number, 1.0).sql).await?.into_optimized_plan()?;
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                let columns = read.entry(scan.table_name.table().into()).or_default();
                for field in scan.projected_schema.fields() {
                    columns.insert(scan.source.schema().index_of(field.name())?);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(read)
}
