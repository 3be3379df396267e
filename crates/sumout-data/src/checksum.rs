//! A checkpoint's checksum: the CRC-32 of each fact's key and value, then of each tensor's name,
//! sizes and elements, all in the order of their names. A zero byte ends each text; numbers are
//! little-endian u64 and f64.

use std::collections::BTreeMap;

/// The CRC is quick only on many bytes at a time.
const BATCH_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Checksum {
    crc: crc32fast::Hasher,
    /// Numbers that the CRC has not seen yet.
    pending: Vec<u8>,
}

impl Checksum {
    pub fn of_facts(facts: &BTreeMap<String, String>) -> Self {
        let mut this = Self::default();
        for (key, value) in facts {
            this.add_text(key);
            this.add_text(value);
        }
        this
    }

    fn add_text(&mut self, text: &str) {
        self.catch_up();
        self.crc.update(text.as_bytes());
        self.crc.update(&[0]);
    }

    pub fn begin_tensor(&mut self, name: &str, shape: &[usize]) {
        self.add_text(name);
        for &size in shape {
            self.pending.extend_from_slice(&(size as u64).to_le_bytes());
        }
    }

    pub fn add(&mut self, element: f64) {
        self.pending.extend_from_slice(&element.to_le_bytes());
        if self.pending.len() >= BATCH_BYTES {
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        self.crc.update(&self.pending);
        self.pending.clear();
    }

    /// As eight hexadecimal digits.
    pub fn finish(mut self) -> String {
        self.catch_up();
        format!("{:08x}", self.crc.finalize())
    }
}
