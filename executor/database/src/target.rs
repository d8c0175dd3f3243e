//! A load's columns and keys, matched to those of its table. The compiler checks a job with this, and the executor
//! writes by it.

use std::collections::HashSet;

use consign_manifest::text::counted;
use consign_manifest::{DataType, Defaulted, DestinationTable, Matching, OnConflict, Outgoing, TableName, TypedColumn};

use crate::drift::new_columns;
use crate::error::{Error, Kind, Result};
use crate::rows::{NULL, Rows};
use crate::schema::{Column, Index, Table};

#[derive(Clone)]
pub struct Target {
    pub name: TableName,
    pub table: Table,
    /// The columns that are written, one for each value of a record that is not `left_out`.
    pub columns: Vec<Column>,
    /// The positions of a record's values that are not written, since the table has no column for them.
    pub left_out: Vec<usize>,
    /// What becomes of a row whose key exists. `Update` always lists its columns here.
    pub on_conflict: OnConflict,
    /// The key that a conflict is about. `None` means any unique key.
    pub key: Option<Index>,
    /// Whether a row that clashes on another unique key than `key` must be rejected.
    pub conflicts_only_on_key: bool,
    /// For each column, whether its default stands in for null.
    pub defaulted: Vec<bool>,
    pub zero_takes_number: bool,
    /// Whether a time is rejected if its column would cut its fraction, and could be widened.
    pub keeps_fractions: bool,
    /// Whether rows leave the value of a column with a counter to the server.
    takes_numbers: bool,
}

impl Target {
    /// Matches a load to a table. `records` is empty if their columns are not known. With `takes_numbers`, a record has
    /// been seen to ask a counter for a number.
    pub fn new(
        load: &DestinationTable,
        name: &TableName,
        table: Table,
        records: &[Outgoing],
        takes_numbers: bool,
    ) -> Result<Self> {
        Self::matched(load, name, table, records, takes_numbers)
            .map_err(|problem| Error::new(Kind::Invalid, format!("the table {name} {problem}")))
    }

    fn matched(
        load: &DestinationTable,
        name: &TableName,
        mut table: Table,
        records: &[Outgoing],
        takes_numbers: bool,
    ) -> Result<Self, String> {
        if let Some(field_for) = table.field_for {
            define_fields(&mut table, field_for, load, records)?;
        }
        let left_out = new_columns(load, &table, records);
        let kept = records.iter().enumerate().filter(|(at, _)| !left_out.contains(at));
        let columns = written_columns(&load.matching, &table, &Vec::from_iter(kept.map(|(_, it)| it.clone())))?;
        let names = table.names();
        let resolve = |wanted: &[String]| -> Result<Vec<String>, String> {
            wanted.iter().map(|name| Ok(table.columns[names.position(name)?].name.clone())).collect()
        };
        let is_given = |column: &&Column| !(takes_numbers && column.has_counter);
        let given: Vec<_> = columns.iter().filter(is_given).map(|column| column.name.clone()).collect();
        let on_conflict = match &load.on_conflict {
            OnConflict::Update(names) if names.is_empty() => OnConflict::Update(given.clone()),
            OnConflict::Update(names) => OnConflict::Update(resolve(names)?),
            other => other.clone(),
        };
        let key = match resolve(&load.key)? {
            _ if on_conflict == OnConflict::Reject => None,
            key if key.is_empty() => {
                let is_given = |key: &&Index| key.columns.iter().all(|name| given.contains(name));
                match table.unique_keys().filter(is_given).collect::<Vec<_>>()[..] {
                    [only] => Some(only),
                    ref keys => keys.iter().copied().find(|key| key.is_primary),
                }
            }
            key => {
                let is_same = |index: &&Index| {
                    index.columns.len() == key.len() && key.iter().all(|name| index.columns.contains(name))
                };
                Some(table.unique_keys().find(is_same).ok_or(format!("has no unique key on `{}`", key.join("`, `")))?)
            }
        };
        let defaulted = match &load.defaulted {
            Defaulted::None => vec![false; columns.len()],
            Defaulted::All => vec![true; columns.len()],
            Defaulted::Listed(names) => {
                let names = resolve(names)?;
                columns.iter().map(|column| names.contains(&column.name)).collect()
            }
        };
        Ok(Self {
            name: name.clone(),
            key: key.cloned(),
            conflicts_only_on_key: load.conflicts_only_on_key && key.is_some() && table.unique_key_count() > 1,
            columns,
            left_out,
            on_conflict,
            defaulted,
            zero_takes_number: load.zero_takes_number,
            keeps_fractions: load.needs_every_column && table.field_for.is_none(),
            takes_numbers,
            table,
        })
    }

    /// The unique keys whose values all come from the records.
    pub fn given_keys(&self) -> impl Iterator<Item = &Index> {
        let is_given = |name: &String| {
            self.columns.iter().any(|column| column.name == *name && !(self.takes_numbers && column.has_counter))
        };
        self.table.unique_keys().filter(move |key| key.columns.iter().all(is_given))
    }

