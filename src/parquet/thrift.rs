//! Thrift's compact protocol, as far as a page header uses it. The `parquet` crate keeps its own
//! reader private.

const MAX_DEPTH: usize = 8;

/// Gives `visit` each number and boolean of the struct that `bytes` start with, and the field ids
/// that lead to it. Returns the bytes after the struct, or `None` if they hold none.
pub fn read_struct(bytes: &[u8], visit: impl FnMut(&[i64], i64)) -> Option<&[u8]> {
    let mut reader = Reader { bytes, path: Vec::new(), visit };
    reader.read_struct()?;
    Some(reader.bytes)
}

struct Reader<'a, Visit> {
    bytes: &'a [u8],
    path: Vec<i64>,
    visit: Visit,
}

impl<Visit: FnMut(&[i64], i64)> Reader<'_, Visit> {
    fn read_struct(&mut self) -> Option<()> {
        let mut id: i64 = 0;
        while let header @ 1.. = self.byte()? {
            id = if header >> 4 == 0 {
                self.zigzag()?
            } else {
                id.checked_add((header >> 4).into())?
            };
            self.path.push(id);
            self.read_value(header & 0xf)?;
            self.path.pop();
        }
        Some(())
    }

    fn read_value(&mut self, kind: u8) -> Option<()> {
        const TRUE: u8 = 1;
        const FALSE: u8 = 2;
        const I8: u8 = 3;
        const I16: u8 = 4;
        const I64: u8 = 6;
        const DOUBLE: u8 = 7;
        const BINARY: u8 = 8;
        const STRUCT: u8 = 12;
        let number = match kind {
            TRUE | FALSE => (kind == TRUE).into(),
            I8 => self.byte()?.cast_signed().into(),
            I16..=I64 => self.zigzag()?,
            DOUBLE => return self.skip(8),
            BINARY => return self.varint().and_then(|length| self.skip(length)),
            STRUCT if self.path.len() < MAX_DEPTH => return self.read_struct(),
            _ => return None,
        };
        (self.visit)(&self.path, number);
        Some(())
    }

    fn skip(&mut self, count: u64) -> Option<()> {
        self.bytes.split_off(..usize::try_from(count).ok()?).map(drop)
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn zigzag(&mut self) -> Option<i64> {
        self.varint().map(|value| (value >> 1).cast_signed() ^ -(value & 1).cast_signed())
    }
}
