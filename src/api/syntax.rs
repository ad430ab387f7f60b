//! Kubernetes' grammar for names, labels, durations, times and quantities.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// Only rules use this prefix, so every taint under it is ours.
pub const OWN_PREFIX: &str = "readiness.k8s.io/";

/// The prefixes of the taints that a rule may add. The last three are here because a managed Cluster Autoscaler knows
/// no other taints to be temporary. Other controllers use those too.
pub const MANAGED_PREFIXES: [&str; 4] = [
    OWN_PREFIX,
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
];

/// Kubernetes, Karpenter and Cluster API cordon, drain and set up nodes with taints under these domains and their
/// subdomains. No rule may lift one, unless it is under a managed prefix.
pub const RESERVED_DOMAINS: [&str; 3] = ["kubernetes.io", "karpenter.sh", "cluster.x-k8s.io"];

/// A time in a rule must be before this. The API server takes a few later ones than the date library does.
pub const END_OF_TIME: &str = "9999-01-01T00:00:00Z";

pub fn is_managed_key(key: &str) -> bool {
    MANAGED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

pub fn is_reserved_key(key: &str) -> bool {
    RESERVED_DOMAINS.iter().any(|domain| is_under(domain, key))
}

/// Whether the resource is one that a device plugin could advertise, unlike `cpu` or `hugepages-2Mi`.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !is_under("kubernetes.io", name)
}

/// Whether the prefix of a qualified name is this domain or one of its subdomains.
fn is_under(domain: &str, name: &str) -> bool {
    let rest = name.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether the text is not empty, is alphanumeric at both ends, and has only those characters and `-_.` inside.
pub fn has_name_characters(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && has_name_characters(text))
}

pub fn is_dns_subdomain(text: &str) -> bool {
    let is_label = |label: &str| has_name_characters(label) && !label.contains(|c: char| c == '_' || c.is_uppercase());
    text.len() <= 253 && text.split('.').all(is_label)
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Parses a Go duration with no sign. kube's parser alone would read `""` as zero and exceed Go's range.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let duration = Duration::from(text.parse::<kube::core::Duration>().ok()?);
    i64::try_from(duration.as_nanos()).is_ok().then_some(duration)
}

/// Parses a time such as `2026-01-02T15:04:05Z`.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| END_OF_TIME.parse().is_ok_and(|end: Timestamp| *time < end))
}

/// Parses a quantity that is not negative, to 15 digits. Equal amounts compare equal, however they are written.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(text.len()));
    let power =
        |suffixes: &[&str], lowest| suffixes.iter().zip(lowest..).find(|(known, _)| **known == suffix).map(|p| p.1);
    if let Some(power) = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1) {
        return Some(number.parse::<f64>().ok()? * 1024_f64.powi(power));
    }
    let exponent = match power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3) {
        Some(power) => 3 * power,
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok().filter(|exponent| (-99..=99).contains(exponent))?,
    };
    // Multiplying by a power of ten would round a second time.
    format!("{number}e{exponent}").parse().ok()
}

/// Parses `"10%"` as 10. The number must be from 0 to 100.
pub fn parse_percentage(text: &str) -> Option<usize> {
    let percent: usize = text.strip_suffix('%')?.parse().ok()?;
    (percent <= 100 && text == format!("{percent}%")).then_some(percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualified_names() {
        for name in ["a", "A_b.c-9", "example.com/a", "k8s.io/A"] {
            assert!(is_qualified_name(name), "{name}");
        }
        for name in ["", "/a", "a/", "a/b/c", "Example.com/a", "a_b/c", "-a", "a b", "é", "a..b/c", &"a".repeat(64)] {
            assert!(!is_qualified_name(name), "{name}");
        }
    }

    #[test]
    fn quantities() {
        let equal = [("1100m", "1.1"), ("+1.5Gi", "1610612736"), ("1E", "1e18"), (".1Ki", "102400m"), ("2.", "2E-0")];
        for (one, other) in equal {
            assert_eq!(parse_quantity(one).unwrap(), parse_quantity(other).unwrap(), "{one}");
        }
        assert!(parse_quantity("1T") < parse_quantity("1000000000001") && parse_quantity("1G") < parse_quantity("1Gi"));
        for text in ["", ".", "Gi", "-1", "1K", "1gi", "1 Gi", "1e", "1e1.5", "1e100", "1.2.3", "inf", "1é"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }

    #[test]
    fn durations() {
        assert_eq!(parse_duration("1m30s"), Some(Duration::from_secs(90)));
        assert_eq!(parse_duration("0"), Some(Duration::ZERO));
        assert_eq!(parse_duration(".5s"), Some(Duration::from_millis(500)));
        for text in ["", "5", "-1s", "1d", "s", "99999999999h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
