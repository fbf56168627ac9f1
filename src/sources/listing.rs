//! One list from the API server, read an object at a time. A page is never held whole, since a tenant can fill it with
//! objects of over a megabyte each.

use http::header::{CONNECTION, HeaderValue};
use kube::api::{ApiResource, ListParams};
use kube::core::Request;
use kube::{Client, Error};

use super::discovery::unless_absent;
use super::page::Page;
use super::raw::Raw;

pub struct Listing {
    client: Client,
    resource: ApiResource,
    requests: Request,
    params: ListParams,
    page: Option<Page>,
    /// Where a watch carries on. Known once the last object is read.
    pub version: Option<String>,
}

impl Listing {
    pub(super) fn new(client: Client, resource: ApiResource, requests: Request, params: ListParams) -> Self {
        Self { client, resource, requests, params, page: None, version: None }
    }

    pub async fn next(&mut self) -> kube::Result<Option<Raw>> {
        while self.version.is_none() {
            let page = match &mut self.page {
                Some(page) => page,
                None => {
                    let mut request = self.requests.list(&self.params).map_err(Error::BuildRequest)?;
                    if self.params.limit.is_none() {
                        // A connection keeps the buffer that a long answer has grown, and a watch would hold it for good.
                        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    let body = match self.client.request_stream(request).await {
                        Ok(body) => body,
                        Err(error) => return Err(unless_absent(error, &self.client, &self.resource).await),
                    };
                    self.page.insert(Page::open(Box::pin(body)).await.map_err(broken)?)
                }
            };
            if let Some(raw) = page.next().await.map_err(broken)? {
                return Ok(Some(raw));
            }

            let meta = page.metadata().await.map_err(broken)?;
            self.page = None;
            self.params.continue_token = meta.continue_.filter(|token| !token.is_empty());
            if self.params.continue_token.is_none() {
                let version = meta.resource_version.filter(|version| !version.is_empty());
                self.version = Some(version.ok_or_else(|| broken(std::io::Error::other("the list has no version")))?);
            }
        }
        Ok(None)
    }
}

fn broken(error: std::io::Error) -> Error {
    Error::ReadEvents(error)
}
