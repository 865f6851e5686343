//! Matching a name that was typed against those that are allowed.

/// The allowed name that `typed` is, in any letter case. `kind` says what the names are.
pub(super) fn find(
    kind: &str,
    typed: &str,
    allowed: &[&'static str],
) -> Result<&'static str, String> {
    let exact = allowed.iter().find(|name| **name == typed);
    let found = exact.or_else(|| allowed.iter().find(|name| name.eq_ignore_ascii_case(typed)));
    found.copied().ok_or_else(|| match allowed {
        [] => format!("unknown {kind} `{typed}`; there are none here"),
        _ => format!(
            "unknown {kind} `{typed}`;{} allowed: {}",
            suggestion(typed, allowed),
            list(allowed)
        ),
    })
}

/// ` did you mean ...?`, or nothing if no name is close.
pub(super) fn suggestion(typed: &str, allowed: &[&str]) -> String {
    const LEAST_SIMILARITY: f64 = 0.55;
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let similarity = |name: &str| {
        let name = name.to_lowercase();
        let overlaps =
            typed.len().min(name.len()) > 2 && (name.contains(&typed) || typed.contains(&name));
        let score = strsim::normalized_damerau_levenshtein(&typed, &name);
        if overlaps { score.max(LEAST_SIMILARITY) } else { score }
    };
    let best = allowed.iter().rev().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let best = best.filter(|name| similarity(name) >= LEAST_SIMILARITY);
    best.map_or_else(String::new, |name| format!(" did you mean `{name}`?"))
}

pub(super) fn list(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
