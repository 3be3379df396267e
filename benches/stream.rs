//! Rows a second and peak memory of a mixture that streams from Parquet, beside the same from memory
//! and beside decoding alone. Each runs in a process of its own.

mod mixture;

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use sumout::Parquet;
use sumout::arrow_array::{ArrayRef, Float32Array, RecordBatch};
use sumout::prelude::*;

const FILES: usize = 10;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Way {
    /// The `parquet` crate's reader, on one thread.
    Decoding,
    /// Every step takes all the rows from memory.
    Memory,
    /// Every step draws a batch from memory.
    MemoryBatches,
    /// One pass over a tenth of the files,
    StreamTenth,
    /// and over all.
    Stream,
}

#[derive(Parser)]
struct Options {
    /// One way alone, on the files that are in the folder.
    #[arg(requires = "folder")]
    way: Option<Way>,
    #[arg(long, default_value_t = 200_000_000)]
    rows: usize,
    #[arg(long, default_value_t = 50_000)]
    batch: usize,
    /// Where to keep the files; by default, in a temporary folder.
    #[arg(long)]
    folder: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn file_in(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("part-{number}.parquet"))
}

/// The files are as pandas writes them: Snappy, a nullable column, and row groups of a million.
fn write_files(folder: &Path, rows: usize) -> Result<()> {
    for number in 0..FILES {
        let points: Vec<f32> = mixture::points(number * rows / FILES..(number + 1) * rows / FILES);
        let column: ArrayRef = Arc::new(Float32Array::from(points));
        let batch = RecordBatch::try_from_iter_with_nullable([("x", column, true)])?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let file = File::create(file_in(folder, number))?;
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties))?;
        writer.write(&batch)?;
        writer.close()?;
    }
    Ok(())
}

fn decode(folder: &Path) -> Result<usize> {
    let mut rows: usize = 0;
    for number in 0..FILES {
        let reader =
            ParquetRecordBatchReaderBuilder::try_new(File::open(file_in(folder, number))?)?;
        for batch in reader.with_batch_size(1 << 14).build()? {
            rows += batch?.num_rows();
        }
    }
    Ok(rows)
}

fn measure(way: Way, folder: &Path, batch: usize) -> Result<()> {
    let table = Parquet::open(folder)?;
    let all: usize = table.rows();
    let (mut fit, rows_in_a_step, rows): (Option<Fit>, usize, usize) = match way {
        Way::Decoding => (None, all, all),
        Way::Memory => (Some(mixture::svi(None).build(&table.read(["x"])?)?), all, 10 * all),
        Way::MemoryBatches => {
            (Some(mixture::svi(Some(batch)).build(&table.read(["x"])?)?), batch, all)
        }
        Way::StreamTenth | Way::Stream => {
            let rows: usize = if let Way::Stream = way { all } else { all / 10 };
            (
                Some(mixture::svi(None).build(&table.slice(0..rows).stream("points", batch))?),
                batch,
                rows,
            )
        }
    };
    let started = Instant::now();
    match &mut fit {
        Some(fit) => _ = fit.run((rows / rows_in_a_step) as u64)?,
        None => assert_eq!(decode(folder)?, rows),
    }
    let seconds: f64 = started.elapsed().as_secs_f64();
    let megabytes: f64 = 1e-6 * sumout_testing::resident::peak_bytes().unwrap_or(0) as f64;
    let locs = fit.map(|mut fit| fit.value("locs")).transpose()?.map(|own| own.into_vec());
    println!(
        "{:14} {rows:11} {seconds:8.2} {:14.1} {megabytes:8.0}   {:.2?}",
        format!("{way:?}"),
        1e-6 * rows as f64 / seconds,
        locs.unwrap_or_default()
    );
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some((way, folder)) = options.way.zip(options.folder.as_ref()) {
        return measure(way, folder, options.batch);
    }
    let temporary = tempfile::tempdir()?;
    let folder: &Path = options.folder.as_deref().unwrap_or(temporary.path());
    write_files(folder, options.rows)?;
    println!(
        "{:14} {:>11} {:>8} {:>14} {:>8}   locations",
        "", "rows", "seconds", "million a second", "MB"
    );
    for way in Way::value_variants().iter().filter_map(Way::to_possible_value) {
        let mut child = Command::new(std::env::current_exe()?);
        child.args([way.get_name(), "--batch", &options.batch.to_string(), "--folder"]).arg(folder);
        if !child.status()?.success() {
            return Err(format!("`{}` failed", way.get_name()).into());
        }
    }
    Ok(())
}
