//! Sends `INSERT` statements: one and then its reply, or many in a pipeline, so that the server never waits for the next.

use std::borrow::Cow;

use consign_manifest::{DataType, OnConflict};

use super::link::Link;
use super::protocol::Parameter;
use crate::error::{Error, Kind, Result, rejection_of};
use crate::insert::{Insert, Inserts};
use crate::instants;
use crate::rows::{self, Cell, Rows};
use crate::schema::Column;
use crate::target::Target;

/// The size of a statement in a pipeline. A larger one no longer fits the cache of the server's processor.
const STATEMENT_VALUES: usize = 3072;
const STATEMENT_BYTES: usize = 512 << 10;
/// The most statements that await their replies. So many errors still fit a socket's buffer, or both sides could block.
const IN_FLIGHT: usize = 48;

/// Runs one statement, and returns how many rows it has changed.
pub fn insert(link: &mut Link, target: &Target, Insert { sql, values }: Insert) -> Result<u64> {
    let values = parameters(target, values);
    if let Cow::Owned(sql) = &sql {
        return link.run_once(sql, &values, &mut ());
    }
    link.keep_prepared(&sql)?;
    link.start(&sql, &values)?;
    link.client.finish(&mut ())
}

/// Whether a table's statements can be prepared beforehand, and undone together.
pub fn suits_pipeline(target: &Target) -> bool {
    target.table.can_undo() && target.on_conflict != OnConflict::Skip && !target.defaulted.contains(&true)
}

/// Whether a statement may be sent before the last is answered. Proxies and Aurora can lose one that is.
pub fn takes_pipelines(link: &mut Link) -> Result<bool> {
    Ok(link.is_direct && link.cells("SHOW VARIABLES LIKE 'aurora\\_version'")?.is_empty())
}

/// Inserts the rows, and returns how many have changed. After a rejection, any of them may have been stored.
pub fn pipeline(link: &mut Link, target: &Target, inserts: &mut Inserts, rows: Rows) -> Result<u64> {
    if !link.has_pipelined {
        // A deadlock ends the transaction, and the statements already on their way would each be committed.
        link.run("SET autocommit = 0")?;
        link.has_pipelined = true;
    }
    let runs = cut(rows, STATEMENT_VALUES / target.columns.len().max(1));
    for run in &runs {
        link.keep_prepared(inserts.statement_for(run.len()))?;
    }
    if !runs.iter().all(|run| link.is_prepared(inserts.statement_for(run.len()))) {
        return Err(Error::new(Kind::Rejected, "the server has no room for these statements at once"));
    }
    let mut outcome = Ok(0);
    let mut in_flight = 0;
    for run in runs {
        if in_flight == IN_FLIGHT {
            in_flight -= 1;
            outcome = add_reply(outcome, link)?;
        }
        if outcome.is_err() {
            break;
        }
        let Insert { sql, values } = inserts.of(run);
        match rejection_of(link.start(&sql, &parameters(target, values))).map_err(|error| link.client.give_up(error))? {
            Ok(()) => in_flight += 1,
            Err(error) => outcome = Err(error),
        }
    }
    (0..in_flight).try_fold(outcome, |outcome, _| add_reply(outcome, link))?
}

/// Adds the next reply to the count so far, or to the first rejection. Any other error ends the connection, or each
/// statement that is on its way could wait for a lock in its turn.
fn add_reply(so_far: Result<u64>, link: &mut Link) -> Result<Result<u64>> {
    let reply = rejection_of(link.client.finish(&mut ())).map_err(|error| link.client.give_up(error))?;
    Ok(so_far.and_then(|so_far| Ok(so_far + reply?)))
}

/// Cuts rows into runs whose lengths are powers of two, which need few prepared statements.
fn cut(rows: Rows, most_rows: usize) -> Vec<Rows> {
    let mut runs = Vec::new();
    let mut at = 0;
    while at < rows.len() {
        let run = rows.slice(at..rows.len()).first_power_of_two(most_rows, STATEMENT_BYTES);
        at += run.len();
        runs.push(run);
    }
    runs
}

fn parameters<'a>(target: &Target, values: Vec<(usize, Cell<'a>)>) -> Vec<Parameter<'a>> {
    let parameter =
        |(at, cell): (usize, Cell<'a>)| cell.map_or(Parameter::Null, |text| typed(text, &target.columns[at]));
    values.into_iter().map(parameter).collect()
}

/// A value in the protocol's own type for its column, which spares the server the parsing, or else as text.
fn typed<'a>(text: Cow<'a, [u8]>, column: &Column) -> Parameter<'a> {
    let digits = || str::from_utf8(&text).unwrap_or_default();
    let binary = match column.data_type {
        DataType::Binary => Some(Parameter::Text(rows::read_hex(&text).unwrap_or_default().into())),
        DataType::Decimal { .. } if column.native.starts_with("decimal") => return Parameter::Decimal(text),
        // The year 0 is another one as a number than as a text.
        DataType::Integer { .. } if column.native.starts_with("year") => None,
        DataType::Integer { unsigned: true, .. } => digits().parse().ok().map(Parameter::Unsigned),
        DataType::Integer { .. } => digits().parse().ok().map(Parameter::Signed),
        DataType::Timestamp { .. } => instants::read_timestamp(&text).map(Parameter::DateTime),
        _ => None,
    };
    binary.unwrap_or(Parameter::Text(text))
}
