//! Who would put an object's old value back.

use crate::name::Name;
use crate::objects::Meta;

#[derive(Clone, Debug, PartialEq)]
pub enum Tool {
    Aks,
    ArgoCd,
    Flux,
    Helm,
    /// The controller of an object of this kind.
    Operator(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub tool: Tool,
    /// Of the release, application or owning object, where it is known.
    pub name: Option<Name>,
}

impl Owner {
    /// Argo CD and Flux render charts, whose objects bear Helm's label too, so they come first.
    pub(super) fn of(meta: &Meta) -> Option<Self> {
        let label = |key: &str| meta.label(key).cloned();
        let is = |key: &str, value: &str| meta.label(key).is_some_and(|own| own == value);
        let was_written_by = |manager: &str| meta.stamps.iter().any(|stamp| stamp.manager.starts_with(manager));
        let (instance, release) = (label("app.kubernetes.io/instance"), meta.annotations.helm_release.clone());

        let tracked = meta.annotations.argo_tracking_id.as_ref().and_then(|id| id.split(':').next()).map(Name::from);
        let application = tracked.or(label("argocd.argoproj.io/instance"));
        let of_flux = label("helm.toolkit.fluxcd.io/name").or(label("kustomize.toolkit.fluxcd.io/name"));

        let (tool, name) =
            if is("kubernetes.azure.com/managedby", "aks") || is("addonmanager.kubernetes.io/mode", "Reconcile") {
                (Tool::Aks, None)
            } else if let Some(owner) = meta.owner().filter(|owner| owner.controller && owner.could_exist()) {
                (Tool::Operator(owner.kind.clone()), Some(owner.name.clone()))
            } else if application.is_some() || was_written_by("argocd") {
                (Tool::ArgoCd, application.or(instance))
            } else if of_flux.is_some() {
                (Tool::Flux, of_flux)
            } else if release.is_some() || is("app.kubernetes.io/managed-by", "Helm") {
                (Tool::Helm, release.or(instance))
            } else {
                return None;
            };
        Some(Self { tool, name })
    }
}
