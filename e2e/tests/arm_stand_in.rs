//! A loopback stand-in for Azure Resource Manager and the token endpoint, over TLS.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::serve_tls;

pub const GROUP: &str = "/subscriptions/11111111-2222-3333-4444-555555555555/resourceGroups/rg";
pub const TOKEN_PREFIX: &str = "SECRET-token-";

#[derive(Clone)]
pub enum Reply {
    Json(Value),
    Text(u16, String),
    Throttled(u64),
    Hang,
}

#[derive(Default)]
pub struct State {
    /// By call: `cluster`, `pools`, `usages`, `skus`, `subnets`, `hub`, `page2`. Each is given once, except the last.
    pub replies: BTreeMap<&'static str, VecDeque<Reply>>,
    pub calls: Vec<(&'static str, Instant)>,
    pub tokens_issued: usize,
    /// Tokens up to this number have expired.
    pub expired: usize,
}

pub struct StandIn {
    pub origin: String,
    pub certificate: String,
    pub state: Arc<Mutex<State>>,
}

pub fn subnet_id() -> String {
    format!("{GROUP}/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes")
}

pub fn usage(name: &str, used: u32, limit: u32) -> Value {
    json!({"unit": "Count", "currentValue": used, "limit": limit, "name": {"value": name, "localizedValue": name}})
}

pub fn sku(name: &str, family: &str, vcpus: u32) -> Value {
    let capabilities = [("vCPUs", vcpus), ("MemoryGB", vcpus * 4)]
        .map(|(name, value)| json!({"name": name, "value": value.to_string()}));
    json!({"resourceType": "virtualMachines", "name": name, "family": family, "locations": ["eastus"], "locationInfo": [{"location": "eastus", "zones": ["1", "2", "3"]}], "capabilities": capabilities, "restrictions": []})
}

/// A healthy answer to each call, for a subscription whose DSv5 quota has 2 vCPUs left.
pub fn bodies() -> [(&'static str, Value); 5] {
    let pool = json!({"name": "system", "properties": {"count": 1, "vmSize": "Standard_D4s_v5", "maxPods": 30, "mode": "System", "vnetSubnetID": subnet_id()}});
    [
        (
            "cluster",
            json!({"name": "aks", "location": "eastus", "properties": {"nodeResourceGroup": "mc", "networkProfile": {"networkPlugin": "azure"}}}),
        ),
        ("pools", json!({"value": [pool]})),
        (
            "usages",
            json!({"value": [usage("cores", 8, 100), usage("standardDSv5Family", 8, 10), usage("standardDASv5Family", 0, 50)]}),
        ),
        (
            "skus",
            json!({"value": [sku("Standard_D4s_v5", "standardDSv5Family", 4), sku("Standard_D4as_v5", "standardDASv5Family", 4)]}),
        ),
        (
            "subnets",
            json!({"value": [{"id": subnet_id(), "currentValue": 51.0, "limit": 251.0, "unit": "Count", "name": {"value": "SubnetSpace"}}]}),
        ),
    ]
}

impl StandIn {
    pub fn start() -> Self {
        let replies = bodies().into_iter().map(|(call, body)| (call, [Reply::Json(body)].into())).collect();
        let state = Arc::new(Mutex::new(State { replies, ..State::default() }));
        let shared = state.clone();
        let (origin, certificate) = serve_tls(move |stream| drop(answer(BufReader::new(stream), &shared)));
        Self { origin, certificate, state }
    }

    pub fn set(&self, call: &'static str, replies: &[Reply]) {
        self.state.lock().unwrap().replies.insert(call, replies.iter().cloned().collect());
    }

    pub fn calls(&self, call: &str) -> Vec<Instant> {
        self.state.lock().unwrap().calls.iter().filter(|(name, _)| *name == call).map(|(_, at)| *at).collect()
    }
}

fn answer(mut stream: BufReader<impl Read + Write>, state: &Mutex<State>) -> std::io::Result<()> {
    let head: Vec<String> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut form = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut form)?;
    let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return Ok(()) };
    let (status, extra, body) =
        match reply(&mut state.lock().unwrap(), path, header("authorization"), &String::from_utf8_lossy(&form)) {
            Reply::Json(body) => (200, String::new(), body.to_string()),
            Reply::Text(status, text) => (status, String::new(), text),
            Reply::Throttled(seconds) => (429, format!("retry-after: {seconds}\r\n"), String::new()),
            Reply::Hang => (0, String::new(), String::new()),
        };
    if status == 0 {
        std::thread::sleep(Duration::from_secs(60));
        return Ok(());
    }
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\n{extra}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )?;
    stream.get_mut().flush()
}

fn reply(state: &mut State, path: &str, authorization: Option<&str>, form: &str) -> Reply {
    if path == "/tenant/oauth2/v2.0/token" && form.contains("client_assertion=SECRET-assertion") {
        state.tokens_issued += 1;
        return Reply::Json(
            json!({"token_type": "Bearer", "expires_in": 3600, "ext_expires_in": 3600, "access_token": format!("{TOKEN_PREFIX}{}", state.tokens_issued)}),
        );
    }
    let ends = [
        ("managedClusters/aks", "cluster"),
        ("aks/agentPools", "pools"),
        ("locations/eastus/usages", "usages"),
        ("Compute/skus", "skus"),
        ("/net/usages", "subnets"),
        ("/hub/usages", "hub"),
        ("/page2", "page2"),
    ];
    let Some((_, call)) = ends.into_iter().find(|(end, _)| path.ends_with(end)) else {
        return Reply::Text(404, String::new());
    };
    state.calls.push((call, Instant::now()));
    let token = authorization
        .and_then(|value| value.strip_prefix("Bearer ")?.strip_prefix(TOKEN_PREFIX)?.parse::<usize>().ok());
    if token.is_none_or(|number| number <= state.expired) {
        return Reply::Text(
            401,
            json!({"error": {"code": "ExpiredAuthenticationToken", "message": authorization}}).to_string(),
        );
    }
    let queue = state.replies.get_mut(call).unwrap();
    if queue.len() > 1 { queue.pop_front().unwrap() } else { queue[0].clone() }
}
