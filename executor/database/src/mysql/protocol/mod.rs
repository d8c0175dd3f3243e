//! The client's side of the protocol, with the packets of `mysql_common`. No client library can send a statement before
//! the last one is answered, without which the server idles between inserts.

mod client;
mod login;
mod packets;
mod values;

pub use client::{Client, Listener, Statement};
pub use values::{Parameter, Sent, binary_row, text_row};
