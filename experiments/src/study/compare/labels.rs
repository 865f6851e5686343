//! The few settings that tell groups apart.

use std::collections::HashMap;

use super::settings::Settings;

/// Stands for the value of a key that a map lacks.
const UNSET: &str = "unset";

/// For each group, the paths and values in which it differs from another.
///
/// A setting is compared only between groups that agree on all that holds it: `agent=Dqn` and
/// `agent=Ppo` say enough, without each field that only one of them has.
pub(super) fn distinguishing(groups: &[&Settings]) -> Vec<Vec<(String, String)>> {
    let tables: Vec<HashMap<&str, &str>> = (groups.iter())
        .map(|group| group.0.iter().map(|(path, value)| (path.as_str(), value.as_str())).collect())
        .collect();
    let mut paths: Vec<&str> = Vec::new();
    for (path, _) in groups.iter().flat_map(|group| &group.0) {
        if !paths.contains(&path.as_str()) {
            paths.push(path);
        }
    }
    let mut shown = vec![Vec::new(); groups.len()];
    for path in paths {
        let mut peers: HashMap<Vec<Option<&&str>>, Vec<usize>> = HashMap::new();
        for (index, table) in tables.iter().enumerate() {
            let holders = path.match_indices('.').map(|(end, _)| table.get(&path[..end]));
            peers.entry(holders.collect()).or_default().push(index);
        }
        let value = |index: usize| tables[index].get(path).copied().unwrap_or(UNSET);
        for peers in peers.values() {
            if peers.iter().any(|&peer| value(peer) != value(peers[0])) {
                peers
                    .iter()
                    .for_each(|&peer| shown[peer].push((path.to_owned(), value(peer).to_owned())));
            }
        }
    }
    shown
}
