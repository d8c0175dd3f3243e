//! Checks the rows that a load's statements would remove, before they run.

use consign_manifest::{Allowed, DestinationTable, Removal, RemovedRows, Stop, TableName};

use crate::connection::Connection;
use crate::error::{Kind, Result};
use crate::schema::Reference;

impl Connection {
    /// Whether the table has a row that meets `condition`, which follows its name. True if that cannot be found out.
    pub fn may_have_rows(&mut self, table: &TableName, condition: &str) -> Result<bool> {
        // The line break ends a comment.
        let query = format!("SELECT 1 AS one FROM {} {condition}\n", self.engine.syntax().table(table));
        match self.doing(format_args!("look at the table {table}"), |session| session.has_row(&query)) {
            Err(error) if error.kind == Kind::Transient => Err(error),
            Err(error) => Ok(error.kind != Kind::NoTable),
            found => found,
        }
    }

    /// Why the rows must not be removed: another table would lose rows too, or keep them and get them again.
    pub fn removal_stop(&mut self, load: &DestinationTable, allowed: Allowed) -> Result<Option<(Stop, String)>> {
        if !allowed.has(Stop::CascadingClear)
            && let Some(problem) = self.cascade(load)?
        {
            return Ok(Some((Stop::CascadingClear, problem)));
        }
        if allowed.has(Stop::UnclearedView) {
            return Ok(None);
        }
        Ok(self.uncleared_view(load)?.map(|problem| (Stop::UnclearedView, problem)))
    }

    /// The table with the schema in which this session now finds it.
    pub fn in_full(&mut self, table: &TableName) -> Result<TableName> {
        if table.schema.is_some() {
            return Ok(table.clone());
        }
        let schema = self.doing(format_args!("look at the table {table}"), |session| session.schema_of(table))?;
        Ok(TableName { schema, ..table.clone() })
    }

    /// Says which view would keep rows that the load removes. The table need not be the load's own, which may only pass
    /// its rows on.
    fn uncleared_view(&mut self, load: &DestinationTable) -> Result<Option<String>> {
        for Removal { table, rows, .. } in &load.removals {
            for (view, store) in
                self.doing(format_args!("look at the table {table}"), |session| session.views(table))?
            {
                let is_enough = |own: &&Removal| *rows != RemovedRows::All || own.rows == RemovedRows::All;
                if !self.removals_from(&store, load)?.iter().any(is_enough)
                    && self.may_have_rows(table, rows.condition())?
                {
                    return Ok(Some(format!(
                        "the materialized view {view} would keep the rows that are removed from {table}, and get them \
                         again. Have `preSql` remove them from {store} too"
                    )));
                }
            }
        }
        Ok(None)
    }

    /// Says which other table Consign's own `DELETE` would change through a foreign key. Cascades from the job's own
    /// SQL are not checked.
    fn cascade(&mut self, load: &DestinationTable) -> Result<Option<String>> {
        for removal @ Removal { table, rows, .. } in load.removals.iter().filter(|removal| removal.clearing.is_some()) {
            let references =
                self.doing(format_args!("look at the table {table}"), |session| session.references(table))?;
            for reference @ Reference { child, .. } in references.iter().filter(|reference| reference.cascades) {
                let from_child = self.removals_from(child, load)?;
                let is_meant = from_child.iter().any(|it| it.clearing.is_none() || *rows == RemovedRows::All);
                if !is_meant && self.is_referred_to(table, rows, reference, from_child.contains(&removal))? {
                    return Ok(Some(format!(
                        "clearing {table} would delete or change rows of {child} too, through a foreign key. Load it \
                         with `onConflict: update` instead"
                    )));
                }
            }
        }
        Ok(None)
    }

    /// The load's removals from a table that the server has named. The job may name it without its schema.
    fn removals_from<'l>(&mut self, table: &TableName, load: &'l DestinationTable) -> Result<Vec<&'l Removal>> {
        let mut removals: Vec<_> = load.removals.iter().filter(|removal| removal.table.name == table.name).collect();
        if table.schema.is_none() || removals.iter().all(|removal| removal.table.schema.is_some()) {
            removals.retain(|removal| removal.table.schema == table.schema);
            return Ok(removals);
        }
        let found = self.in_full(&TableName { schema: None, ..table.clone() })?.schema;
        let found = found.as_deref().or(self.engine.usual_schema(&load.link));
        removals.retain(|removal| removal.table.schema.as_deref().or(found) == table.schema.as_deref());
        Ok(removals)
    }

    fn is_referred_to(&mut self, table: &TableName, rows: &RemovedRows, key: &Reference, is_own: bool) -> Result<bool> {
        let syntax = self.engine.syntax();
        let parents =
            format!("SELECT {} FROM {} {}\n", syntax.list(&key.columns), syntax.table(table), rows.condition());
        let mut condition = format!("WHERE ({}) IN ({parents})", syntax.list(&key.child_columns));
        if is_own {
            // Rows that go anyway do not count.
            condition += &format!(" AND (({}) IN ({parents})) IS NOT TRUE", syntax.list(&key.columns));
        }
        self.may_have_rows(&key.child, &condition)
    }

    /// Deletes the rows that meet any of `conditions`, but for those that another table still refers to. Returns how
    /// many it deleted, and how many it kept.
    pub fn delete_rows(&mut self, table: &TableName, conditions: &[String]) -> Result<(u64, u64)> {
        let syntax = self.engine.syntax();
        let (name, wanted) = (syntax.table(table), format!("(({}))", conditions.join(") OR (")));
        let references = self.doing(format_args!("look at the table {table}"), |session| session.references(table))?;
        let is_free = |key: &Reference| {
            let pair = |(child, own): (&String, &String)| {
                format!("child.{} = {name}.{}", syntax.quote(child), syntax.quote(own))
            };
            let pairs: Vec<_> = key.child_columns.iter().zip(&key.columns).map(pair).collect();
            format!(
                " AND NOT EXISTS (SELECT 1 FROM {} AS child WHERE {})",
                syntax.table(&key.child),
                pairs.join(" AND ")
            )
        };
        let free: String =
            references.iter().filter(|key| !key.cascades && key.child.name != table.name).map(is_free).collect();
        self.waiting(format_args!("delete rows of {table}"), |session| {
            let deleted = session.change(&format!("DELETE FROM {name} WHERE {wanted}{free}"), &[])?;
            let kept = if free.is_empty() {
                0
            } else {
                session.ask(&format!("SELECT 'kept' FROM {name} WHERE {wanted}"), &[])?.len()
            };
            Ok((deleted, kept as u64))
        })
    }

    /// The tables whose foreign keys refer to `table`.
    pub fn children(&mut self, table: &TableName) -> Result<Vec<TableName>> {
        let references = self.doing(format_args!("look at the table {table}"), |session| session.references(table))?;
        Ok(references.into_iter().map(|reference| reference.child).collect())
    }
}
