//! `TRUNCATE`, which SQLite lacks, for jobs that were written for a server.

use super::file::SqliteSession;
use crate::error::{Error, Kind, Result, if_possible};

const OPTIONS: [&str; 7] = ["table", "only", "restart", "continue", "identity", "cascade", "restrict"];

impl SqliteSession {
    /// `arguments` are what follows the word.
    pub fn truncate(&self, arguments: &str) -> Result<()> {
        let is_option = |word: &&str| OPTIONS.iter().any(|option| word.eq_ignore_ascii_case(option));
        let (options, names): (Vec<_>, Vec<_>) = arguments.split(char::is_whitespace).partition(is_option);
        let may_cascade = options.iter().any(|option| option.eq_ignore_ascii_case("cascade"));
        self.run("SAVEPOINT truncating")?;
        let outcome = names.join(" ").split(',').try_for_each(|table| self.delete_all(table.trim(), may_cascade));
        if outcome.is_err() {
            self.run("ROLLBACK TO truncating")?;
        }
        self.run("RELEASE truncating").and(outcome)
    }

    fn delete_all(&self, table: &str, may_cascade: bool) -> Result<()> {
        let before = self.connection.total_changes();
        self.run(&format!("DELETE FROM {table}"))?;
        if self.connection.total_changes() - before > self.connection.changes() && !may_cascade {
            let problem =
                "it would change other tables too, through a foreign key or a trigger. Write `DELETE` if that is meant";
            return Err(Error::new(Kind::Invalid, problem));
        }
        let name = table.rsplit('.').next().unwrap_or(table).trim_matches(['"', '`', '[', ']']);
        // That table is there only once `AUTOINCREMENT` has been used.
        if_possible(self.texts("DELETE FROM sqlite_sequence WHERE name = ? COLLATE NOCASE", &[name])).map(drop)
    }
}
