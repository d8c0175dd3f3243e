//! The OSS plugins, with their connection inline.

use consign_manifest::{Endpoint, Link, S3Endpoint, Secret};

use crate::dialect::lowering::{Lowering, Place};
use crate::dialect::plugins::objects::{Objects, Outputs};
use crate::dialect::plugins::{Content, Reading, Writing};
use crate::rules::{keys, values};
use crate::schema::{Anything, Key, Separator, sections};
use crate::syntax::Node;

sections! {
    #[schemars(title = "`ossreader`", extend("required" = ["endpoint", "accessId", "accessKey", "bucket"]))]
    pub struct ReaderKeys {
        #[serde(flatten)]
        bucket: Bucket,
        #[serde(flatten)]
        objects: Objects,
    }

    #[schemars(title = "`osswriter`", extend("required" = ["endpoint", "accessId", "accessKey", "bucket", "writeMode"]))]
    pub struct WriterKeys {
        /// Has the server encrypt each object, which Consign leaves to the bucket's own setting.
        #[schemars(extend("default" = false))]
        encrypt: Key<bool>,
        /// Not used: Consign sizes its own blocks.
        _block_size_in_m_b: Key<Anything>,
        #[serde(flatten)]
        bucket: Bucket,
        #[serde(flatten)]
        outputs: Outputs,
    }

    struct Bucket {
        /// The service's URL, without the bucket. With no scheme it is `https://`.
        endpoint: Key<String>,
        /// The public half of the access key.
        access_id: Key<String>,
        /// Its secret half. A manifest holds only the name of a variable for it.
        access_key: Key<Separator>,
        /// The bucket that paths start in.
        bucket: Key<String>,
        /// A domain of the bucket's own, which Consign does not use.
        cname: Key<String>,
    }
}

pub fn read(node: &mut Node, lowering: &mut Lowering) -> Reading {
    let keys: ReaderKeys = lowering.read(node);
    keys.objects.lower(keys.bucket.place(lowering), node.span, lowering)
}

pub fn write(node: &mut Node, content: &Content, lowering: &mut Lowering) -> Writing {
    let keys: WriterKeys = lowering.read(node);
    if let Some(span) = keys.encrypt.place() {
        keys::unsupported("`encrypt`", span, lowering.findings)
            .help("switch on the bucket's default encryption, and remove it");
    }
    keys.outputs.lower(keys.bucket.place(lowering), node.span, content, lowering)
}

impl Bucket {
    fn place(&self, lowering: &mut Lowering) -> Place {
        keys::no_effect(&[("cname", self.cname.place())], "in Consign, which goes by `endpoint`", lowering.findings);
        let given = self.endpoint.value();
        let whole = self.endpoint.with(if given.contains("://") { given } else { format!("https://{}", given.trim()) });
        let url = values::service_url(&whole, lowering.findings).unwrap_or_default();
        let host = url.split_once("://").unwrap_or_default().1;
        let region = host
            .strip_prefix("oss-")
            .and_then(|rest| rest.split('.').next())
            .map(|it| it.trim_end_matches("-internal"));
        let endpoint = S3Endpoint {
            region: region.unwrap_or("us-east-1").into(),
            virtual_hosted: values::demands_bucket_in_host(&url),
            url,
            bucket: self.bucket.value(),
            access_key_id: self.access_id.value(),
            secret_access_key: (lowering.inline_secret("ACCESS_KEY", &self.access_id.value(), &self.access_key))
                .unwrap_or(Secret::Env(String::new())),
        };
        let is_known = self.endpoint.known().is_some() && self.bucket.known().is_some();
        Place::remote(Link { endpoint: Endpoint::S3(endpoint), ..Link::local("/") }, is_known)
    }
}
