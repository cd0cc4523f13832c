//! Hive partitioning: the columns that folders named KEY=VALUE give.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, lit};
use percent_encoding::percent_decode_str;

use super::listing::{Files, suggest_pattern};
use super::options::FileOptions;
use super::types::{ColumnStats, Position, TextFallback, TypeDetector};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Partitions<'a> {
    pub keys: Vec<(String, DataType)>,
    /// Each folder's files, and its value of each key.
    folders: Vec<(&'a [PathBuf], Vec<Expr>)>,
    /// Whether DataFusion can prune them. For `k = 1.5` it looks only in the folder `k=1.5`, and so
    /// would miss `k=1.50`.
    pub are_canonical: bool,
}

impl<'a> Partitions<'a> {
    /// A key's type comes from its values, as a CSV column's does. Keys that the files repeat in
    /// `schema` are left out.
    pub fn of(
        files: &'a Files,
        schema: &Schema,
        options: &FileOptions,
        fallbacks: &mut Vec<TextFallback>,
    ) -> Result<Self> {
        let mut folders: Vec<_> = (files.paths.chunk_by(|a, b| a.parent() == b.parent()))
            .map(|paths| (paths, Vec::new()))
            .collect();
        let paths: Vec<_> = folders.iter().map(|&(paths, _)| &paths[0]).collect();
        let is_new =
            |key: &str| !schema.fields().iter().any(|f| f.name().eq_ignore_ascii_case(key));
        let pair = |name: &str| name.split_once('=').map(|(k, v)| (k.to_owned(), v.to_owned()));
        let pairs = |path| files.folders_of(path).filter_map(|name| pair(&name));
        let (keys, spellings): (Vec<Vec<_>>, Vec<Vec<_>>) =
            paths.iter().map(|path| pairs(path).filter(|(key, _)| is_new(key)).unzip()).unzip();
        if let Some(other) = keys.iter().position(|other| *other != keys[0]) {
            let [first, second] =
                [0, other].map(|at| format!("{} has the keys {:?}", paths[at].display(), keys[at]));
            let deeper = paths[if keys[0].len() > keys[other].len() { 0 } else { other }];
            bail!(suggest_pattern(&files.root, deeper, &format!("{first}, and {second}")));
        }

        let mut are_canonical = keys[0].is_empty() || keys[0].len() == pairs(paths[0]).count();
        let locate = |at: Position| format!("{}: its path", paths[at.file].display());
        let (detector, mut typed_keys) = (TypeDetector::new(options, &locate), Vec::new());
        for (at, key) in keys[0].iter().enumerate() {
            let decode = |values: &Vec<String>| {
                percent_decode_str(&values[at]).decode_utf8_lossy().into_owned()
            };
            let texts: Vec<_> = spellings.iter().map(decode).collect();
            let mut stats = ColumnStats::default();
            for (file, text) in texts.iter().enumerate().filter(|(_, text)| *text != NULL) {
                stats.add(text, Position { file, offset: 0 });
            }
            let column = detector.detect(key, &stats);
            let data_type =
                if column.data_type.is_null() { DataType::Utf8 } else { column.data_type };
            for (folder, text) in texts.iter().enumerate() {
                let value = match column.format.normalize(text) {
                    _ if text == NULL => ScalarValue::try_new_null(&data_type)?,
                    _ if data_type == DataType::Utf8 => ScalarValue::from(&**text),
                    Some(normal) => ScalarValue::try_from_string(normal.into(), &data_type)?,
                    None => ScalarValue::try_new_null(&data_type)?,
                };
                are_canonical &=
                    text == NULL || !value.is_null() && value.to_string() == spellings[folder][at];
                folders[folder].1.push(lit(value).alias(key));
            }
            typed_keys.push((key.into(), data_type));
            fallbacks.extend(column.fallback);
        }
        Ok(Self { keys: typed_keys, folders, are_canonical })
    }

    /// The union of a table for each folder, with its keys as constants, by which filters prune it.
    pub fn union(
        &self,
        name: &TableReference,
        table_of: impl Fn(&[PathBuf]) -> Result<Arc<dyn TableProvider>>,
    ) -> Result<Arc<dyn TableProvider>> {
        if self.keys.is_empty() {
            let mut paths: Vec<_> = self.folders.iter().flat_map(|all| all.0.to_vec()).collect();
            paths.sort();
            return table_of(&paths);
        }
        let mut inputs = Vec::new();
        for (paths, keys) in &self.folders {
            let scan =
                LogicalPlanBuilder::scan(name.clone(), provider_as_source(table_of(paths)?), None)?;
            let columns = scan.schema().columns().into_iter().map(Expr::Column).chain(keys.clone());
            inputs.push(Arc::new(scan.project(columns)?.build()?));
        }
        let plan = match &inputs[..] {
            [only] => only.as_ref().clone(),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
        };
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}
