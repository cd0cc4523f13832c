//! Where stock DataFusion is silently wrong, a strict session is right or fails.

mod arithmetic;
mod clauses;
mod command;
mod plans;

use datafusion::arrow::csv::WriterBuilder;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::strict::{self, Statement};
use datafusion_cuda::{Gpu, GpuConfig, GpuExt, GpuMode};

use crate::support::{Run, kernels};

fn session(gpu: Option<Gpu>, config: SessionConfig) -> SessionContext {
    let mut settings = GpuConfig::default();
    settings.mode = if gpu.is_some() { GpuMode::Require } else { GpuMode::Off };
    settings.kernels = kernels();
    let builder = strict::configure(SessionStateBuilder::new().with_default_features());
    let builder = builder.with_config(config.with_option_extension(settings));
    SessionContext::new_with_state(builder.with_gpu(gpu).build())
}

async fn with_tables(gpu: Option<Gpu>, tables: &str) -> SessionContext {
    let ctx = session(gpu, SessionConfig::new().with_target_partitions(2).with_batch_size(2));
    run(&ctx, tables).await.unwrap();
    ctx
}

/// Returns the last statement's run.
async fn run(ctx: &SessionContext, sql: &str) -> Result<Run> {
    let mut last = None;
    for statement in Statement::parse_all(sql)? {
        let frame = ctx.execute_logical_plan(statement.plan(&ctx.state()).await?).await?;
        let plan = frame.create_physical_plan().await?;
        last = Some(Run { batches: collect(plan.clone(), ctx.task_ctx()).await?, plan });
    }
    Ok(last.unwrap())
}

/// `rows` are sorted as text, with commas in them and spaces between them.
async fn assert_rows(ctx: &SessionContext, sql: &str, rows: &str) -> Run {
    let run = run(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    let mut writer = WriterBuilder::new().with_header(false).with_null("NULL".into()).build(vec![]);
    run.batches.iter().for_each(|batch| writer.write(batch).unwrap());
    let text = String::from_utf8(writer.into_inner()).unwrap();
    let mut lines = Vec::from_iter(text.lines());
    lines.sort();
    assert_eq!(lines.join(" "), rows, "{sql}\n{}", run.explained());
    run
}

async fn assert_fails(ctx: &SessionContext, sql: &str, message: &str) {
    let error = run(ctx, sql).await.map(|run| run.table()).expect_err(sql).to_string();
    assert!(error.contains(message), "{sql}: {error}");
}
