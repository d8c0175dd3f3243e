use consign_manifest::{EngineName, OnConflict};

use crate::engine::{Facts, Snapshots, Syntax};

pub const SYNTAX: Syntax = Syntax {
    name_quote: '"',
    folds_names: true,
    has_backticks: false,
    has_square_brackets: false,
    has_backslash_escapes: false,
    has_hash_comments: false,
    has_dollar_quotes: true,
    has_hex_strings: false,
    text_type: "text",
    reserved_words: "limit offset end only window",
};

pub static FACTS: Facts = Facts {
    name: EngineName::PostgreSql,
    title: "PostgreSQL",
    aliases: &["postgres"],
    port: Some(5432),
    syntax: SYNTAX,
    url_schemes: &["postgresql"],
    url_parameters: "user password ssl sslmode sslrootcert currentSchema options \
        connectTimeout socketTimeout tcpKeepAlive tcpNoDelay characterEncoding useUnicode reWriteBatchedInserts stringtype \
        ApplicationName defaultRowFetchSize loginTimeout prepareThreshold preferQueryMode loggerLevel assumeMinServerVersion",
    url_needs_host: false,
    url_login_wins: true,
    write_modes: &[
        ("insert", OnConflict::Reject),
        ("copy", OnConflict::Reject),
        ("update", OnConflict::Update(Vec::new())),
    ],
    names_conflict_key: true,
    numbers_zero: false,
    has_datax_options: false,
    spans_databases: false,
    orders_decimals: true,
    snapshots: Snapshots::Shared,
    readers_block_writers: false,
    staging: None,
    has_documents: false,
    name_bytes: 63,
};
