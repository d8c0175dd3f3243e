//! How jobs and data sources name a Hadoop cluster.

mod site;

use std::collections::BTreeMap;

use consign_manifest::{Endpoint, HdfsEndpoint, Kerberos, LocalEndpoint};

use crate::finding::{Findings, Span};
use crate::rules::{keys, suspicious, values};
use crate::schema::Key;
use crate::syntax::is_secret_key;

#[derive(Clone, Default, serde::Deserialize, schemars::JsonSchema)]
pub struct Settings(#[schemars(with = "BTreeMap<String, serde_json::Value>")] BTreeMap<String, Key<serde_json::Value>>);

const UMASK: &str = "fs.permissions.umask-mode";
const AUTHENTICATION: &str = "hadoop.security.authentication";

/// A setting in the one form that the executor takes. The error says what form it must have.
fn plain_value(name: &str, value: &str) -> Result<String, &'static str> {
    if name == UMASK {
        let octal = u32::from_str_radix(value, 8).ok().filter(|mask| *mask <= 0o777).map(|_| value.into());
        octal.or_else(|| symbolic_umask(value)).ok_or("octal, such as `027`")
    } else if name == "dfs.replication" {
        value.parse::<u16>().map(|_| value.into()).map_err(|_| "a number")
    } else if name == "dfs.blocksize" {
        let digits = value.trim_end_matches(char::is_alphabetic);
        let unit = ["", "k", "m", "g", "t"].iter().position(|unit| value[digits.len()..].eq_ignore_ascii_case(unit));
        let bytes = unit.zip(digits.parse::<u64>().ok()).and_then(|(unit, count)| count.checked_mul(1 << (10 * unit)));
        bytes.map(|bytes| bytes.to_string()).ok_or("a size, such as `256m`")
    } else if name == "dfs.nameservices" || name.starts_with("dfs.ha.namenodes.") {
        Ok(value.split(',').map(str::trim).collect::<Vec<_>>().join(","))
    } else {
        Ok(value.into())
    }
}

/// Converts what `u=rwx,g=rx,o=` permits to the mask of what it does not.
fn symbolic_umask(value: &str) -> Option<String> {
    let bits = |letters: &str, values: &[(char, u32)]| {
        letters.chars().try_fold(0, |all, letter| Some(all | values.iter().find(|it| it.0 == letter)?.1))
    };
    let mut permitted = 0;
    for clause in value.split(',') {
        let (who, what) = clause.trim().split_once('=')?;
        permitted |= bits(who, &[('u', 0o100), ('g', 0o10), ('o', 1), ('a', 0o111)])?
            * bits(what, &[('r', 4), ('w', 2), ('x', 1), ('-', 0)])?;
    }
    Some(format!("{:03o}", 0o777 & !permitted))
}

/// Whether a client of the cluster at `place` needs a setting of the site files. They describe the servers too.
fn is_for_clients(name: &str, place: &str) -> bool {
    [AUTHENTICATION, UMASK, "dfs.blocksize", "dfs.replication", "dfs.data.transfer.protection"].contains(&name)
        || name.starts_with("dfs.client.")
        || name == format!("dfs.ha.namenodes.{place}")
        || format!("{name}.").starts_with(&format!("dfs.namenode.rpc-address.{place}."))
}

