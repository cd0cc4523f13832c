//! Finds the rows of a file that may pass a scan's predicate, with DataFusion's own tests: by the
//! row groups' statistics, their Bloom filters, and the page index.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::datasource::physical_plan::parquet::{
    BloomFilterStatistics, PagePruningAccessPlanFilter, ParquetAccessPlan, RowGroupAccess,
    RowGroupAccessPlanFilter,
};
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, parquet_column};
use datafusion::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::file::{Footer, ScannedFile};

pub struct Pruned {
    /// With the page index, if pages were pruned.
    pub metadata: Arc<ParquetMetaData>,
    /// The row groups that are left, each with its ranges of rows.
    pub row_groups: Vec<(usize, Vec<Range<usize>>)>,
}

pub async fn prune(file: &ScannedFile, footer: &Footer) -> Result<Pruned> {
    let options = &file.context.scan.source.table_parquet_options().global;
    let mut metadata = Arc::clone(footer.metadata.metadata());
    let (parquet_schema, all) = (footer.metadata.parquet_schema(), metadata.row_groups());
    let mut groups = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(all.len()));
    if let Some(range) = &file.entry.range {
        groups.prune_by_range(all, range);
    }
    if let Some(test) = pruning_predicate(file, footer) {
        if options.pruning {
            groups.prune_by_statistics(&footer.schema, parquet_schema, all, &test, &file.metrics);
        }
        if options.bloom_filter_on_read && !groups.is_empty() {
            let filters = read_bloom_filters(file, footer, &test, &groups).await?;
            groups.prune_by_bloom_filters(&test, &file.metrics, &filters);
        }
    }

    let may_prune_pages = groups.row_group_indexes().any(|index| {
        let has_index = all[index].columns().iter().any(|it| it.column_index_offset().is_some());
        options.enable_page_index && has_index && !groups.is_fully_matched()[index]
    });
    let mut plan = groups.build();
    if let Some(predicate) = footer.predicate.as_ref().filter(|_| may_prune_pages)
        && let pages = PagePruningAccessPlanFilter::new(predicate, Arc::clone(&footer.schema))
        && pages.filter_number() > 0
    {
        metadata = with_page_index(file, metadata).await?;
        let (schema, metrics) = (&footer.schema, &file.metrics);
        plan = pages.prune_plan_with_page_index(plan, schema, parquet_schema, &metadata, metrics);
    }
    let row_groups = plan.inner().iter().zip(metadata.row_groups()).enumerate();
    let row_groups = row_groups
        .map(|(index, (access, group))| (index, ranges(access, group.num_rows().max(0) as usize)))
        .filter(|(_, ranges)| !ranges.is_empty());
    Ok(Pruned { row_groups: row_groups.collect(), metadata })
}

/// Those of `row_groups` whose statistics pass the predicate as it is now. A join may have published
/// its bounds since the file was opened.
pub fn prune_again(file: &ScannedFile, footer: &Footer, row_groups: &[usize]) -> Vec<usize> {
    let is_enabled = file.context.scan.source.table_parquet_options().global.pruning;
    let Some(test) = pruning_predicate(file, footer).filter(|_| is_enabled) else {
        return row_groups.into();
    };
    let (all, schema) = (footer.metadata.metadata().row_groups(), footer.metadata.parquet_schema());
    let mut plan = ParquetAccessPlan::new_none(all.len());
    row_groups.iter().for_each(|&index| plan.scan(index));
    let (mut groups, uncounted) = (RowGroupAccessPlanFilter::new(plan), Default::default());
    let uncounted = ParquetFileMetrics::new(file.partition, &file.name, &uncounted);
    groups.prune_by_statistics(&footer.schema, schema, all, &test, &uncounted);
    let pruned = row_groups.len() - groups.remaining_row_group_count();
    file.metrics.row_groups_pruned_dynamic_filter.add(pruned);
    groups.row_group_indexes().collect()
}

fn pruning_predicate(file: &ScannedFile, footer: &Footer) -> Option<Arc<PruningPredicate>> {
    PruningPredicateBuilder::new()
        .with_file_schema(Arc::clone(&footer.schema))
        .with_max_in_list_size(file.context.scan.source.max_in_list_size())
        .build(footer.predicate.clone()?)
}

/// For each of the file's row groups. As in DataFusion, a filter that cannot be read prunes nothing.
async fn read_bloom_filters(
    file: &ScannedFile,
    Footer { metadata, schema, .. }: &Footer,
    test: &PruningPredicate,
    groups: &RowGroupAccessPlanFilter,
) -> Result<Vec<BloomFilterStatistics>> {
    let mut filters = vec![BloomFilterStatistics::new(); metadata.metadata().num_row_groups()];
    for name in test.literal_columns() {
        let Some((leaf, _)) = parquet_column(metadata.parquet_schema(), schema, &name) else {
            continue;
        };
        let (column, metadata) = (metadata.parquet_schema().column(leaf), metadata.clone());
        let mut reader =
            ParquetRecordBatchStreamBuilder::new_with_metadata(file.reader()?, metadata);
        for index in groups.row_group_indexes().collect::<Vec<_>>() {
            if let Ok(Some(filter)) = reader.get_row_group_column_bloom_filter(index, leaf).await {
                filters[index].insert(&name, filter, column.physical_type(), column.type_length());
            }
        }
    }
    Ok(filters)
}

pub async fn with_page_index(
    file: &ScannedFile,
    metadata: Arc<ParquetMetaData>,
) -> Result<Arc<ParquetMetaData>> {
    if metadata.column_index().is_some() && metadata.offset_index().is_some() {
        return Ok(metadata);
    }
    let mut loader = ParquetMetaDataReader::new_with_metadata(Arc::unwrap_or_clone(metadata))
        .with_page_index_policy(PageIndexPolicy::Optional);
    loader.load_page_index(&mut file.reader()?).await?;
    Ok(Arc::new(loader.finish()?))
}

fn ranges(access: &RowGroupAccess, rows: usize) -> Vec<Range<usize>> {
    let RowGroupAccess::Selection(selection) = access else {
        return Vec::from_iter((access.should_scan() && rows > 0).then_some(0..rows));
    };
    let mut end = 0;
    let selected = selection.iter().filter_map(|run| {
        end += run.row_count;
        (!run.skip && run.row_count > 0).then_some(end - run.row_count..end)
    });
    selected.collect()
}
