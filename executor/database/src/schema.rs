//! A table's definition, in terms that hold for every engine.

use consign_manifest::text::counted;
use std::sync::Arc;

use consign_manifest::names::Names;
use consign_manifest::{DataType, TableName, TypedColumn};

use crate::error::{Error, Kind};

#[derive(Clone, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    /// The indexes over whole columns and all rows, including the primary key.
    pub indexes: Vec<Index>,
    pub comment: Option<String>,
    /// Whether a load's rows can be rolled back.
    pub has_transactions: bool,
    /// Whether a rollback also undoes all that the rows' triggers do. If not, no row may be sent twice.
    pub undoes_triggers: bool,
    /// False only if no trigger can drop or change a row that is inserted.
    pub may_have_triggers: bool,
    pub is_view: bool,
    /// Whether it has a unique key that `indexes` leaves out, such as one on an expression.
    pub has_special_unique_key: bool,
    /// Whether a bulk load is safe: false for a view, and for any table whose rules it would skip.
    pub takes_bulk: bool,
    /// What else the table has, such as `2 foreign keys`. A table that is made from this one lacks these.
    pub extras: Vec<String>,
    /// Set for a collection, which takes any fields. It gives the column in which such values are kept.
    pub field_for: Option<fn(TypedColumn) -> Column>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    /// The server's name for the type. Only that engine's folder may parse it.
    pub native: String,
    pub is_nullable: bool,
    pub default: Option<DefaultValue>,
    /// The server computes the column, so it takes no value.
    pub is_generated: bool,
    /// `SELECT *` leaves the column out.
    pub is_hidden: bool,
    /// The column is auto-increment: the server numbers the rows that come without a value for it.
    pub has_counter: bool,
    pub comment: Option<String>,
    pub accepts: Accepts,
}

#[derive(Clone, PartialEq)]
pub enum DefaultValue {
    /// A constant, written as in [`rows`](crate::rows).
    Constant(String),
    Now,
    /// SQL that only its own engine understands.
    Expression(String),
}

/// What a column takes beyond its type. Consign rejects the rest itself, since a server may change it silently.
#[derive(Clone, Default)]
pub struct Accepts {
    /// Null is passed on for the server to accept or reject.
    pub null: bool,
    /// The empty text is a value, although the column is not of a text type.
    pub empty: bool,
    pub nul_character: bool,
    /// The column takes NaN, the infinities, and dates beyond the years 1 to 9999.
    pub infinity: bool,
    /// The column takes a time of day with an offset.
    pub offset: bool,
    /// Spaces at the end of a text mean nothing.
    pub padding: bool,
    /// JSON's `null` is stored as the null of a missing value.
    pub has_one_null: bool,
    /// The server may give a value back in another spelling, which only its session knows.
    pub is_respelled: bool,
    pub check: Option<Check>,
}

/// An engine's last check of a value. It gives another spelling if the server needs one, or says what is wrong, as in
/// `is too long for {}`, where `{}` stands for the type.
pub type Check = Arc<dyn Fn(&str) -> Result<Option<String>, &'static str> + Send + Sync>;

#[derive(Clone, PartialEq)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub is_unique: bool,
    pub is_primary: bool,
}

/// One line of a listing of tables.
pub struct TableEntry {
    pub name: String,
    pub is_view: bool,
    /// The tables that hold this table's rows too: those that it is a partition of, or inherits from.
    pub parents: Vec<String>,
    /// It inherits, and is no partition, so it may have more columns than its parents, and repeat their keys.
    pub inherits: bool,
}

/// A foreign key, as the table that it refers to sees it.
pub struct Reference {
    pub child: TableName,
    pub child_columns: Vec<String>,
    pub columns: Vec<String>,
    /// Deleting a row deletes or changes those that refer to it.
    pub cascades: bool,
}

impl Table {
    /// Defines one of Consign's own tables. The first `key_length` columns are its primary key.
    pub fn own(columns: &[(&str, DataType)], key_length: usize) -> Self {
        let column = |(position, &(name, data_type)): (usize, &(&str, DataType))| Column {
            is_nullable: position >= key_length,
            ..Column::plain(TypedColumn { name: name.into(), data_type, native: String::new() })
        };
        let key = columns[..key_length].iter().map(|(name, _)| name.to_string()).collect();
        Self {
            columns: columns.iter().enumerate().map(column).collect(),
            indexes: vec![Index::primary(key)],
            ..Self::default()
        }
    }

    /// Finds a column by name. The error reads on from the table's name.
    pub fn column(&self, name: &str) -> Result<&Column, String> {
        self.names().position(name).map(|position| &self.columns[position])
    }

    pub fn names(&self) -> Names<'_> {
        Names::new(self.columns.iter().map(|column| &column.name))
    }

    /// The columns of the primary key. Empty if there is none.
    pub fn primary_key(&self) -> &[String] {
        self.indexes.iter().find(|index| index.is_primary).map_or(&[], |index| &index.columns)
    }

    pub fn unique_keys(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.is_unique)
    }

    pub fn unique_key_count(&self) -> usize {
        self.unique_keys().count() + usize::from(self.has_special_unique_key)
    }

    pub fn has_counter(&self) -> bool {
        self.columns.iter().any(|column| column.has_counter)
    }

    pub(crate) fn extras(foreign_keys: u64, triggers: u64, checks: u64, special_indexes: u64) -> Vec<String> {
        let counts = [
            (foreign_keys, "foreign key"),
            (triggers, "trigger"),
            (checks, "check"),
            (special_indexes, "partial or special key"),
        ];
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect()
    }

    /// Whether rows can be sent on trial, and taken back without a trace.
    pub fn can_undo(&self) -> bool {
        self.has_transactions && self.undoes_triggers
    }
}

impl Column {
    /// A column with nothing but a name and a type.
    pub fn plain(TypedColumn { name, data_type, native }: TypedColumn) -> Self {
        Self {
            name,
            data_type,
            native,
            is_nullable: true,
            default: None,
            is_generated: false,
            is_hidden: false,
            has_counter: false,
            comment: None,
            accepts: Accepts { null: true, ..Accepts::default() },
        }
    }

    /// The rejection of a value that the column cannot hold.
    pub(crate) fn unfit(&self, value: Option<&[u8]>) -> Error {
        let shown = value.map_or("null".into(), |value| format!("`{:.60}`", String::from_utf8_lossy(value)));
        let problem = format!("{shown} does not fit the type {:.80}", self.native);
        Error { column: Some(self.name.clone()), ..Error::new(Kind::Rejected, problem) }
    }

    pub fn typed(&self) -> TypedColumn {
        TypedColumn { name: self.name.clone(), data_type: self.data_type, native: self.native.clone() }
    }
}

impl Index {
    pub fn primary(columns: Vec<String>) -> Self {
        Self { name: String::new(), columns, is_unique: true, is_primary: true }
    }
}
