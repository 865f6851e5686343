//! Reading `metrics.csv`, which a crash or a partial copy may have cut short or zeroed in part.

use std::io::{self, Read};

pub(super) const HEADER: [&str; 3] = ["step", "tag", "value"];

/// One logged scalar.
pub(crate) struct Row<'a> {
    pub step: u64,
    pub tag: &'a str,
    pub value: f64,
    /// The three as they are written.
    pub fields: &'a csv::ByteRecord,
}

/// Calls `each` with every whole row. Gives whether the table is intact: a header, and then nothing
/// but whole rows.
pub(crate) fn read_rows(
    table: impl Read,
    mut each: impl FnMut(Row<'_>) -> io::Result<()>,
) -> io::Result<bool> {
    // This joins a last line that has no line feed, and so spoils a number that was cut short.
    const END: &str = "\0";
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.has_headers(false).flexible(true).from_reader(table.chain(END.as_bytes()));
    let (mut record, mut has_header, mut has_end, mut bad_lines) =
        (csv::ByteRecord::new(), false, false, 0);
    while reader.read_byte_record(&mut record)? {
        match record.deserialize::<(u64, &str, f64)>(None) {
            Ok((step, tag, value)) if record.len() == 3 && !tag.contains('\0') => {
                each(Row { step, tag, value, fields: &record })?;
            }
            _ if !has_header && record == HEADER[..] => has_header = true,
            _ if !has_end && record == [END][..] => has_end = true,
            _ => bad_lines += 1,
        }
    }
    Ok(has_header && has_end && bad_lines == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_rows_are_read() {
        let read = |text: &str| {
            let mut values = Vec::new();
            let each = |row: Row<'_>| {
                values.push(row.value);
                Ok(())
            };
            (read_rows(text.as_bytes(), each).unwrap(), values)
        };
        assert_eq!(read("step,tag,value\n1,\"a,b\",25\n2,a,75\n"), (true, vec![25.0, 75.0]));
        assert_eq!(read("step,tag,value\n1,a,25\n2,a,7"), (false, vec![25.0]));
        assert_eq!(read("step,tag,value\n1,a\0\0a,25\n2,a,75\n"), (false, vec![75.0]));
        assert_eq!(read("step,tag,value\n1,a,25\n\0\0\0"), (false, vec![25.0]));
        assert_eq!(read(""), (false, vec![]));
    }
}
