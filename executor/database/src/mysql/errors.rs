//! What the server's errors mean.

use crate::error::{Error, Kind};

/// The server has reached `max_prepared_stmt_count`, over all its sessions.
pub const TOO_MANY_STATEMENTS: u16 = 1461;

/// The error in a packet: a mark, the code, perhaps `#` and the SQL state, and the message.
#[cold]
pub fn of_packet(packet: &[u8]) -> Error {
    let code = packet[1..].first_chunk().map_or(0, |code| u16::from_le_bytes(*code));
    let rest = packet.get(3..).unwrap_or_default();
    let (state, message) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"", rest));
    said(code, &String::from_utf8_lossy(state), &String::from_utf8_lossy(message))
}

/// A warning, as the error that a strict statement would have given.
pub fn of_warning(code: u16, message: &str) -> Error {
    said(code, "23000", message)
}

fn said(code: u16, state: &str, message: &str) -> Error {
    // The number of the row counts within one statement, and would mislead.
    let message = message.rsplit_once(" at row ").map_or(message, |(start, _)| start);
    let column = message.split_once("olumn '").and_then(|(_, rest)| rest.split_once('\''));
    // A server that cannot find its file of messages sends the code alone.
    let text = if message.is_empty() { format!("the server's error {code}") } else { message.into() };
    Error { column: column.map(|(name, _)| name.into()), code, ..Error::new(kind(code, state), text) }
}

fn kind(code: u16, state: &str) -> Kind {
    match (code, state.get(..2).unwrap_or_default()) {
        (1146, _) => Kind::NoTable,
        (1044 | 1045 | 1049 | 1130 | 1142 | 1143 | 1227 | 1862 | 3118 | 3159, _) | (_, "28") => Kind::Denied,
        // 1412: the table is newer than the session's snapshot.
        (1040 | 1053 | 1203 | 1205 | 1226 | 1412 | TOO_MANY_STATEMENTS | 1927 | 4031, _) | (_, "08" | "40") => {
            Kind::Transient
        }
        // An ambiguous column, and a wrong number of values or of operands.
        (1052 | 1136 | 1222 | 1241, _) => Kind::Invalid,
        (1118 | 1265 | 1300 | 1366 | 1369 | 1411 | 1526 | 1643 | 1644 | 1748 | 3819 | 3988, _)
        | (_, "21" | "22" | "23" | "44" | "45") => Kind::Rejected,
        (1046 | 1096 | 1111 | 1193 | 1295 | 1364 | 1471 | 1525 | 3065, _) | (_, "0A" | "25" | "42") => Kind::Invalid,
        _ => Kind::Failed,
    }
}
