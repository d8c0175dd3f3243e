//! Statements and queries.

use std::io::Read;

use consign_manifest::{TableName, TypedColumn};

use super::link::{broken, said_in};
use super::load::{ClickHouseSession, type_of};
use super::publish::Step;
use super::types::typed;
use super::{decode, encode};
use crate::error::{Error, Kind, Result};
use crate::rows;
use crate::schema::{Column, Reference, Table, TableEntry};
use crate::session::{Catalog, Session, State};

/// The end of a result is held back, since it may be an error's text, which has at most half of this.
const HELD_BYTES: usize = 32 << 10;
const BLOCK_BYTES: usize = 256 << 10;

impl Session for ClickHouseSession {
    fn begin(&mut self) -> Result<()> {
        self.staging.is_in_transaction = true;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.staging.commit()
    }

    fn roll_back(&mut self) -> Result<()> {
        self.forget_rows();
        self.staging.roll_back()
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        if statement.get(..4).is_some_and(|verb| verb.eq_ignore_ascii_case("set ")) {
            self.staging.server.set(statement)
        } else if !self.staging.is_in_transaction {
            self.link().run_for_job(statement)
        } else if self.has_written() {
            Err(Error::new(Kind::Commits, "it must wait for the rows"))
        } else {
            self.staging.steps.push(Step::Run(statement.into()));
            Ok(())
        }
    }

    fn ask(&mut self, query: &str, _: &[&str]) -> Result<Vec<Vec<String>>> {
        self.link().texts(query, &[])
    }

    fn change(&mut self, _: &str, _: &[&str]) -> Result<u64> {
        Err(Error::new(Kind::Invalid, "its rows have no unique key to be changed by"))
    }

    fn describe(&mut self, query: &str) -> Result<Vec<TypedColumn>> {
        let rows = self.link().texts(format!("DESCRIBE TABLE ({query}\n)"), &self.link().job_settings())?;
        let column = |row: &Vec<String>| type_of(&row[0], &row[1]).map(|_| typed(&row[0], &row[1]));
        rows.iter().filter(|row| row.len() >= 2).map(column).collect()
    }

    fn stream(&mut self, query: &str, row: &mut dyn FnMut(&[u8]) -> bool) -> Result<()> {
        let types = self.describe(query)?.iter().map(|it| type_of(&it.name, &it.native)).collect::<Result<Vec<_>>>()?;
        let link = self.link();
        let mut settings = link.job_settings();
        // An older server ends a result that has failed as if all were well, so it must finish before it answers.
        let last = if link.major() >= 25 {
            ("output_format_binary_write_json_as_string", "1")
        } else {
            ("wait_end_of_query", "1")
        };
        settings.extend([("default_format", "RowBinary"), last]);
        let mut response = link.request(query.into(), &settings, None)?;
        let (mut bytes, mut text) = (Vec::new(), Vec::new());
        loop {
            // A row that is still unfinished is decoded again, so the steps grow with it.
            let wanted = BLOCK_BYTES.max(bytes.len());
            let count = response.by_ref().take(wanted as u64).read_to_end(&mut bytes).map_err(|error| {
                said_in(&String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(HELD_BYTES)..]))
                    .unwrap_or_else(|| broken(&error))
            })?;
            let held = if count < wanted { 0 } else { HELD_BYTES };
            let mut rest = &bytes[..bytes.len() - held];
            while !rest.is_empty() {
                let mut input = rest;
                text.clear();
                if types
                    .iter()
                    .try_for_each(|own| decode::cell(own, &mut input, &mut text).map(|()| text.push(b'\t')))
                    .is_none()
                {
                    break;
                }
                text.pop();
                text.push(b'\n');
                if !row(&text) {
                    return Ok(());
                }
                rest = input;
            }
            match rest.len() + held {
                0 => return Ok(()),
                _ if held == 0 => return Err(Error::new(Kind::Transient, "the result ends within a row")),
                left => drop(bytes.drain(..bytes.len() - left)),
            }
        }
    }

    fn respell(&mut self, _: &TableName, column: &Column, values: &[String]) -> Result<Vec<String>> {
        let own = type_of(&column.name, &column.native)?;
        let respell = |value: &String| {
            let (mut bytes, mut cell) = (Vec::new(), Vec::new());
            encode::value(&own, Some(value.as_bytes()), self.link().zone(), &mut bytes)?;
            decode::cell(&own, &mut &bytes[..], &mut cell)?;
            Some(String::from_utf8_lossy(&rows::unescape(&cell)?).into_owned())
        };
        values.iter().map(|value| respell(value).ok_or_else(|| column.unfit(Some(value.as_bytes())))).collect()
    }

    fn server(&mut self) -> Result<(String, Option<String>)> {
        Ok((self.link().version.clone(), self.link().has_tls().then(|| "HTTPS".into())))
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.staging)
    }
}

impl Catalog for ClickHouseSession {
    fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        self.link().table(name)
    }

    fn tables(&mut self, schema: Option<&str>) -> Result<Vec<TableEntry>> {
        self.link().tables(schema)
    }

    fn references(&mut self, _: &TableName) -> Result<Vec<Reference>> {
        Ok(Vec::new())
    }

    fn views(&mut self, name: &TableName) -> Result<Vec<(TableName, TableName)>> {
        self.link().views(name)
    }

    fn has_row(&mut self, query: &str) -> Result<bool> {
        Ok(!self.link().texts(format!("{query} LIMIT 1"), &self.link().job_settings())?.is_empty())
    }
}
