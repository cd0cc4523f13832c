//! LIKE as a search for parts, which reads whole words of memory.

use super::cached;

/// The parts start at each place in a word and end at each distance from the string's end.
const PADDED: &str = "repeat('n', value % 17) || 'needle' || repeat('e', value / 17 % 9) \
                      || CASE WHEN value % 2 = 0 THEN 'hay' ELSE '' END";

#[tokio::test]
async fn parts_are_found_at_every_alignment_and_never_across_strings() {
    let entries = format!("SELECT nullif({PADDED}, 'needlee') AS s FROM range(306)");
    // Too many for a dictionary.
    let plain = format!(
        "SELECT CASE WHEN value < 306 THEN {PADDED} ELSE 'e' || value || 'n' END AS s FROM range(66000)"
    );
    let pair = cached(&[("entries", &entries), ("plain", &plain)]).await;
    for pattern in [
        "%needle%",
        "%y%",
        "%le%",
        "%nnnnnnnnneedleeeee%",
        "%en%",
        "%hayn%",
        "%needles%",
        "n%le",
        "needle%needle",
        "%ne%ee%ha%",
        "%needle%e%e",
        "nn%nn%dl%y",
        "%%",
    ] {
        for table in ["entries", "plain"] {
            let sql = format!(
                "SELECT s LIKE '{pattern}', count(*), min(s), max(s) FROM {table} GROUP BY 1"
            );
            pair.check(&sql).await;
        }
    }
}
