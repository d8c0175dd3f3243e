//! Loads, a row at a time: there is no round trip to save.

use consign_manifest::{DataType, OnConflict, TableName};
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::file::{SqliteSession, Writer, classify};
use super::types::{SYNTAX, makes_numbers};
use super::values::exact_number;
use crate::error::{Error, Kind, Result, rejection_of};
use crate::rows::{self, Cell, Rows};
use crate::schema::Column;
use crate::search::Written;
use crate::session::{BrokenConstraint, Load};
use crate::target::Target;

impl Load for SqliteSession {
    /// Needs no lock, since only one transaction can write to a file.
    fn lock_for_load(&mut self, _: &TableName) -> Result<()> {
        Ok(())
    }

    fn clear(&mut self, _: &TableName, statement: &str) -> Result<()> {
        self.run_for_job(statement)
    }

    fn open(&mut self, targets: &[Target], _: &[String]) -> Result<()> {
        self.writers.clear();
        for target in targets {
            let definition = self.definition(&target.name)?;
            let words: Vec<_> = definition.split_whitespace().collect();
            let has_own_clause = words.windows(2).any(|pair| pair[0].ends_with("on") && pair[1] == "conflict");
            let verb = if has_own_clause { "INSERT OR ABORT" } else { "INSERT" };
            self.check_keys(target)?;
            self.deletes.iter().try_for_each(|statement| self.check_delete(statement, target))?;
            let orphans = if definition.contains("deferred") { Some(self.orphans(&target.name)?) } else { None };
            self.writers.push(Writer { target: target.clone(), verb, orphans });
        }
        Ok(())
    }

    fn write(&mut self, target: usize, rows: Rows, most_rejected: u64) -> Result<Written> {
        let writer @ Writer { target, .. } = &self.writers[target];
        let with_every_column = statement(writer, &target.on_conflict, &vec![true; target.columns.len()]);
        let mut written = Written::default();
        for (position, row) in rows.iter().enumerate() {
            let cells: Vec<_> = rows::cells(row).collect();
            let is_given: Vec<_> =
                cells.iter().zip(&target.defaulted).map(|(cell, &is)| cell.is_some() || !is).collect();
            let given = cells.into_iter().zip(&target.columns).zip(&is_given).filter(|(_, is)| **is);
            let values: Vec<_> = given.map(|((cell, column), _)| value(cell, column)).collect();
            let own = is_given.contains(&false).then(|| statement(writer, &target.on_conflict, &is_given));
            match self.insert(target, own.as_ref().unwrap_or(&with_every_column), &values)? {
                Ok(true) => {}
                Ok(false) if target.on_conflict != OnConflict::Skip => written.lost += 1,
                Ok(false) if !target.table.may_have_triggers => written.skipped += 1,
                // Only a plain insert tells a conflict from a trigger that drops the row.
                Ok(false) => match self.insert(target, &statement(writer, &OnConflict::Reject, &is_given), &values)? {
                    Ok(is_stored) => written.lost += u64::from(!is_stored),
                    Err(_) => written.skipped += 1,
                },
                Err(rejection) => written.rejected.push((position, rejection)),
            }
            if written.exceeds(most_rejected) {
                break;
            }
        }
        Ok(written)
    }

    fn check_constraints(&mut self) -> Result<Option<BrokenConstraint>> {
        for Writer { target, orphans, .. } in &self.writers {
            let Some(before) = orphans else { continue };
            if let Some(more @ 1..) = self.orphans(&target.name)?.checked_sub(*before) {
                let problem = format!("{more} of the rows of {} refer to a row that is missing", target.name);
                return Ok(Some(BrokenConstraint { error: Error::new(Kind::Rejected, problem), traceable: None }));
            }
        }
        Ok(None)
    }

    /// Leaves counters alone, since a new row's number is always past the highest.
    fn close(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}

impl SqliteSession {
    /// Whether the row was stored, or why it was rejected.
    fn insert(&self, target: &Target, statement: &str, values: &[Value]) -> Result<Result<bool>> {
        // A trigger's `RAISE (FAIL)` would keep what the statement has done so far.
        let has_savepoint = target.table.may_have_triggers;
        if has_savepoint {
            self.run("SAVEPOINT consign")?;
        }
        let changes_before = self.connection.total_changes();
        let insert = self.connection.prepare_cached(statement);
        let outcome = rejection_of(insert.and_then(|mut it| it.execute(params_from_iter(values))).map_err(classify))?;
        if let Err(error) = &outcome
            && self.connection.is_autocommit()
        {
            return Err(error.clone());
        }
        // A view stores nothing itself, but its trigger does.
        let is_stored =
            |count| if target.table.is_view { self.connection.total_changes() > changes_before } else { count > 0 };
        let outcome = outcome.map(is_stored);
        if has_savepoint {
            let end = if matches!(outcome, Ok(true)) || (outcome.is_ok() && target.on_conflict != OnConflict::Skip) {
                "RELEASE consign"
            } else {
                "ROLLBACK TO consign; RELEASE consign"
            };
            self.connection.execute_batch(end).map_err(classify)?;
        }
        Ok(outcome)
    }
}

fn value(cell: Cell, column: &Column) -> Value {
    let Some(cell) = cell else { return Value::Null };
    let is_untyped = column.data_type == DataType::Untyped;
    let (data_type, bytes) = if is_untyped { rows::untag(&cell) } else { (column.data_type, &*cell) };
    let text = String::from_utf8_lossy(bytes);
    let typed = match data_type {
        DataType::Integer { .. } => text.parse().ok().map(Value::Integer),
        DataType::Double => text.parse().ok().map(Value::Real),
        DataType::Decimal { .. } | DataType::Number if makes_numbers(&column.native) => exact_number(&text),
        // A number that a double would change stays a text.
        DataType::Number if is_untyped => rows::exact_double(&text).map(Value::Real),
        DataType::Boolean => Some(Value::Integer((bytes == b"t").into())),
        DataType::Binary => rows::read_hex(bytes).map(Value::Blob),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::Text(text.into()))
}

fn statement(Writer { target, verb, .. }: &Writer, conflicts: &OnConflict, is_given: &[bool]) -> String {
    let names: Vec<_> = target.column_names().zip(is_given).filter(|(_, is)| **is).map(|(name, _)| name).collect();
    let key = target.key.as_ref().filter(|_| target.conflicts_only_on_key);
    let on_conflict =
        format!(" ON CONFLICT{}", key.map(|key| format!(" ({})", SYNTAX.list(&key.columns))).unwrap_or_default());
    let (verb, tail) = match conflicts {
        OnConflict::Reject => (*verb, String::new()),
        OnConflict::Replace => ("REPLACE", String::new()),
        OnConflict::Skip => (*verb, format!("{on_conflict} DO NOTHING")),
        OnConflict::Update(updated) => {
            let assignments: Vec<_> =
                updated.iter().map(|name| format!("{0} = excluded.{0}", SYNTAX.quote(name))).collect();
            (*verb, format!("{on_conflict} DO UPDATE SET {}", assignments.join(", ")))
        }
    };
    let table = SYNTAX.table(&target.name);
    if names.is_empty() {
        return format!("{verb} INTO {table} DEFAULT VALUES");
    }
    format!(
        "{verb} INTO {table} ({}) VALUES ({}){tail}",
        SYNTAX.list(names.iter().copied()),
        vec!["?"; names.len()].join(", ")
    )
}
