//! `INSERT` statements of many rows, with a placeholder for each value.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::rows::{self, Cell, Rows};
use crate::target::Target;

/// The most values in a statement, since the protocols count them in sixteen bits.
const MAX_VALUES: usize = 32_767;
const MAX_ROWS: usize = 1024;

pub(crate) struct Inserts {
    /// The SQL before the first row.
    prefix: String,
    /// The SQL after the last row.
    suffix: String,
    /// The placeholder for each column. `{}` stands for the number of the value, from 1.
    placeholders: Vec<String>,
    defaulted: Vec<bool>,
    /// The statements built so far, by their number of rows.
    statements: HashMap<usize, String>,
}

pub(crate) struct Insert<'s, 'a> {
    /// The statement, which is borrowed if it will be used again.
    pub sql: Cow<'s, str>,
    /// The values, each with the position of its column.
    pub values: Vec<(usize, Cell<'a>)>,
}

/// How many rows one statement may have.
pub(crate) fn most_rows(target: &Target) -> usize {
    // A statement that fails would leave its first rows behind.
    if target.table.can_undo() { MAX_ROWS.min(MAX_VALUES / target.columns.len().max(1)) } else { 1 }
}

impl Inserts {
    pub fn new(target: &Target, prefix: String, placeholders: Vec<String>, suffix: String) -> Self {
        Self { prefix, suffix, placeholders, defaulted: target.defaulted.clone(), statements: HashMap::new() }
    }

    pub fn of<'a>(&mut self, rows: Rows<'a>) -> Insert<'_, 'a> {
        let mut values: Vec<_> = rows.iter().flat_map(|row| rows::cells(row).enumerate()).collect();
        let is_default = |(column, cell): &(usize, Cell)| self.defaulted[*column] && cell.is_none();
        if values.iter().any(is_default) {
            let sql = self.statement(values.iter().map(is_default));
            values.retain(|value| !is_default(value));
            return Insert { sql: sql.into(), values };
        }
        Insert { sql: self.statement_for(rows.len()).into(), values }
    }

    /// The statement for so many rows, in which no default stands in for a value.
    pub fn statement_for(&mut self, rows: usize) -> &str {
        if !self.statements.contains_key(&rows) {
            self.statements.insert(rows, self.statement(std::iter::repeat_n(false, rows * self.placeholders.len())));
        }
        &self.statements[&rows]
    }

    /// Builds a statement. `defaults` says of each value, row after row, whether the column's default stands in for it.
    fn statement(&self, defaults: impl Iterator<Item = bool>) -> String {
        let mut number = 0;
        let value = |(is_default, placeholder): (bool, &String)| {
            if is_default {
                return "DEFAULT".into();
            }
            number += 1;
            placeholder.replace("{}", &number.to_string())
        };
        let values: Vec<String> = defaults.zip(self.placeholders.iter().cycle()).map(value).collect();
        let rows: Vec<_> = values.chunks(self.placeholders.len()).map(|row| format!("({})", row.join(","))).collect();
        format!("{} VALUES {}{}", self.prefix, rows.join(","), self.suffix)
    }
}
