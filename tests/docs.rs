//! Every link in the docs leads somewhere, and so does each alert's runbook.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::{fs, path::Path};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_')).collect()
}

#[track_caller]
fn assert_leads_somewhere(page: &Path, link: &str) {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    assert!(target.exists(), "{link} in {}", page.display());
    let has_heading =
        || fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
    assert!(wanted.is_empty() || has_heading(), "{link} in {}", page.display());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let files = [ROOT.to_owned(), format!("{ROOT}/docs"), format!("{ROOT}/docs/guides")]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages =
        files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let mut links = 0;
    for page in pages {
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            assert_leads_somewhere(&page, rest.split_once(')').unwrap().0);
            links += 1;
        }
    }
    assert!(links > 50);
}

#[test]
fn each_alert_links_to_its_own_entry() {
    let alerts = fs::read_to_string(format!("{ROOT}/config/components/monitoring/alerts.yaml")).unwrap();
    let alerts: Vec<_> = alerts.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        let link = format!("docs/troubleshooting.md#{}", anchor(alert.lines().next().unwrap()));
        assert!(alert.contains(&format!("runbook_url: {link}\n")), "{alert}");
        assert_leads_somewhere(&Path::new(ROOT).join("README.md"), &link);
    }
}
