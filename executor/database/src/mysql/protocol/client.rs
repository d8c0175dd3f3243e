//! Commands, and the replies to them.

use mysql_common::constants::{Command, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;

use super::login::log_in;
use super::packets::{Packets, damaged, given_up};
use super::values::{Parameter, write_parameters};
use crate::error::{Error, Kind, Result};
use crate::session::Login;

/// The first bytes of replies.
const OK: u8 = 0x00;
const FILE_REQUEST: u8 = 0xfb;
const END: u8 = 0xfe;

/// The server starts on a packet of a file only once it has all of it.
const FILE_PACKET_BYTES: usize = 32 << 10;

/// A call reads the whole reply to its command, up to any error. After an error that is the server's, the connection
/// can go on.
pub struct Client {
    packets: Packets,
    /// The number that the greeting has given this connection.
    pub greeted_as: u32,
    /// The most that the server takes at once.
    pub largest_packet: usize,
    /// How many warnings the last statement has left.
    pub warning_count: u16,
}

pub struct Statement {
    id: u32,
    parameter_count: usize,
    pub columns: Vec<Column>,
}

/// What is done with a reply besides counting.
pub trait Listener {
    /// Takes a row of the first result. `None` if it is damaged.
    fn row(&mut self, _columns: &[Column], _row: &[u8]) -> Option<()> {
        Some(())
    }

    /// Follows each `row`, once the row's memory is free. False gives up the connection.
    fn goes_on(&mut self) -> bool {
        true
    }

    /// The file for `LOAD DATA LOCAL`, whichever the server names.
    fn file(&self) -> &[u8] {
        &[]
    }
}

impl Listener for () {}

impl Client {
    pub fn connect(login: &Login, with_tls: bool) -> Result<Self> {
        let (packets, greeted_as) = log_in(login, with_tls)?;
        Ok(Self { packets, greeted_as, largest_packet: usize::MAX, warning_count: 0 })
    }

    /// Runs statements, and returns how many rows they have changed.
    pub fn query(&mut self, statements: &str, listener: &mut impl Listener) -> Result<u64> {
        self.packets.send_command(&[&[Command::COM_QUERY as u8], statements.as_bytes()].concat())?;
        self.finish(listener)
    }

    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.packets.send_command(&[&[Command::COM_STMT_PREPARE as u8], sql.as_bytes()].concat())?;
        let mut reply = ParseBuf(&self.packets.receive()?[1..]);
        let (Some(id), Some(column_count), Some(parameter_count)) =
            (reply.checked_eat_u32_le(), reply.checked_eat_u16_le(), reply.checked_eat_u16_le())
        else {
            return Err(self.packets.give_up(damaged()));
        };
        self.columns(parameter_count.into())?;
        Ok(Statement { id, parameter_count: parameter_count.into(), columns: self.columns(column_count.into())? })
    }

    pub fn close(&mut self, statement: Statement) -> Result<()> {
        self.packets.send_command(&[&[Command::COM_STMT_CLOSE as u8], &statement.id.to_le_bytes()[..]].concat())
    }

    /// Sends a statement on its way. `finish` reads the replies, in the order of these calls.
    pub fn start(&mut self, statement: &Statement, parameters: &[Parameter]) -> Result<()> {
        if parameters.len() != statement.parameter_count {
            return Err(Error::new(Kind::Invalid, "it has a `?` that stands for no value"));
        }
        let mut command = vec![Command::COM_STMT_EXECUTE as u8];
        command.extend(statement.id.to_le_bytes());
        // No cursor, and one run.
        command.extend([0, 1, 0, 0, 0]);
        write_parameters(parameters, &mut command);
        if command.len() >= self.largest_packet {
            let problem =
                format!("the row is larger than the server's max_allowed_packet of {} bytes", self.largest_packet);
            return Err(Error::new(Kind::Rejected, problem));
        }
        self.packets.send_command(&command)
    }

    /// Reads every result of a command, since a procedure may fail after its first. Returns how many rows have changed.
    pub fn finish(&mut self, listener: &mut impl Listener) -> Result<u64> {
        self.warning_count = 0;
        let mut changed = 0;
        let mut has_had_rows = false;
        loop {
            let mut reply = ParseBuf(self.packets.receive()?);
            let status = match reply.0[0] {
                OK => {
                    reply.skip(1);
                    changed += reply.checked_eat_lenenc_int().unwrap_or(0);
                    let _last_insert_id = reply.checked_eat_lenenc_int();
                    reply.checked_eat_u16_le().zip(reply.checked_eat_u16_le())
                }
                FILE_REQUEST => {
                    listener.file().chunks(FILE_PACKET_BYTES).try_for_each(|part| self.packets.send(part))?;
                    self.packets.send(&[])?;
                    continue;
                }
                _ => {
                    let count = reply.checked_eat_lenenc_int().unwrap_or(0);
                    let columns = self.columns(count)?;
                    let status =
                        if has_had_rows { self.rows(&columns, &mut ()) } else { self.rows(&columns, listener) };
                    has_had_rows = true;
                    status?
                }
            };
            let (flags, warning_count) = status.ok_or_else(|| self.packets.give_up(damaged()))?;
            self.warning_count = warning_count;
            if flags & StatusFlags::SERVER_MORE_RESULTS_EXISTS.bits() == 0 {
                return Ok(changed);
            }
        }
    }

    /// Closes the connection without reading the replies that are due, and passes on the reason.
    pub fn give_up(&mut self, reason: Error) -> Error {
        self.packets.give_up(reason)
    }

    fn columns(&mut self, count: u64) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for _ in 0..count {
            let column = ParseBuf(self.packets.receive()?).parse(());
            columns.push(column.map_err(|_| self.packets.give_up(damaged()))?);
        }
        if count > 0 && self.packets.receive()?[0] != END {
            return Err(self.packets.give_up(damaged()));
        }
        Ok(columns)
    }

    /// Reads the rows of one result. Returns its status flags and its number of warnings, or `None` if it is damaged.
    fn rows(&mut self, columns: &[Column], listener: &mut impl Listener) -> Result<Option<(u16, u16)>> {
        loop {
            let row = self.packets.receive()?;
            // A row may start with the same byte, but is then longer.
            if row[0] == END && row.len() < 9 {
                let mut end = ParseBuf(&row[1..]);
                let warning_count = end.checked_eat_u16_le();
                return Ok(end.checked_eat_u16_le().zip(warning_count));
            }
            if listener.row(columns, row).is_none() {
                return Ok(None);
            }
            self.packets.release();
            if !listener.goes_on() {
                return Err(self.packets.give_up(given_up()));
            }
        }
    }
}

impl Drop for Client {
    /// Says goodbye, or the server would count an aborted connection.
    fn drop(&mut self) {
        self.packets.send_command(&[Command::COM_QUIT as u8]).ok();
    }
}
