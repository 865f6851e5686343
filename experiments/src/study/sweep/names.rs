//! What a sweep calls its configurations and their folders.

const LONGEST_STEM: usize = 120;

/// Paths with their values, for people.
pub(super) fn label(settings: &[(String, String)]) -> String {
    let parts = settings.iter().map(|(path, value)| format!("{}={value}", path.escape_debug()));
    parts.collect::<Vec<_>>().join(", ")
}

/// The part of a folder's name that comes before the seed.
///
/// It follows from the settings alone and not from their order, so that a sweep can be added to.
/// It means nothing to a shell or a file system; a checksum stands in for what that leaves out.
pub(super) fn stem(settings: &[(String, String)]) -> String {
    let mut parts: Vec<_> =
        settings.iter().map(|(path, value)| format!("{path}={value},")).collect();
    parts.sort();
    let whole = parts.concat();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let plain = |text: &str| {
        let words = text.split(|c| !is_plain(c)).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_")
    };
    let mut parts: Vec<_> =
        settings.iter().map(|(path, value)| format!("{}={},", plain(path), plain(value))).collect();
    parts.sort();
    let mut stem = parts.concat();
    if stem != whole || stem.len() > LONGEST_STEM {
        stem.truncate(LONGEST_STEM - 10);
        stem = format!("{}-{:08x},", stem.trim_end_matches(','), crc32fast::hash(whole.as_bytes()));
    }
    stem
}

pub(super) fn folder(stem: &str, seed: u64) -> String {
    format!("{stem}seed={seed}")
}

#[test]
fn names_are_distinct_and_legal_on_windows() {
    let values = [r#""a""#, r#""A""#, r#""a.""#, r#""a:b*?<>|""#, r#""a\\b/c""#, "[1, 2]", "nul"];
    let names = values.map(|value| folder(&stem(&[("env.args.con".into(), value.into())]), 1));
    let distinct =
        std::collections::HashSet::<_>::from_iter(names.iter().map(|it| it.to_lowercase()));
    assert_eq!(distinct.len(), names.len());
    assert!(!names.concat().contains(['<', '>', ':', '"', '/', '\\', '|', '?', '*', ' ']));
}
