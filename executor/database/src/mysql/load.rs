//! The steps of a load around its rows.

use consign_console as console;
use consign_manifest::{TableName, short_hash};

use super::catalog::{literals, references, rights};
use super::facts::SYNTAX;
use super::link::NAMES;
use super::state::MySqlSession;
use super::writer::Writer;
use crate::error::{Kind, Result, if_possible};
use crate::rows::Rows;
use crate::schema::Table;
use crate::search::Written;
use crate::session::{Load, Truncation};
use crate::target::Target;

impl Load for MySqlSession {
    fn lock_for_load(&mut self, table: &TableName) -> Result<()> {
        let [schema, _] = literals(table);
        let name = format!("CONCAT('consign {} ', LEFT(LOWER({schema}), 40))", short_hash(&table.name.to_lowercase()));
        let mut seconds = 0;
        // A proxy or a cluster may have no such locks.
        while if_possible(self.link.texts(&format!("SELECT GET_LOCK({name}, {seconds})"), &[]))?
            .is_some_and(|it| it.concat() == ["0"])
        {
            console::info(format!("waiting for another load of {table} to end"));
            seconds = 600;
        }
        Ok(())
    }

    fn clear(&mut self, table: &TableName, statement: &str) -> Result<()> {
        let sees_every_table = rights(&mut self.link, table)?.iter().any(|(_, is_of_table)| !is_of_table);
        if sees_every_table {
            return self.link.run(statement);
        }
        // A table that this user cannot see may cascade. So the keys are checked on trial, and then left alone.
        self.link.run("SAVEPOINT consign")?;
        let deleted = self.link.client.query(statement, &mut ())?;
        if deleted == 0 || references(&mut self.link, table)?.iter().any(|it| it.cascades) {
            return Ok(());
        }
        self.link.run("ROLLBACK TO consign")?;
        self.without_key_checks(statement)
    }

    fn truncation(&mut self, name: &TableName, table: &Table) -> Result<Truncation> {
        let link = &mut self.link;
        if !table.has_transactions {
            return Ok(Truncation::Unguarded("its engine has no transactions"));
        } else if !table.undoes_triggers {
            return Ok(Truncation::Unguarded("its triggers write to a table that has no transactions"));
        }
        // A read-only session may refuse this for being one.
        match link.client.prepare(&format!("DELETE FROM {}", SYNTAX.table(name))) {
            Err(error) if error.kind == Kind::Denied => {
                return Ok(Truncation::Unguarded("this user may not delete from it"));
            }
            prepared => {
                if let Some(statement) = if_possible(prepared)? {
                    link.client.close(statement)?;
                }
            }
        }
        let [schema, own] = literals(name);
        let delete_triggers = format!(
            "SELECT 1 FROM information_schema.triggers WHERE event_manipulation = 'DELETE' \
             AND event_object_schema = {schema} AND event_object_table = {own}"
        );
        let rights = rights(link, name)?;
        let has_right = |wanted: &str| rights.iter().any(|(right, _)| right == wanted);
        let is_like_delete = has_right("TRIGGER")
            && (!table.has_counter() || has_right("ALTER"))
            && link.texts(&delete_triggers, &[])?.is_empty()
            && references(link, name)?.is_empty();
        Ok(if is_like_delete { Truncation::Delete } else { Truncation::AfterTrial })
    }

    /// Deletes every row without cascading, since `TRUNCATE` never follows a foreign key.
    fn empty(&mut self, table: &TableName) -> Result<()> {
        self.without_key_checks(&format!("DELETE FROM {}", SYNTAX.table(table)))
    }

    fn reset_counter(&mut self, table: &TableName) -> Result<()> {
        let table = SYNTAX.table(table);
        self.link.run(&format!(
            "SET lock_wait_timeout = 5; ALTER TABLE {table} AUTO_INCREMENT = 1; SET lock_wait_timeout = DEFAULT"
        ))
    }

    fn restore_settings(&mut self) -> Result<()> {
        self.restore_remembered_settings()
    }

    fn open(&mut self, targets: &[Target], _: &[String]) -> Result<()> {
        let keeps_zero = targets.iter().all(|target| !target.zero_takes_number);
        let modes = if keeps_zero { "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO" } else { "STRICT_ALL_TABLES" };
        // With `unique_checks` off, a failed statement on MariaDB takes the earlier ones with it.
        self.link.run(&format!(
            "SET @consign_zone = @@time_zone; {NAMES}, time_zone = '{}', unique_checks = 1, \
             sql_mode = CONCAT_WS(',', NULLIF(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), ''), '{modes}')",
            self.link.offset
        ))?;
        // MariaDB keeps only 64 warnings. Where this is not allowed, rejected rows take longer to find.
        if_possible(self.link.run("SET max_error_count = GREATEST(@@max_error_count, 1024)"))?;
        self.link.run("SAVEPOINT consign; ROLLBACK TO consign")?;
        self.link.warns_at_rollback = self.link.client.warning_count > 0;
        // These do not roll back `LOAD DATA`, TiDB before version 7.6. OceanBase also counts the rows that it has skipped.
        let version = self.link.texts("SELECT VERSION()", &[])?.concat().concat();
        let allows_bulk = !["TiDB", "OceanBase"].iter().any(|product| version.contains(product));
        self.writers = targets.iter().map(|target| Writer::new(target, allows_bulk)).collect();
        Ok(())
    }

    fn write(&mut self, target: usize, rows: Rows, most_rejected: u64) -> Result<Written> {
        self.writers[target].write(&mut self.link, rows, most_rejected)
    }

    /// Leaves counters alone, since the server moves them by itself.
    fn close(&mut self, _: bool) -> Result<()> {
        self.link.run("SET time_zone = @consign_zone")
    }
}

impl MySqlSession {
    fn without_key_checks(&mut self, statement: &str) -> Result<()> {
        self.link.run("SET @consign_checks = @@foreign_key_checks, foreign_key_checks = 0")?;
        self.link.run(statement)?;
        self.link.run("SET foreign_key_checks = @consign_checks")
    }
}
