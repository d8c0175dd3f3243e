//! Lost records, exposed secrets and data sources.

use crate::finding::{Findings, Span, rules};
use crate::parameters::reference_at;
use crate::syntax::{Node, Provenance};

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
        why: "Names are looked up in `--datasources`, else `$CONSIGN_DATASOURCES`, else `datasources.yaml` beside \
              the job. With no such file, `check` leaves them unchecked.",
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
    for key in ["password", "keyPass", "accessKey", "secretKey"] {
        let is_literal =
            |node: &&Node| node.provenance == Provenance::Written && node.text().is_some_and(|it| !it.is_empty());
        // DataX's `$name` is left alone when the name is not set.
        let is_reference = |text: &str| text.starts_with('$') && reference_at(text) == text;
        if let Some(node) = parameters.get(key).filter(is_literal).filter(|node| !node.text().is_some_and(is_reference))
        {
            literal_password(&format!("`{key}`"), node.span, findings);
        }
    }
}

pub fn literal_password(what: &str, span: Span, findings: &mut Findings) {
    findings
        .add(&LITERAL_PASSWORD, span, format!("{what} is written in the job"))
        .help("write `${name}` here, and pass the value with `-p name=...`");
}
