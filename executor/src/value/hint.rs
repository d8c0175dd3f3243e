use super::Value;

/// A hint for a record that is one field, but holds a common separator.
pub fn other_separator(fields: &[Value]) -> Option<String> {
    let [Value::Text(line)] = fields else { return None };
    let line = String::from_utf8_lossy(line);
    let counts = [',', ';', '\t', '|', '\x01', '，'].map(|separator| (line.matches(separator).count(), separator));
    let (_, separator) = counts.into_iter().max().filter(|(count, _)| *count > 0)?;
    Some(format!("the file's separator may be `{}`", separator.escape_debug()))
}
