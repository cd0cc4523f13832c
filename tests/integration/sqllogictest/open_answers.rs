//! Where the GPU's answer may differ from the recorded one. Stock DataFusion is asked how far SQL
//! leaves it open, since which records differ depends on the order that threads run in.

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub type Rows = Vec<Vec<String>>;

pub enum Leeway {
    /// The record counts as passed, in this way.
    Passed(&'static str),
    /// Its answer is open, for this reason.
    Open(&'static str),
}

fn sorted(mut rows: Rows) -> Rows {
    rows.sort();
    rows
}

/// The records print twelve decimals.
fn differ_by_rounding(a: &Rows, b: &Rows) -> bool {
    let is_close = |(a, b): (&String, &String)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a.contains('.') || b.contains('.') => {
            (x - y).abs() <= 1.5e-12 * x.abs().max(1.0)
        }
        _ => a == b,
    };
    a.iter().flatten().zip(b.iter().flatten()).all(is_close)
}

/// `None` if the GPU's rows are wrong. `ask_stock` gives `None` for a query that fails.
pub async fn leeway(
    sql: &str,
    stock: Rows,
    gpu: Rows,
    mut ask_stock: impl AsyncFnMut(String) -> Option<Rows>,
) -> Option<Leeway> {
    let Statement::Query(mut query) = Parser::parse_sql(&GenericDialect, sql).ok()?.pop()? else {
        return None;
    };
    if stock.len() != gpu.len() {
        return None;
    }
    let limit = query.limit_clause.take().map(|limit| limit.to_string());
    if query.order_by.is_none() {
        let (stock, gpu) = (sorted(stock), sorted(gpu));
        if stock == gpu {
            return Some(Leeway::Passed("as a multiset, having no ORDER BY"));
        }
        if differ_by_rounding(&stock, &gpu) {
            return Some(Leeway::Passed("but for the rounding of a float"));
        }
        let mut all = sorted(ask_stock(query.to_string()).await?).into_iter();
        let is_part = limit.is_some() && gpu.iter().all(|row| all.any(|other| other == *row));
        return is_part.then_some(Leeway::Open("its LIMIT may keep any rows"));
    }
    if differ_by_rounding(&stock, &gpu) {
        return Some(Leeway::Passed("but for the rounding of a float"));
    }

    // Breaking ties both ways shows where they are: the two results differ there.
    let mut with_ties_broken = async |direction| {
        let more_keys: String =
            (1..=gpu[0].len()).map(|column| format!(", {column} {direction}")).collect();
        ask_stock(format!("{query}{more_keys} {}", limit.as_deref().unwrap_or_default())).await
    };
    let (up, down) = (with_ties_broken("ASC").await?, with_ties_broken("DESC").await?);
    let is_tied = |at: usize| up.get(at) != down.get(at);
    // The middle row of a run of ties is the same both ways.
    let is_open = |at: usize| is_tied(at) || at > 0 && is_tied(at - 1) && is_tied(at + 1);
    let differs_only_in_ties = (0..gpu.len()).all(|at| gpu[at] == stock[at] || is_open(at));
    let has_its_rows = limit.is_some() || sorted(stock) == sorted(gpu);
    (differs_only_in_ties && has_its_rows).then_some(Leeway::Open("its ORDER BY has ties"))
}

#[tokio::test]
async fn only_ties_may_come_in_another_order() {
    let rows = |cells: &str| cells.split(' ').map(|cell| vec![cell.to_owned()]).collect::<Rows>();
    let stock =
        async |sql: String| Some(rows(if sql.contains("DESC") { "b a c" } else { "a b c" }));
    let allows = async |sql, gpu| leeway(sql, rows("a b c"), rows(gpu), stock).await.is_some();
    assert!(allows("SELECT x FROM t ORDER BY y", "b a c").await);
    assert!(!allows("SELECT x FROM t ORDER BY y", "a c b").await);
    assert!(!allows("SELECT x FROM t ORDER BY y", "a a c").await);
    assert!(!allows("SELECT x FROM t LIMIT 3", "a a c").await);
}
