//! The arguments of DataX's launcher, and what they mean to `consign run`.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use chrono::NaiveDateTime;
use clap::Parser;
use consign_manifest::Exit;
use consign_value::Zone;

use crate::failure::{Failure, Result};
use crate::parameters::{is_name, parse_date, reference_at};

const EXAMPLES: &str = "\
Examples:
  consign datax --install /opt/consign-datax
  consign datax -p \"-Dday=20240301 -Dregion='north east'\" orders.json

If $CONSIGN_DATAX_HOME is set, a job that Consign does not run is handed to the bin/datax.py there.";

/// Run a job from DataX's command line, as a scheduler calls datax.py. Exits 0 or 1
#[derive(Parser)]
#[command(name = "consign datax", no_binary_name = true, after_help = EXAMPLES)]
#[command(infer_long_args = true, args_override_self = true)]
pub struct CommandLine {
    /// A DataX job
    #[arg(required_unless_present_any = ["install", "reader", "writer"])]
    job: Option<PathBuf>,
    /// Write bin/datax.py in this folder, so that it can be a scheduler's DATAX_HOME
    #[arg(long, value_name = "FOLDER", exclusive = true)]
    pub install: Option<PathBuf>,
    /// The job's parameters, as "-Da=1 -Db='x y'"
    #[arg(short, long, value_name = "LIST", allow_hyphen_values = true, default_value = "", hide_default_value = true)]
    params: String,
    /// Java's flags. Only those that start with -D are used, as parameters
    #[arg(
        short,
        long,
        value_name = "FLAGS",
        allow_hyphen_values = true,
        default_value = "",
        hide_default_value = true
    )]
    jvm: String,
    /// Only `standalone` runs
    #[arg(short, long, default_value = "standalone")]
    mode: String,
    /// With warn, error or off, print only warnings, errors and the totals
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    loglevel: String,
    /// Not used
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    jobid: Option<String>,
    #[arg(short, long, hide = true)]
    debug: bool,
    #[arg(short, long, hide = true)]
    reader: Option<String>,
    #[arg(short, long, hide = true)]
    writer: Option<String>,
}

impl CommandLine {
    pub fn read(words: &[OsString]) -> Result<Self, clap::Error> {
        Self::try_parse_from(words.iter().flat_map(|word| split_joined(word).unwrap_or_else(|| vec![word.clone()])))
    }

    /// What the line asks for that only DataX does.
    pub fn unsupported(&self) -> Option<&'static str> {
        let job = self.job.as_ref().map(|job| job.to_string_lossy()).unwrap_or_default();
        let features = [
            (self.reader.is_some() || self.writer.is_some(), "the templates of plugins"),
            (self.debug, "Java's debugger"),
            (self.mode != "standalone", "other modes than `standalone`"),
            (job.starts_with("http://") || job.starts_with("https://"), "a job from a URL"),
            (expanded(&self.params).and(expanded(&self.jvm)).is_none(), "shell commands in parameters"),
            (self.properties().is_ok() && self.zone().is_err(), "with this -Duser.timezone"),
        ];
        features.into_iter().find_map(|(is_asked, feature)| is_asked.then_some(feature))
    }

    /// Java's system properties. DataX's launcher passes both lists through a shell, the parameters last.
    fn properties(&self) -> Result<BTreeMap<String, String>> {
        let mut properties: Vec<(String, String)> = Vec::new();
        for list in [&env::var("JAVA_TOOL_OPTIONS").unwrap_or_default(), &self.jvm, &self.params] {
            let unclosed = || Failure::new(Exit::Usage, "a quote in the parameters is not closed");
            let mut is_in_value = false;
            for word in expanded(list).and_then(|list| shlex::split(&list)).ok_or_else(unclosed)? {
                if let Some(property) = word.strip_prefix("-D") {
                    let (name, value) = property.split_once('=').unwrap_or((property, ""));
                    properties.push((name.into(), value.into()));
                    is_in_value = true;
                } else if word.starts_with('-') && word[1..].starts_with(char::is_alphabetic) {
                    is_in_value = false;
                } else if let Some((_, value)) = properties.last_mut().filter(|_| is_in_value) {
                    *value += &format!(" {word}");
                }
            }
        }
        Ok(properties.into_iter().collect())
    }

    pub fn zone(&self) -> Result<Option<Zone>> {
        let unknown = |problem| Failure::new(Exit::Usage, format!("-Duser.timezone is not a zone: {problem}"));
        self.properties()?.get("user.timezone").map(|zone| zone.parse().map_err(unknown)).transpose()
    }

    /// The job, unless it comes from a pipe, which can be read only once.
    pub fn job_file(&self) -> Option<&PathBuf> {
        self.job.as_ref().filter(|job| job.is_file())
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let mut properties = self.properties().unwrap_or_default();
        let names = [("HADOOP_USER_NAME", "HADOOP_USER_NAME"), ("java.security.krb5.conf", "KRB5_CONFIG")];
        let mut variables: Vec<_> =
            names.into_iter().filter_map(|(name, variable)| Some((variable, properties.remove(name)?))).collect();
        // Hadoop prefers the variable to the property.
        variables.retain(|(name, _)| *name != "HADOOP_USER_NAME" || env::var_os(name).is_none_or(|it| it.is_empty()));
        variables
    }

    /// The arguments of `consign run` that mean the same.
    pub fn run_arguments(&self) -> Result<Vec<OsString>> {
        let properties = self.properties()?;
        let named = properties.iter().filter(|(name, _)| is_name(name));
        // DataX puts a value into the job's text before it parses that, so JSON's escapes count.
        let unescaped =
            |value: &String| serde_json::from_str(&format!("\"{value}\"")).unwrap_or_else(|_| value.clone());
        let mut words: Vec<_> = named.map(|(name, value)| format!("--param={name}={}", unescaped(value))).collect();
        words.extend(self.zone()?.map(|zone| format!("--timezone={zone}")));
        words.extend(logical_time(&properties)?);
        words.push("--".into());
        Ok(words.into_iter().map(Into::into).chain(self.job.iter().map(Into::into)).collect())
    }

    pub fn is_quiet(&self) -> bool {
        ["warn", "error", "off"].contains(&self.loglevel.to_lowercase().as_str())
    }
}

