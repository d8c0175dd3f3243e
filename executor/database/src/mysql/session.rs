//! Statements and queries.

use chrono::{FixedOffset, NaiveDateTime};
use consign_manifest::{DataType, TableName, TypedColumn};
use mysql_common::packets::Column;

use super::cells::RowWriter;
use super::exact::{self, Doubts};
use super::link::parameters;
use super::protocol::Listener;
use super::state::MySqlSession;
use super::types::{as_held, typed};
use crate::error::{Error, Kind, Result};
use crate::schema;
use crate::session::Session;

/// The warnings that a value or the result is not whole: `GROUP_CONCAT`, a packet's limit, `LIMIT ROWS EXAMINED`.
const CUT: [u16; 4] = [1256, 1260, 1301, 1931];

const UNKNOWN_COLLATION: u16 = 1273;

impl Session for MySqlSession {
    fn begin(&mut self) -> Result<()> {
        self.is_in_transaction = true;
        self.link.run("START TRANSACTION")
    }

    fn commit(&mut self) -> Result<()> {
        self.end_transaction("COMMIT")
    }

    fn roll_back(&mut self) -> Result<()> {
        self.end_transaction("ROLLBACK")
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.remember_settings_before(statement)?;
        let mut outcome = self.link.run(statement);
        let [preferred, others @ ..] = super::create::EXACT_COLLATIONS;
        for other in others {
            if outcome.as_ref().is_err_and(|error| error.code == UNKNOWN_COLLATION) && statement.contains(preferred) {
                outcome = self.link.run(&statement.replace(preferred, other));
            }
        }
        outcome?;
        // The job may have turned `autocommit` off.
        if self.is_in_transaction || self.settings.is_none() { Ok(()) } else { self.link.run("COMMIT") }
    }

    fn ask(&mut self, query: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        self.link.texts(query, values)
    }

    fn change(&mut self, statement: &str, values: &[&str]) -> Result<u64> {
        self.link.run_once(statement, &parameters(values), &mut ())
    }

    fn describe(&mut self, query: &str) -> Result<Vec<TypedColumn>> {
        let statement = self.link.client.prepare(query)?;
        let columns = statement.columns.iter().map(typed).collect();
        self.link.client.close(statement).map(|()| columns)
    }

    /// Streams by the binary protocol, since only that keeps the digits of a `float`.
    fn stream(&mut self, query: &str, row: &mut dyn FnMut(&[u8]) -> bool) -> Result<()> {
        let link = &mut self.link;
        let mut statement = link.client.prepare(query)?;
        let described = statement.columns.clone();
        let mut doubts = Doubts::default();
        if let Some((exact, left)) = exact::prepare(link, query, &described)? {
            link.client.close(std::mem::replace(&mut statement, exact))?;
            doubts = left;
        }
        let mut streamer = Streamer {
            described,
            offset: link.offset,
            writer: None,
            text: Vec::new(),
            visit: row,
            is_wanted: true,
            doubts,
            ambiguous: None,
        };
        link.client.start(&statement, &[])?;
        let outcome = link.client.finish(&mut streamer);
        if let Some((position, clock)) = streamer.ambiguous {
            let problem = format!(
                "`{}` holds {clock}, which the clocks show twice, and through a view, a subquery or an expression the \
                 server does not say which is meant. Read the table itself, or set the job's zone to UTC",
                streamer.described[position].name_str()
            );
            return Err(Error::new(Kind::Invalid, problem));
        }
        if !streamer.is_wanted {
            return Ok(());
        }
        outcome?;
        if link.client.warning_count > 0
            && let Some((_, warning)) = link.warnings()?.into_iter().find(|(code, _)| CUT.contains(code))
        {
            return Err(Error::new(Kind::Rejected, format!("the server has cut the result: {warning}")));
        }
        link.client.close(statement)
    }

    fn respell(&mut self, _: &TableName, column: &schema::Column, values: &[String]) -> Result<Vec<String>> {
        let invalid = || Error::new(Kind::Rejected, format!("a value is not of the type {}", column.native));
        if column.data_type != DataType::Other {
            return values.iter().map(|value| as_held(value, &column.native).ok_or_else(invalid)).collect();
        }
        let mut spellings = Vec::new();
        for values in values.chunks(500) {
            let casts = vec![format!("CAST(CAST(? AS {}) AS CHAR)", column.native); values.len()];
            let values: Vec<_> = values.iter().map(String::as_str).collect();
            spellings.extend(self.link.texts(&format!("SELECT {}", casts.join(", ")), &values)?.concat());
        }
        if spellings.iter().any(String::is_empty) { Err(invalid()) } else { Ok(spellings) }
    }

    fn server(&mut self) -> Result<(String, Option<String>)> {
        let version = self.link.texts("SELECT VERSION()", &[])?.concat().concat();
        let cipher = self.link.texts("SHOW SESSION STATUS LIKE 'Ssl_cipher'", &[]).unwrap_or_default();
        Ok((version, cipher.concat().pop().filter(|cipher| !cipher.is_empty())))
    }

    fn knows_zone(&self) -> bool {
        self.link.knows_zone
    }
}

impl MySqlSession {
    fn end_transaction(&mut self, statement: &str) -> Result<()> {
        self.is_in_transaction = false;
        self.link.run(statement)?;
        if std::mem::take(&mut self.link.has_pipelined) {
            // The transaction has ended, whatever becomes of this. A broken link fails the next statement.
            self.link.run("SET autocommit = 1").ok();
        }
        Ok(())
    }
}

/// Hands over the rows of a query as text.
struct Streamer<'a> {
    described: Vec<Column>,
    offset: FixedOffset,
    /// It is made at the first row, when the types that the server sends are known.
    writer: Option<RowWriter>,
    text: Vec<u8>,
    visit: &'a mut dyn FnMut(&[u8]) -> bool,
    is_wanted: bool,
    doubts: Doubts,
    /// The column and the value that have ended the stream.
    ambiguous: Option<(usize, NaiveDateTime)>,
}

impl Listener for Streamer<'_> {
    fn row(&mut self, columns: &[Column], row: &[u8]) -> Option<()> {
        let writer = self.writer.get_or_insert_with(|| RowWriter::new(&self.described, columns, self.offset));
        self.ambiguous = self.doubts.find(columns, row);
        self.text.clear();
        writer.write(columns, row, &mut self.text)
    }

    fn goes_on(&mut self) -> bool {
        self.is_wanted = self.ambiguous.is_none() && (self.visit)(&self.text);
        self.is_wanted
    }
}
