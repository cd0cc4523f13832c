//! Works out the columns of a table of CSV files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use datafusion::arrow::datatypes::{DataType, Field, Schema};

use super::sample::{self, Sample};
use super::{cannot_read, doubts};

/// Types come from about this many values at the start of the table.
const SAMPLE_CELLS: usize = 250_000;
const FEWEST_SAMPLE_ROWS: usize = 1000;

#[derive(Default)]
pub struct Columns {
    /// As the first file spells them.
    names: Vec<String>,
    types: Vec<DataType>,
    rows_to_sample: usize,
    /// DataFusion must not split such files at line ends.
    pub has_line_breaks: bool,
    pub warnings: Vec<String>,
}

impl Columns {
    pub fn of(files: &[PathBuf], delimiter: u8) -> Result<Self> {
        let mut columns = Self::default();
        for file in files {
            columns.add(file, delimiter).map_err(|error| cannot_read(file, error))?;
        }
        Ok(columns)
    }

    fn add(&mut self, file: &Path, delimiter: u8) -> Result<()> {
        let header = sample::header(file, delimiter)?;
        if header.is_empty() {
            return Ok(());
        }
        doubts::check_header(file, &header, delimiter)?;
        if self.names.is_empty() {
            self.types = vec![DataType::Null; header.len()];
            self.rows_to_sample = (SAMPLE_CELLS / header.len()).max(FEWEST_SAMPLE_ROWS);
            self.names = header;
        } else if !header.iter().map(fold).eq(self.names.iter().map(fold)) {
            // DataFusion matches the files' columns by position.
            bail!("its columns are {header:?}, and the files before it have {:?}", self.names);
        }
        if self.rows_to_sample == 0 {
            return Ok(());
        }
        let sample = Sample::read(file, delimiter, self.rows_to_sample)?;
        doubts::check_names(&sample)?;
        if self.warnings.is_empty() {
            let in_file = |warning| format!("{}: {warning}", file.display());
            self.warnings = doubts::warnings(&sample).into_iter().map(in_file).collect();
        }
        for (known, field) in self.types.iter_mut().zip(sample.schema.fields()) {
            *known = common_type(known, field.data_type());
        }
        self.has_line_breaks |= sample.has_line_breaks();
        self.rows_to_sample -= sample.rows();
        Ok(())
    }

    /// SQL folds an unquoted name to lower case, so a column's is folded too, unless it is among
    /// the `quoted` names or would then be another's.
    pub fn schema(&self, quoted: &HashSet<String>) -> Result<Schema> {
        let folded: Vec<_> = self.names.iter().map(fold).collect();
        let mut fields: Vec<Field> = Vec::new();
        for (index, (spelled, ty)) in self.names.iter().zip(&self.types).enumerate() {
            let is_shared = folded.iter().filter(|&other| *other == folded[index]).count() > 1;
            let name = match &folded[index] {
                name if name.is_empty() => format!("column_{}", index + 1),
                _ if is_shared || quoted.contains(spelled) => spelled.clone(),
                name => name.clone(),
            };
            if fields.iter().any(|field| *field.name() == name) {
                bail!("two of its columns are named {name:?}");
            }
            // A column of type Null would drop any values after the sample.
            let ty = if ty.is_null() && self.rows_to_sample == 0 { &DataType::Utf8 } else { ty };
            fields.push(Field::new(name, ty.clone(), true));
        }
        Ok(Schema::new(fields))
    }
}

fn fold(name: impl AsRef<str>) -> String {
    name.as_ref().trim().to_ascii_lowercase()
}

fn common_type(a: &DataType, b: &DataType) -> DataType {
    match (a, b) {
        (DataType::Null, ty) | (ty, DataType::Null) => ty.clone(),
        _ if a == b => a.clone(),
        _ if a.is_numeric() && b.is_numeric() => DataType::Float64,
        _ => DataType::Utf8,
    }
}
