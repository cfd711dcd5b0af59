//! Tells clients' subscriptions from the daemon's own.

use serde_json::Value;

/// For each subscription of a client in a `STATUS`, its connection's id. Later connections have higher ones.
pub fn subscribers(status: &Value) -> Vec<u64> {
    let listed = |key: &str| status[key].as_array().unwrap().iter();
    let is_daemons = |connection: &&Value| matches!(connection["door"].as_str(), Some("action" | "link" | "multicast"));
    let clients: Vec<&Value> = listed("connections").filter(|own| !is_daemons(own)).map(|own| &own["id"]).collect();
    let ids = listed("subscriptions").map(|own| &own["connection"]).filter(|id| clients.contains(id));
    ids.map(|id| id.as_u64().unwrap()).collect()
}
