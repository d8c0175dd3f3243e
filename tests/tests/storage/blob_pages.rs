//! Replies that Azure gives and Azurite does not.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use consign_manifest::{AzureCredential, AzureEndpoint, Endpoint, Link, Retry, Secret};
use consign_storage::{Secrets, Store};

use crate::names;

fn page(blobs: &[(&str, &str)], next: &str) -> String {
    let blob = |(name, kind): &(&str, &str)| {
        format!(
            "<Blob><Name>in/{name}</Name><Properties><Last-Modified>Tue, 02 Jan 2024 03:04:05 GMT</Last-Modified>\
             <Content-Length>0</Content-Length><Content-Type>text/plain</Content-Type>\
             <ResourceType>{kind}</ResourceType></Properties></Blob>"
        )
    };
    let blobs: String = blobs.iter().map(blob).collect();
    format!("<EnumerationResults><Prefix>in/</Prefix><Blobs>{blobs}</Blobs>{next}</EnumerationResults>")
}

#[test]
fn a_listing_goes_past_a_busy_server_an_empty_page_and_a_directory_entry() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/acme", listener.local_addr().unwrap());
    let replies = [
        ("503 Server Busy", String::new()),
        ("200 OK", page(&[], "<NextMarker>second</NextMarker>")),
        ("200 OK", page(&[("day", "directory"), ("ok.txt", "file")], "<NextMarker/>")),
    ];
    let server = thread::spawn(move || {
        replies.map(|(status, body)| {
            let (mut socket, _) = listener.accept().unwrap();
            let head = BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let head: Vec<_> = head.collect();
            write!(socket, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                .unwrap();
            head[0].contains("marker=second")
        })
    });

    let credential = AzureCredential::AccountKey(Secret::Env("KEY".into()));
    let endpoint =
        Endpoint::AzureBlob(AzureEndpoint { account: "acme".into(), container: "c".into(), url, credential });
    let link = Link { endpoint, retry: Retry { delay_millis: 1, ..Retry::STANDARD }, ..Link::local("/") };
    let mut secrets = Secrets::default();
    secrets.set("KEY", "a2V5");
    assert_eq!(names(&Store::open(&link, &secrets).unwrap(), "/in"), ["ok.txt"]);
    assert_eq!(server.join().unwrap(), [false, false, true]);
}
