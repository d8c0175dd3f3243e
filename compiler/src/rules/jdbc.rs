//! JDBC URLs, and what their parameters make of a link.

use chrono::{DateTime, FixedOffset};
use consign_manifest::text::nearest;
use consign_manifest::value::Zone;
use consign_manifest::{DatabaseLink, Engine, TlsMode};

use crate::finding::{Findings, Span, rules};
use crate::pattern::jdbc::Parameter;
use crate::pattern::sql;

rules! {
    JDBC_PARAMETER = Warning "jdbc-parameter" {
        summary: "A parameter of a JDBC URL is unknown, or is not honoured",
        why: "Drivers pass over a name that they do not know, so a misspelt one never did anything. Consign always \
              uses Unicode, the job's zone and strict checks.",
        wrong: "jdbc:mysql://db/shop?useSsl=false",
        right: "jdbc:mysql://db/shop?useSSL=false",
    }
    JDBC_URL_SHAPE = Warning "jdbc-url-shape" {
        summary: "`jdbcUrl` is a string where DataX needs a list, or the other way round",
        why: "A reader takes a list of alternatives, and a writer takes one string. Consign runs either, but DataX \
              stops.",
        wrong: r#"reader: "jdbcUrl": "jdbc:mysql://db/shop""#,
        right: r#"reader: "jdbcUrl": ["jdbc:mysql://db/shop"]"#,
    }
}

/// Those that are looked at below, and then those that change no data.
const KNOWN: [(Option<Engine>, &str); 3] = [
    (None, "user password connectTimeout socketTimeout tcpKeepAlive tcpNoDelay characterEncoding useUnicode"),
    (
        Some(Engine::MySql),
        "useSSL requireSSL verifyServerCertificate sslMode sessionVariables serverTimezone connectionTimeZone \
         characterSetResults connectionCollation jdbcCompliantTruncation \
         useTimezone useLegacyDatetimeCode useJDBCCompliantTimezoneShift yearIsDateType tinyInt1isBit \
         zeroDateTimeBehavior rewriteBatchedStatements allowMultiQueries autoReconnect autoReconnectForPools \
         failOverReadOnly maxReconnects initialTimeout allowPublicKeyRetrieval useCursorFetch defaultFetchSize \
         useCompression useServerPrepStmts cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit useAffectedRows \
         useOldAliasMetadataBehavior nullCatalogMeansCurrent useInformationSchema transformedBitIsBoolean \
         allowLoadLocalInfile netTimeoutForStreamingResults enabledTLSProtocols maxAllowedPacket pinGlobalTxToPhysicalConnection",
    ),
    (
        Some(Engine::PostgreSql),
        "ssl sslmode sslrootcert currentSchema options \
         reWriteBatchedInserts stringtype ApplicationName defaultRowFetchSize loginTimeout prepareThreshold \
         preferQueryMode loggerLevel assumeMinServerVersion",
    ),
];

pub fn shape(is_list: bool, is_reader: bool, span: Span, findings: &mut Findings) {
    if is_list != is_reader {
        let (side, shape) = if is_reader { ("reader", "a list") } else { ("writer", "one string") };
        findings.add(&JDBC_URL_SHAPE, span, format!("DataX needs a {side}'s `jdbcUrl` as {shape}"));
    }
}

/// Applies all parameters but the user and the password. `time` is the logical time, in the job's `zone`.
pub fn apply(
    parameters: &[Parameter],
    link: &mut DatabaseLink,
    (zone, time): (Zone, DateTime<FixedOffset>),
    span: Span,
    findings: &mut Findings,
) {
    let known = || {
        KNOWN
            .iter()
            .filter(|(engine, _)| engine.is_none_or(|it| it == link.engine))
            .flat_map(|(_, names)| names.split(' '))
    };
    let known: Vec<_> = known().collect();
    for Parameter { name, value, .. } in parameters {
        let lower = value.trim().to_ascii_lowercase();
        let problem = match name.as_str() {
            _ if !known.contains(&name.as_str()) => {
                let finding = findings.add(
                    &JDBC_PARAMETER,
                    span,
                    format!("the URL's parameter `{name}` is unknown, and does nothing"),
                );
                finding.help = nearest(name, known.iter().copied()).map(|near| format!("did you mean `{near}`?"));
                continue;
            }
            "characterEncoding" | "characterSetResults"
                if ["latin1", "iso-8859-1", "iso8859_1", "cp1252"].contains(&&*lower) =>
            {
                "text is read as the server decodes it, so other bytes that were stored as Latin-1 stay garbled".into()
            }
            "connectionCollation" => "the connection's collation is the server's default for utf8mb4".into(),
            "jdbcCompliantTruncation" if lower == "false" => {
                "a value that does not fit is rejected, and never cut".into()
            }
            "serverTimezone" | "connectionTimeZone" => {
                match value.trim().replace(' ', "+").replace("CTT", "PRC").parse::<Zone>() {
                    Ok(own) if own.at(time.to_utc()).offset() == time.offset() => continue,
                    _ => {
                        format!("times are shown and read in the job's zone, {zone}, and a `datetime` is never shifted")
                    }
                }
            }
            _ => continue,
        };
        findings
            .add(&JDBC_PARAMETER, span, format!("`{name}` is not honoured: {problem}"))
            .help("remove it, if that is right");
    }
    let get =
        |name: &str| parameters.iter().rfind(|it| it.name == name && known.contains(&name)).map(|it| it.value.as_str());
    let is = |name: &str, value: &str| get(name).is_some_and(|it| it.trim().eq_ignore_ascii_case(value));
    link.ca_file = get("sslrootcert").map(String::from);
    link.tls =
        match get("sslMode").or(get("sslmode")).map(|mode| mode.to_ascii_lowercase().replace('_', "-")).as_deref() {
            Some("disable" | "disabled") => TlsMode::Disable,
            Some("prefer" | "preferred" | "allow") => TlsMode::Prefer,
            Some("require" | "required" | "trust") => TlsMode::Require,
            Some("verify-ca") => TlsMode::VerifyChain,
            Some("verify-full" | "verify-identity") => TlsMode::Verify,
            Some(_) => {
                findings.add(&super::keys::INVALID_VALUE, span, "the URL's SSL mode is none that its driver knows");
                TlsMode::Verify
            }
            None if is("ssl", "true") || is("ssl", "") => TlsMode::Verify,
            None if is("useSSL", "false") => TlsMode::Disable,
            None if is("verifyServerCertificate", "true")
                || (is("useSSL", "true") && !is("verifyServerCertificate", "false")) =>
            {
                TlsMode::VerifyChain
            }
            None if is("useSSL", "true") || is("requireSSL", "true") => TlsMode::Require,
            None => TlsMode::Prefer,
        };
    link.session.extend(
        get("sessionVariables")
            .into_iter()
            .flat_map(|list| sql::statements(list, Engine::MySql))
            .map(|it| format!("SET {it}")),
    );
    let options = get("options").unwrap_or_default().replace('+', " ");
    let settings = options
        .split_whitespace()
        .filter_map(|word| word.trim_start_matches("-c").trim_start_matches("--").split_once('='));
    for (name, value) in settings.chain(get("currentSchema").map(|schemas| ("search_path", schemas))) {
        let [name, value] = [&name.replace('-', "_"), value].map(|text| text.replace('\'', "''"));
        link.session.push(format!("SELECT set_config('{name}', '{value}', false)"));
    }
}
