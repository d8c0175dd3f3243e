use consign_manifest::{EngineName, OnConflict};

use crate::engine::{Facts, Snapshots, Syntax};

pub const SYNTAX: Syntax = Syntax {
    name_quote: '`',
    folds_names: false,
    has_backticks: true,
    has_square_brackets: false,
    has_backslash_escapes: true,
    has_hash_comments: true,
    has_dollar_quotes: false,
    has_hex_strings: true,
    text_type: "char",
    reserved_words: "key keys index range condition read limit interval usage match change option signal",
};

pub static FACTS: Facts = Facts {
    name: EngineName::MySql,
    title: "MySQL",
    aliases: &["mariadb"],
    port: Some(3306),
    syntax: SYNTAX,
    url_schemes: &["mysql", "mariadb"],
    url_parameters: "user password useSSL requireSSL verifyServerCertificate sslMode sessionVariables serverTimezone \
        connectionTimeZone characterEncoding characterSetResults connectionCollation jdbcCompliantTruncation \
        connectTimeout socketTimeout tcpKeepAlive tcpNoDelay useUnicode \
        useTimezone useLegacyDatetimeCode useJDBCCompliantTimezoneShift yearIsDateType tinyInt1isBit \
        zeroDateTimeBehavior rewriteBatchedStatements allowMultiQueries autoReconnect autoReconnectForPools \
        failOverReadOnly maxReconnects initialTimeout allowPublicKeyRetrieval useCursorFetch defaultFetchSize \
        useCompression useServerPrepStmts cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit useAffectedRows \
        useOldAliasMetadataBehavior nullCatalogMeansCurrent useInformationSchema transformedBitIsBoolean \
        allowLoadLocalInfile netTimeoutForStreamingResults enabledTLSProtocols maxAllowedPacket pinGlobalTxToPhysicalConnection",
    url_needs_host: true,
    url_login_wins: false,
    write_modes: &[
        ("insert", OnConflict::Reject),
        ("replace", OnConflict::Replace),
        ("update", OnConflict::Update(Vec::new())),
        ("insert ignore", OnConflict::Skip),
    ],
    names_conflict_key: false,
    numbers_zero: true,
    has_datax_options: true,
    spans_databases: true,
    orders_decimals: true,
    snapshots: Snapshots::OfRangedTables,
    readers_block_writers: false,
    // The server's limit counts characters, and the server reports a longer name itself.
    staging: None,
    has_documents: false,
    name_bytes: usize::MAX,
};
