//! What is recorded at each draw, and its bytes.

/// How a number is stored, little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Number {
    F32,
    F64,
    I32,
    I64,
    Bool,
}

impl Number {
    /// How many bytes it takes.
    pub fn width(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            Self::Bool => 1,
        }
    }

    /// Appends `value` to `bytes`.
    pub fn encode(self, value: f64, bytes: &mut Vec<u8>) {
        match self {
            Self::F32 => bytes.extend((value as f32).to_le_bytes()),
            Self::F64 => bytes.extend(value.to_le_bytes()),
            Self::I32 => bytes.extend((value as i32).to_le_bytes()),
            Self::I64 => bytes.extend((value as i64).to_le_bytes()),
            Self::Bool => bytes.push(u8::from(value != 0.0)),
        }
    }

    /// Appends the numbers in `bytes` to `values`.
    pub fn decode(self, bytes: &[u8], values: &mut Vec<f64>) {
        let words = bytes.as_chunks().0.iter().copied();
        match self {
            Self::F32 => values.extend(words.map(f32::from_le_bytes).map(f64::from)),
            Self::I32 => values.extend(words.map(i32::from_le_bytes).map(f64::from)),
            Self::F64 => values.extend(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes)),
            Self::I64 => {
                values.extend(bytes.as_chunks().0.iter().map(|&own| i64::from_le_bytes(own) as f64))
            }
            Self::Bool => values.extend(bytes.iter().copied().map(f64::from)),
        }
    }
}

/// A site, a deterministic value or a sampler's statistic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    /// Its name.
    pub name: String,
    /// Whether it describes the sampler, not the model.
    pub is_statistic: bool,
    /// The name and size of each dimension of one draw.
    pub dims: Vec<(String, usize)>,
    /// How it is stored.
    pub number: Number,
}

impl Series {
    /// The numbers in one draw.
    pub fn count(&self) -> usize {
        self.dims.iter().fold(1, |count, dim| count.saturating_mul(dim.1))
    }

    /// The bytes of one draw.
    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.number.width())
    }
}

/// Where each of `series` starts in a row that holds one draw of them all, and then the row's
/// length.
pub fn offsets(series: &[Series]) -> Vec<usize> {
    let mut offsets: Vec<usize> = vec![0];
    let mut end: usize = 0;
    for own in series {
        end = end.saturating_add(own.bytes());
        offsets.push(end);
    }
    offsets
}
