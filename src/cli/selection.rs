//! The objects that a command is asked about, as kubectl names them.

#[derive(clap::Args)]
pub struct Scope {
    /// The namespace; the context's by default, or all of them with -f
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

pub struct Selection {
    pub namespace: Option<String>,
    /// A kind in lower case, or `ANY_KIND`, and a name.
    pub target: Option<(String, String)>,
}

pub const ANY_KIND: &str = "workload";

impl Selection {
    /// `default_kind` is that of a bare name.
    pub fn new(scope: &Scope, default_namespace: Option<&str>, target: Option<&str>, default_kind: &str) -> Self {
        let target = target.map(|target| {
            let (kind, name) = target.split_once('/').unwrap_or((default_kind, target));
            let kind = kind.split('.').next().unwrap_or(kind).to_lowercase();
            let full = match kind.as_str() {
                "po" => "pod",
                "deploy" => "deployment",
                "sts" => "statefulset",
                "ds" => "daemonset",
                "rs" => "replicaset",
                "cj" => "cronjob",
                other => other.strip_suffix('s').unwrap_or(other),
            };
            (full.to_owned(), name.to_owned())
        });
        let namespace = scope.namespace.as_deref().or(default_namespace).filter(|_| !scope.all_namespaces);
        Self { namespace: namespace.map(str::to_owned), target }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }

    /// `names` are an object and its owners, each with its kind.
    pub fn includes(&self, namespace: &str, names: &[(&str, &str)]) -> bool {
        let is_named = |(kind, name): &(String, String)| {
            names.iter().any(|own| (kind == ANY_KIND || own.0.eq_ignore_ascii_case(kind)) && own.1 == name)
        };
        self.covers(namespace) && self.target.as_ref().is_none_or(is_named)
    }

    pub fn place(&self) -> String {
        self.namespace.as_ref().map_or_else(|| "any namespace".to_owned(), |namespace| format!("namespace {namespace}"))
    }
}
