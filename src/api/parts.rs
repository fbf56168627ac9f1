//! What both resources' declarations share.

pub(super) type Definition =
    k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// With no status subresource, one write creates an object whole.
pub(super) fn without_subresources(mut definition: Definition) -> Definition {
    definition.spec.versions.iter_mut().for_each(|version| version.subresources = None);
    definition
}

/// Declares parts of a resource. Empty lists and absent values are left out when written, and any field may be
/// missing when read, so that what one release stored opens in another.
macro_rules! parts {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$field_doc:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[schemars(transform = super::parts::drop_defaults)]
        #[non_exhaustive]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
    )*};
}
pub(super) use parts;

/// The API server would write schema defaults into every stored object.
pub(super) fn drop_defaults(schema: &mut schemars::Schema) {
    let properties = schema.get_mut("properties").and_then(|properties| properties.as_object_mut());
    for property in properties.into_iter().flat_map(|map| map.values_mut()).filter_map(|value| value.as_object_mut()) {
        property.remove("default");
    }
}