/// The site files' settings, under the job's own.
fn config(place: &str, span: Span, settings: &Key<Settings>, findings: &mut Findings) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    match &*site::PROPERTIES {
        Ok(site) => {
            let needed = site.iter().filter(|(name, _)| is_for_clients(name, place));
            all.extend(needed.map(|(name, value)| (name.clone(), (value.clone(), span, " in $HADOOP_CONF_DIR"))));
        }
        Err(problem) => {
            findings.add(&keys::INVALID_VALUE, span, problem).help("mend it, or unset HADOOP_CONF_DIR");
        }
    }
    let own = settings.value().0;
    // A name service has one NameNode or a list of them, and the job's choice replaces either.
    let name_nodes = [format!("dfs.namenode.rpc-address.{place}"), format!("dfs.ha.namenodes.{place}")];
    if name_nodes.iter().any(|name| own.contains_key(name)) {
        all.retain(|name, _| !name_nodes.contains(name));
    }
    for (name, key) in own {
        let value = key.get().map(|value| value.as_str().map_or(value.to_string(), String::from)).unwrap_or_default();
        if (name.starts_with("dfs.") || [UMASK, AUTHENTICATION].contains(&name.as_str())) && !key.is_unknown() {
            all.insert(name, (value, key.span, ""));
        }
    }
    let mut config = BTreeMap::new();
    for (name, (value, span, origin)) in all.into_iter().filter(|(name, _)| !is_secret_key(name)) {
        match plain_value(&name, value.trim()) {
            Ok(value) => drop(config.insert(name, value)),
            Err(form) => drop(findings.add(&keys::INVALID_VALUE, span, format!("`{name}`{origin} must be {form}"))),
        }
    }
    config
}

/// A Kerberos login. A relative path to the keytab starts at `folder`.
pub fn login(principal: &Key<String>, keytab: &Key<String>, folder: &str, findings: &mut Findings) -> Kerberos {
    if keytab.is_set() && !principal.is_set() {
        findings.add(&keys::INVALID_VALUE, keytab.span, "a keytab needs the principal to log in as");
    }
    Kerberos { principal: principal.get().cloned(), keytab: keytab.get().map(|file| values::local_file(folder, file)) }
}

pub fn endpoint(
    url: &Key<String>,
    user: &Key<String>,
    settings: &Key<Settings>,
    login: Option<Kerberos>,
    findings: &mut Findings,
) -> Option<Endpoint> {
    let (scheme, place) = url.known()?.trim().split_once("://").unwrap_or_default();
    let place = place.trim_end_matches('/');
    match scheme.to_ascii_lowercase().as_str() {
        "file" if place.is_empty() => return Some(Endpoint::Local(LocalEndpoint { root: "/".into() })),
        "hdfs" if !place.is_empty() && !place.contains(['/', '@', '?', '#', ' ']) => {}
        "hdfs" | "file" | "" => {
            let message = "this must be `hdfs://host:port`, `hdfs://` and a name service, or `file:///`";
            findings.add(&keys::INVALID_VALUE, url.span, message).help("folders belong in the path");
            return None;
        }
        other => {
            keys::unsupported(&format!("the file system `{other}://`"), url.span, findings);
            return None;
        }
    }
    if let Some(port) = [":50070", ":9870", ":8088"].into_iter().find(|port| place.ends_with(port)) {
        findings
            .add(&suspicious::WRONG_PORT, url.span, format!("{} is the port of Hadoop's web pages", &port[1..]))
            .help("a NameNode usually listens on 8020 or 9000");
    }
    let mut config = config(place, url.span, settings, findings);
    let is_secured = config.remove(AUTHENTICATION).is_some_and(|method| method.eq_ignore_ascii_case("kerberos"));
    let kerberos = login.or(is_secured.then_some(Kerberos { principal: None, keytab: None }));
    // A name service may have a single NameNode.
    let has_several = config.contains_key(&format!("dfs.ha.namenodes.{place}"));
    let single = config.remove(&format!("dfs.namenode.rpc-address.{place}")).filter(|_| !has_several);
    let place = single.unwrap_or(place.into());
    let port = if place.contains(':') || has_several { "" } else { ":8020" };
    let from_environment = || std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty());
    let user =
        user.get().cloned().or_else(from_environment).or_else(|| whoami::username().ok()).unwrap_or("hadoop".into());
    Some(Endpoint::Hdfs(HdfsEndpoint { url: format!("hdfs://{place}{port}"), user, config, kerberos }))
}
