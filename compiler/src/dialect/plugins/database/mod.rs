//! The MySQL and PostgreSQL plugins. DataX names a database by its URL, and DataWorks by a data source.

mod connection;
mod reader;
mod writer;

use consign_manifest::Engine::{MySql, PostgreSql};

use super::{Plugin, ReaderPlugin, WriterPlugin};
use crate::schema::editor;

pub const fn mysql_reader(name: &'static str) -> ReaderPlugin {
    Plugin {
        name,
        schema: editor::of::<reader::ReaderKeys>,
        lower: |node, lowering| reader::read(node, MySql, lowering),
    }
}

pub const fn postgresql_reader(name: &'static str) -> ReaderPlugin {
    Plugin { lower: |node, lowering| reader::read(node, PostgreSql, lowering), ..mysql_reader(name) }
}

pub const fn mysql_writer(name: &'static str) -> WriterPlugin {
    let schema = editor::of::<writer::WriterKeys>;
    Plugin { name, schema, lower: |node, content, lowering| writer::write(node, MySql, content, lowering) }
}

pub const fn postgresql_writer(name: &'static str) -> WriterPlugin {
    Plugin { lower: |node, content, lowering| writer::write(node, PostgreSql, content, lowering), ..mysql_writer(name) }
}
