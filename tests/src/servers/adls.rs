//! A mock of Azure storage with a hierarchical namespace, which Azurite lacks. It serves a scratch folder.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use consign_manifest::{AzureCredential, AzureEndpoint, Endpoint};

use super::Site;
use super::http::{HttpServer, Request, Response, decoded};
use super::site::secret;
use crate::Scratch;

const CONTAINER: &str = "/acme/lake";

pub fn start(disk: &Arc<Scratch>) -> Site {
    let root = disk.root().to_owned();
    let server = HttpServer::start(move |request| {
        answer(&root, &request).unwrap_or_else(|error| match error.kind() {
            ErrorKind::DirectoryNotEmpty => Response::new(409, "<Error><Code>DirectoryIsNotEmpty</Code></Error>"),
            _ => Response::new(404, "<Error><Code>BlobNotFound</Code></Error>"),
        })
    });
    let credential = AzureCredential::AccountKey(secret(disk, "key", "a2V5"));
    let url = format!("{}/acme", server.url());
    let endpoint = AzureEndpoint { account: "acme".into(), container: "lake".into(), url, credential };
    Site::new(Endpoint::AzureBlob(endpoint), Some(disk)).owning(server)
}

fn answer(root: &Path, request: &Request) -> io::Result<Response> {
    let locate = |url: &str| root.join(url.split_once(CONTAINER).unwrap().1.trim_start_matches('/'));
    let path = locate(&request.path);
    Ok(match &*request.method {
        "GET" if request.query.contains_key("comp") => list(root, request.query.get("prefix").map_or("", |it| it))?,
        "GET" | "HEAD" if path.is_dir() => {
            described(&path, Response::new(200, ""))?.with("x-ms-resource-type", "directory")
        }
        "GET" | "HEAD" => described(&path, Response::new(200, fs::read(&path)?))?,
        "PUT" => {
            let source = request.headers.get("x-ms-copy-source").map(|url| fs::read(locate(&decoded(url))));
            let content = source.unwrap_or(Ok(request.body.clone()))?;
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(&path, content)?;
            described(&path, Response::new(201, ""))?
        }
        _ => {
            if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }.map(|()| Response::new(202, ""))?
        }
    })
}

/// The time of a file, and its ETag.
fn version(path: &Path) -> io::Result<(String, String)> {
    let time = DateTime::<Utc>::from(path.metadata()?.modified()?);
    Ok((time.format("%a, %d %b %Y %H:%M:%S GMT").to_string(), format!("0x{:X}", time.timestamp_micros())))
}

fn described(path: &Path, response: Response) -> io::Result<Response> {
    version(path).map(|(time, etag)| response.with("Last-Modified", time).with("ETag", format!("\"{etag}\"")))
}

fn list(root: &Path, prefix: &str) -> io::Result<Response> {
    let mut blobs = String::new();
    for entry in fs::read_dir(root.join(prefix)).into_iter().flatten().flatten() {
        let (name, (time, etag)) = (format!("{prefix}{}", entry.file_name().display()), version(&entry.path())?);
        blobs += &match entry.metadata()? {
            folder if folder.is_dir() => format!("<BlobPrefix><Name>{name}/</Name></BlobPrefix>"),
            file => format!(
                "<Blob><Name>{name}</Name><Properties><Last-Modified>{time}</Last-Modified><Etag>{etag}</Etag>\
                 <Content-Length>{}</Content-Length><Content-Type>text/plain</Content-Type></Properties></Blob>",
                file.len()
            ),
        };
    }
    let body = format!("<EnumerationResults><Prefix>{prefix}</Prefix><Blobs>{blobs}</Blobs></EnumerationResults>");
    Ok(Response::new(200, body))
}
