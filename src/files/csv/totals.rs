//! Tells rows of totals from data that merely has such a label, by adding up the other rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::sniffer::Layout;
use super::tokenizer::{Record, Tokenizer};
use crate::files::options::{DecimalMark, FileOptions, TotalRows};
use crate::files::text::{Source, error_at};
use crate::files::types::normalize_number;

const LABELS: [&str; 9] =
    ["total", "totals", "grand total", "subtotal", "sub-total", "sum", "summe", "gesamt", "totale"];

/// The field and the text of each label that marks a file's rows of totals.
pub type TotalLabels = BTreeSet<(usize, String)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// Such as `North Total`, or `Total Recall`.
    Partial,
    /// Such as `Total`.
    Exact,
}

impl Label {
    #[inline]
    pub fn of(value: &str) -> Option<Self> {
        let text = value.strip_suffix(':').unwrap_or(value).as_bytes();
        let is = |part: Option<&[u8; 6]>, word| part.is_some_and(|p| p.eq_ignore_ascii_case(word));
        if LABELS.iter().any(|label| text.eq_ignore_ascii_case(label.as_bytes())) {
            return Some(Self::Exact);
        }
        (is(text.first_chunk(), b"total ") || is(text.last_chunk(), b" total"))
            .then_some(Self::Partial)
    }
}

/// The field and the text of a row's first exact label, or else of its first partial one.
fn find_label(record: &Record) -> Option<(usize, String)> {
    let fields = (0..record.len()).map(|field| (field, record.trimmed(field)));
    let (field, text) = fields.rev().max_by_key(|(_, text)| Label::of(text))?;
    Label::of(text).map(|_| (field, text.into()))
}

/// A field's value under each decimal mark, with the most by which it may have been rounded.
type Number = [Option<(f64, f64)>; 2];

fn number(text: &str) -> Number {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| {
        let normal = normalize_number(text, mark)?;
        let decimals = normal.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let value = normal.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some((value, 0.5 * 0.1f64.powi(decimals as i32)))
    })
}

/// How many of a row's numbers are the sums of some other rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    Some,
    /// All, but of a single row, which may be chance.
    AllOfOneRow,
    All,
}

#[derive(Clone, Default)]
struct Sums {
    rows: usize,
    columns: Vec<[f64; 2]>,
}

impl Sums {
    fn add(&mut self, row: &[Number]) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(row.len()), [0.0; 2]);
        for (sum, number) in self.columns.as_flattened_mut().iter_mut().zip(row.as_flattened()) {
            *sum += number.map_or(0.0, |(value, _)| value);
        }
    }

    fn fit(&self, row: &[Number]) -> Fit {
        let (mut has_sum, mut has_other) = (false, false);
        for (sums, number) in self.columns.iter().zip(row) {
            let pairs = || sums.iter().zip(number).filter_map(|(sum, n)| Some((*sum, (*n)?)));
            if pairs().any(|(sum, (value, error))| (sum - value).abs() <= error + 1e-9 * sum.abs())
            {
                has_sum |= pairs().any(|(_, (value, _))| value != 0.0);
            } else {
                has_other |= pairs().next().is_some();
            }
        }
        match (has_sum, has_other) {
            (false, _) => Fit::None,
            (true, true) => Fit::Some,
            (true, false) if self.rows > 1 => Fit::All,
            (true, false) => Fit::AllOfOneRow,
        }
    }
}

/// A labelled row that may sum rows below it: those up to the next label, or at the top, all.
struct Heading {
    label: (usize, String),
    /// Its place among the rows with that label.
    place: usize,
    row: Vec<Number>,
    below: Sums,
}

/// For each label, the offset of its first row and the fit of every row.
type Labelled = BTreeMap<(usize, String), (u64, Vec<Fit>)>;

impl Heading {
    fn close(self, labelled: &mut Labelled) {
        let fit = &mut labelled.entry(self.label).or_default().1[self.place];
        *fit = self.below.fit(&self.row).max(*fit);
    }
}

fn is_exact((_, text): &(usize, String)) -> bool {
    Label::of(text) == Some(Label::Exact)
}

/// Fails if the file has a label that may or may not mark totals.
pub fn find(source: &Source, layout: &Layout, options: &FileOptions) -> Result<TotalLabels> {
    let mut cursor = source.cursor(source.start..u64::MAX)?;
    let mut tokenizer = Tokenizer::new(layout.dialect);
    // A total sums all the rows above it, or those since the last total. At the top, it sums all.
    let (mut all, mut section, mut top) = (Sums::default(), Sums::default(), None);
    let (mut labelled, mut heading) = (Labelled::new(), None::<Heading>);
    // The labels of the first and the last row that have numbers.
    let (mut first, mut last) = (None, None);
    while let Some(record) = tokenizer.next(&mut cursor)? {
        if record.first_value().is_none() || !layout.is_row(&record) {
            continue;
        }
        let row: Vec<_> = (0..record.len()).map(|field| number(record.trimmed(field))).collect();
        let label = find_label(&record);
        if row.as_flattened().iter().any(Option::is_some) {
            last = label.clone();
            first.get_or_insert_with(|| label.clone());
        }
        if let Some(label) = label {
            heading.take().into_iter().for_each(|heading| heading.close(&mut labelled));
            let (_, fits) = labelled.entry(label.clone()).or_insert((record.offset, Vec::new()));
            heading = is_exact(&label).then(|| Heading {
                label: label.clone(),
                place: fits.len(),
                row: row.clone(),
                below: Sums::default(),
            });
            if all.rows == 0 && top.is_none() {
                fits.push(Fit::None);
                top = Some((label, row));
                continue;
            }
            let fit = all.fit(&row).max(section.fit(&row));
            fits.push(fit);
            if fit > Fit::None {
                section = Sums::default();
                continue;
            }
        } else if let Some(heading) = &mut heading {
            heading.below.add(&row);
        }
        all.add(&row);
        section.add(&row);
    }
    let top = top.map(|(label, row)| Heading { label, place: 0, row, below: all.clone() });
    heading.into_iter().chain(top).for_each(|heading| heading.close(&mut labelled));

    let is_proven =
        labelled.iter().any(|(label, (_, fits))| is_exact(label) && fits.contains(&Fit::All));
    let (ends, mut totals) = ([first.flatten(), last], TotalLabels::new());
    for (label, (offset, fits)) in labelled {
        let is_at_an_end = ends.iter().flatten().any(|end| *end == label);
        let is_lone_total = is_exact(&label) && fits.len() == 1 && is_at_an_end && all.rows > 0;
        let fitting = fits.iter().filter(|&&fit| fit > Fit::None).count();
        let is_suspect = 2 * fitting >= fits.len() || is_lone_total;
        let is_skipped =
            options.total_rows == Some(TotalRows::Skip) && (is_suspect || is_exact(&label));
        if is_skipped || is_proven && fits.iter().all(|&fit| fit >= Fit::AllOfOneRow) {
            totals.insert(label);
        } else if is_suspect {
            let cause = format!(
                "has {:?}, and could be a total or data: the other rows do not prove it to be \
                 their sum. Give --total-rows skip or --total-rows keep",
                label.1
            );
            return Err(error_at(offset, cause));
        }
    }
    Ok(totals)
}
