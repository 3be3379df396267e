//! From bytes to a table.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use sumout_model::{ErrorKind, Result, new_error};

use super::body::Body;
use super::header::{self, Header};
use super::rows::{Plain, Row, Rows, unreadable};
use super::settings::Csv;
use crate::error::refusal;
use crate::table::Table;

/// The header must start within this many bytes,
const TITLE_BYTES: usize = 1 << 18;
/// and end, with the first row, within this many.
const HEADER_BYTES: u64 = 1 << 26;

impl Csv {
    /// Reads the file at `path`, which is gzipped if its name ends in `.gz`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        let path = path.as_ref();
        let file = File::open(path)
            .map_err(|cause| refusal(path, format!("it cannot be opened: {cause}")))?;
        let table = match path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gz")) {
            true => self.parse(MultiGzDecoder::new(file)),
            false => self.parse(file),
        };
        table.map_err(|cause| refusal(path, cause))
    }

    /// Reads any source of text.
    pub fn read_from(&self, source: impl Read) -> Result<Table> {
        self.parse(source).map_err(|cause| new_error(ErrorKind::File, cause).site("CSV").into())
    }

    fn parse(&self, source: impl Read) -> Result<Table, String> {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut text = BufReader::new(Plain::new(text, false));
        let start: Vec<u8> = read_start(&mut text)?;
        let header: Header = header::find(&start, self)?;
        let mut rows = Rows::new(start.chain(text), header.dialect);
        let mut body = Body::new(self, &header);
        let mut row: Row = Row::empty();
        while rows.next(&mut row)? {
            if row.line() > header.last_line {
                body.take(&mut row)?;
            }
        }
        body.finish()
    }
}

/// The whole lines among which the header is, and two more that are no comments.
fn read_start(text: &mut impl BufRead) -> Result<Vec<u8>, String> {
    let mut text = text.take(HEADER_BYTES);
    let mut start: Vec<u8> = Vec::new();
    let mut further_lines: usize = 0;
    while further_lines < 2 {
        let first: usize = start.len();
        if text.read_until(b'\n', &mut start).map_err(unreadable)? == 0 {
            break;
        }
        further_lines += usize::from(first > TITLE_BYTES && start[first] != b'#');
    }
    if start.iter().take(1024).any(|&byte| byte == 0) {
        return Err(
            "it is not text; save a workbook as CSV, and end a gzipped file's name in `.gz`".into(),
        );
    }
    Ok(start)
}
