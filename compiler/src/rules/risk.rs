//! Lost records, exposed secrets and data sources.

use std::sync::LazyLock;

use regex::Regex;

use crate::finding::{Findings, Span, rules};
use crate::parameters::reference_at;
use crate::syntax::{Member, Node, Provenance};

rules! {
    NO_ERROR_LIMIT = Warning "no-error-limit" {
        summary: "The job has no error limit",
        why: "Records that cannot be converted are then dropped, and the run still succeeds unless all of them were.",
        wrong: r#""errorLimit": {"record": ""}"#,
        right: r#""errorLimit": {"record": 0}"#,
    }
    LITERAL_PASSWORD = Warning "literal-password" {
        summary: "A password is written in the job",
        why: "Everyone who can read the repository, now or later, can read it. Consign never prints it or puts it \
              in a manifest.",
        wrong: r#""password": "letmein""#,
        right: r#""password": "${ftp_password}""#,
    }
    UNKNOWN_DATASOURCE = Error "unknown-datasource" {
        summary: "A data source is not defined",
        why: "Names are looked up in `--datasources`, else `$CONSIGN_DATASOURCES`, else the nearest \
              `datasources.yaml` beside or above the job. With no such file, `check` leaves them unchecked.",
        wrong: r#""datasource": "partnr""#,
        right: r#""datasource": "partner""#,
    }
    DATASOURCE_TYPE = Error "datasource-type" {
        summary: "A step names a data source of another kind",
        why: "An `ftp` step takes `ftp`, `ftps` or `sftp`, an `oss` step takes `s3`, and an `azureblob` step takes \
              `azureblob`. A `local` data source stands in for any of them. A database's step takes that kind of database.",
        wrong: r#""stepType": "ftp", with a data source of type s3"#,
        right: r#""stepType": "oss", with a data source of type s3"#,
    }
}

pub fn no_error_limit(span: Span, findings: &mut Findings) {
    findings
        .add(&NO_ERROR_LIMIT, span, "with no error limit, a run that drops records still succeeds")
        .help(r#"set `"errorLimit": {"record": 0}` in `setting`"#);
}

/// Looks at a plugin's parameters, whether or not Consign runs the plugin.
pub fn literal_passwords(parameters: &Node, findings: &mut Findings) {
    static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)://[!-.0-9;-~]*:[!#%-.0-~][!-.0-~]*@|://[!-~]*[?&;](password|pwd)=[!#%'-:<-~]")
            .expect("the pattern is fixed")
    });
    let written = |node: &Node| {
        // DataX's `$name` is left alone when the name is not set.
        let is_literal = |text: &&str| !(text.is_empty() || text.starts_with('$') && reference_at(text) == *text);
        node.provenance == Provenance::Written && node.text().filter(is_literal).is_some()
    };
    for Member { key, node, .. } in parameters.members() {
        let endings = ["password", "passwd", "pwd", "keypass", "accesskey", "secretkey", "secret", "secret.key"];
        let is_flag = matches!(node.text(), Some("true" | "false")) && key != "password";
        if endings.iter().any(|ending| key.to_lowercase().ends_with(ending)) && written(node) && !is_flag {
            literal_password(&format!("`{key}`"), node.span, findings);
        } else {
            literal_passwords(node, findings);
        }
    }
    parameters.items().iter().for_each(|item| literal_passwords(item, findings));
    if parameters.text().is_some_and(|text| text.contains("://") && IN_URL.is_match(text)) && written(parameters) {
        literal_password("the password in this URL", parameters.span, findings);
    }
}

pub fn literal_password(what: &str, span: Span, findings: &mut Findings) {
    findings
        .add(&LITERAL_PASSWORD, span, format!("{what} is written in the job"))
        .help("write `${name}` here, and pass the value with `-p name=...`");
}