/// The flag for DolphinScheduler's time of the run. Its hour wins over the parameter `bizdate`, or each hourly run would
/// pass for a retry of the last.
fn logical_time(properties: &BTreeMap<String, String>) -> Result<Option<String>> {
    let wrong = |name, form| Failure::new(Exit::Usage, format!("-D{name} must be written as {form}"));
    let has_date = properties.get("bizdate").is_some_and(|date| parse_date(date).is_some());
    if let Some(time) = properties.get("system.datetime") {
        let time = NaiveDateTime::parse_from_str(time, "%Y%m%d%H%M%S")
            .map_err(|_| wrong("system.datetime", "20240302013000"))?;
        Ok(Some(format!("--scheduled-at={time}")))
    } else if let Some(date) = properties.get("system.biz.date").filter(|_| !has_date) {
        let date = parse_date(date).ok_or_else(|| wrong("system.biz.date", "20240301"))?;
        Ok(Some(date.format("--bizdate=%Y%m%d").to_string()))
    } else {
        Ok(None)
    }
}

/// Splits the one word in which DataX-Web sends `-j"…" -p"…"`, with each space written as `" "`.
fn split_joined(word: &OsString) -> Option<Vec<OsString>> {
    let word = word.to_str().filter(|word| word.starts_with("-j\"") || word.starts_with("-p\""))?;
    let line = word.replace("\" \"", " ");
    let (first, second) = line.split_once("\" -p\"").map_or((line.as_str(), None), |(first, rest)| (first, Some(rest)));
    let flag = &first[..2];
    let lists = match second {
        Some(second) => vec![(flag, first.get(3..)?), ("-p", second.trim_end().strip_suffix('"')?)],
        None => vec![(flag, first[3..].trim_end().strip_suffix('"')?)],
    };
    Some(lists.into_iter().flat_map(|(flag, list)| [flag.into(), list.into()]).collect())
}

/// The list with its variables filled in, as by a shell. `None` if a shell would do more, such as run a command.
fn expanded(list: &str) -> Option<String> {
    let (mut text, mut rest, mut quote) = (String::new(), list, None);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match (quote, first) {
            (Some(open), _) if open == first => quote = None,
            (None, '\'' | '"') => quote = Some(first),
            (Some('\''), _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (_, '`') => return None,
            (_, '$') if rest.starts_with("$(") || has_operator(reference_at(rest)) => return None,
            (_, '$') if let Some(value) = variable(reference_at(rest)) => {
                // Double quotes are closed around the value, which brings its own.
                let around = if quote.is_some() { "\"" } else { "" };
                text += &format!("{around}{}{around}", shlex::try_quote(&value).ok()?);
                rest = &rest[reference_at(rest).len()..];
                continue;
            }
            _ => {}
        }
        text += &rest[..length];
        rest = &rest[length..];
    }
    Some(text)
}

/// Whether a reference is one such as `${name:-default}` or `${name%.csv}`.
fn has_operator(reference: &str) -> bool {
    let Some(inside) = reference.strip_prefix("${") else { return false };
    let operator = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let is_set = env::var_os(&inside[..inside.len() - operator.len()]).is_some();
    [":-", ":=", ":+", ":?"].iter().any(|start| operator.starts_with(start)) || (is_set && operator != "}")
}

/// A bare `$name` that is not set is empty, as in a shell. A `${name}` is left for the compiler to fill in or report.
fn variable(reference: &str) -> Option<String> {
    let is_bare = reference[1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    env::var(reference.trim_matches(['$', '{', '}'])).ok().or(is_bare.then(String::new))
}
