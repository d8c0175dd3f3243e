//! Azure's plain Delete Blob. `object_store` only sends batches, which Azurite fails under a SAS token.

use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody};
use object_store::path::Path;
use reqwest::{Method, Url};

pub(super) struct BlobDelete {
    pub http: HttpClient,
    pub account_url: Url,
    pub account: String,
    pub container: String,
    pub credential: AzureCredentialProvider,
}

impl BlobDelete {
    /// Fails in the words of `object_store`, so that one classification serves both.
    pub async fn send(&self, key: &Path) -> object_store::Result<()> {
        let mut url = self.account_url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push(&self.container).extend(key.parts());
        }
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::DELETE;
        *request.uri_mut() = url.as_str().try_into().map_err(|_| failure("the name is too long for a URL"))?;
        let credential = self.credential.get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        let response = self.http.execute(request).await.map_err(failure)?;
        let status = response.status();
        let body = response.into_body().bytes().await.map_err(failure)?;
        match status.is_success() {
            true => Ok(()),
            false => Err(failure(format!("status code: {status}: {}", String::from_utf8_lossy(&body)))),
        }
    }
}

fn failure(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "Azure", source: source.into() }
}