    /// The key by which a row is found: that of a conflict, else the primary key, else any that the records give.
    pub fn own_key(&self) -> Option<&Index> {
        self.key.as_ref().or_else(|| self.given_keys().max_by_key(|key| key.is_primary))
    }

    /// Whether a key keeps every row from being added twice. One with a null in it would not.
    pub fn is_keyed(&self) -> bool {
        let is_required = |name: &String| self.columns.iter().any(|it| it.name == *name && !it.is_nullable);
        self.given_keys().any(|key| key.columns.iter().all(is_required))
    }

    /// Whether every row brings its own value for each counter, as far as is known.
    pub fn gives_counters(&self) -> bool {
        let written = self.columns.iter().filter(|column| column.has_counter).count();
        self.table.columns.iter().filter(|column| column.has_counter).count() == written && !self.takes_numbers
    }

    /// Whether one of these rows is the first to ask a counter for a number.
    pub fn first_takes_number(&self, rows: Rows) -> bool {
        let values: &[&[u8]] = if self.zero_takes_number { &[NULL, b"0"] } else { &[NULL] };
        let counters: Vec<_> = self.columns.iter().map(|column| column.has_counter).collect();
        !self.takes_numbers && rows.has_any(values, &counters)
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.columns.iter().map(Column::typed).eq(other.columns.iter().map(Column::typed))
    }

    pub(crate) fn column_names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.name)
    }

    /// Whether rows are only added, with every value as it is.
    pub(crate) fn is_plain(&self) -> bool {
        self.on_conflict == OnConflict::Reject && !self.defaulted.contains(&true)
    }
}

/// Gives a collection the columns that the load writes, and the key that it names. A column that it has
/// already keeps its type.
fn define_fields(
    table: &mut Table,
    field_for: fn(TypedColumn) -> Column,
    load: &DestinationTable,
    records: &[Outgoing],
) -> Result<(), String> {
    let names: Vec<_> = match &load.matching {
        Matching::Listed(names) => names.clone(),
        _ if !records.is_empty() && records.iter().all(|it| it.is_named) => {
            records.iter().map(|it| it.name.clone()).collect()
        }
        _ => return Err("needs a name for each field. List them in `columns`".into()),
    };
    let field = |(at, name): (usize, String)| {
        let own = TypedColumn {
            name,
            data_type: records.get(at).map_or(DataType::Untyped, |it| it.data_type),
            native: String::new(),
        };
        let mut known = load.fields.iter().cloned().chain(table.columns.iter().map(Column::typed));
        field_for(known.find(|field| field.name == own.name).unwrap_or(own))
    };
    table.columns = names.into_iter().enumerate().map(field).collect();
    if load.on_conflict != OnConflict::Reject {
        if !load.key.is_empty() && table.unique_keys().all(|key| key.columns != load.key) {
            table.indexes.push(Index { is_primary: false, ..Index::primary(load.key.clone()) });
        }
        let key = if load.key.is_empty() { table.primary_key().to_vec() } else { load.key.clone() };
        // A null key would match every document that lacks the field.
        for name in &key {
            let column = table.columns.iter_mut().find(|column| column.name == *name);
            let column = column.ok_or(format!("is matched by `{name}`, which the records lack. Name another `key`"))?;
            (column.is_nullable, column.accepts.null) = (false, false);
        }
    }
    Ok(())
}

fn written_columns(matching: &Matching, table: &Table, records: &[Outgoing]) -> Result<Vec<Column>, String> {
    let names = table.names();
    let find = |name: &String| match names.position(name) {
        Ok(position) => Ok(table.columns[position].clone()),
        Err(problem) => Err(match [',', ';', '|', '\t'].into_iter().find(|&mark| name.contains(mark)) {
            Some(mark) if records.len() == 1 => format!("{problem}. The input's separator may be {mark:?}"),
            _ => problem,
        }),
    };
    let columns: Vec<_> = match (matching, records.iter().position(|column| !column.is_named)) {
        (Matching::Listed(names), _) => names.iter().map(find).collect::<Result<_, _>>()?,
        (Matching::Names, None) if !records.is_empty() => {
            records.iter().map(|column| find(&column.name)).collect::<Result<_, _>>()?
        }
        (Matching::Names, Some(at)) if records.iter().any(|column| column.is_named) => {
            return Err(format!("is matched by name, but column {} has none. Name it with `as`", at + 1));
        }
        _ => table.columns.iter().filter(|column| !column.is_generated && !column.is_hidden).cloned().collect(),
    };
    if !records.is_empty() && records.len() != columns.len() {
        return Err(format!(
            "is written in {}, but a record has {}",
            counted(columns.len() as u64, "column"),
            records.len()
        ));
    }
    let mut seen = HashSet::new();
    for Column { name, is_generated, .. } in &columns {
        if !seen.insert(name) {
            return Err(format!("would get two values for its column `{name}`"));
        } else if *is_generated {
            return Err(format!("computes its column `{name}` itself. Leave it out of the job's columns"));
        }
    }
    Ok(columns)
}
