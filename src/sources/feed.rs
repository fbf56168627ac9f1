//! Where one source's objects are, and the ways to list and watch them.

use kube::api::{ApiResource, DynamicObject, ListParams, VersionMatch};
use kube::core::Request;
use kube::{Client, Resource};

use super::kubernetes::Source;
use super::listing::Listing;
use super::resume::Watch;
use crate::api::{ProvisioningDiagnosis, ProvisioningIncident};
use crate::objects::Kind;

const PAGE_SIZE: u32 = 500;

pub struct Feed {
    pub source: Source,
    client: Client,
    resource: ApiResource,
    path: String,
}

impl Feed {
    pub fn new(client: &Client, source: Source, controller_namespace: &str) -> Self {
        let resource = match source.kind() {
            Some(kind) => kind.api_resource(),
            None if source == Source::Incidents => ApiResource::erase::<ProvisioningIncident>(&()),
            None => ApiResource::erase::<ProvisioningDiagnosis>(&()),
        };
        let namespace = match source {
            Source::Kind(Kind::ConfigMap) => Some("kube-system"),
            Source::Memory | Source::Changes => Some(controller_namespace),
            _ => None,
        };
        Self { source, client: client.clone(), path: DynamicObject::url_path(&resource, namespace), resource }
    }

    pub fn list_in_pages(&self) -> Listing {
        self.list(ListParams::default().limit(PAGE_SIZE))
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        let own = |kind: Kind| DynamicObject::url_path(&kind.api_resource(), Some(namespace));
        Self { path: self.source.kind().map_or(self.path, own), ..self }
    }

    /// From the API server's cache, which spares etcd and may lag, though not behind `known`. It comes as one answer,
    /// within the API server's time limit for a request. Events have no such cache.
    pub fn list_from_cache(&self, known: Option<&str>) -> Listing {
        if self.source == Source::Kind(Kind::Event) {
            return self.list_in_pages();
        }
        self.list(ListParams::default().at(known.unwrap_or("0")).matching(VersionMatch::NotOlderThan))
    }

    fn list(&self, params: ListParams) -> Listing {
        let params = params.fields(&self.source.field_selector());
        Listing::new(self.client.clone(), self.resource.clone(), Request::new(&self.path), params)
    }

    pub fn watch_from(&self, version: &str) -> Watch {
        Watch::resume(self.client.clone(), &self.path, &self.source.field_selector(), version)
    }
}
