//! Every link in the docs leads somewhere, and so does each alert's runbook. They follow the version in `Cargo.toml`.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::{
    fs,
    path::{Path, PathBuf},
};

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

fn pages() -> Vec<PathBuf> {
    let folders = ["", "docs", "docs/reference", "docs/contributing"].map(|folder| Path::new(ROOT).join(folder));
    let files = folders.into_iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut links = 0;
    for page in pages() {
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            assert_leads_somewhere(&page, rest.split_once(')').unwrap().0);
            links += 1;
        }
    }
    assert!(links > 50);
}

#[test]
fn each_alert_links_to_its_own_entry() {
    let alerts = read("config/components/monitoring/alerts.yaml");
    let alerts: Vec<_> = alerts.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        let link = format!("docs/runbook.md#{}", anchor(alert.lines().next().unwrap()));
        assert!(alert.contains(&format!("runbook_url: {link}\n")), "{alert}");
        assert_leads_somewhere(&Path::new(ROOT).join("README.md"), &link);
    }
}

#[test]
fn every_page_is_in_an_index() {
    let indexes = ["README.md", "CONTRIBUTING.md", "docs/reference/README.md"].map(read).concat();
    for page in pages().into_iter().filter(|page| page.starts_with(format!("{ROOT}/docs"))) {
        let name = page.file_name().unwrap().display();
        assert!(["/", "("].iter().any(|before| indexes.contains(&format!("{before}{name}"))), "{name}");
    }
}

#[test]
fn every_page_that_a_manifest_or_the_code_names_exists() {
    let mut folders = Vec::from(["config", "src"].map(|folder| Path::new(ROOT).join(folder)));
    let mut named = Vec::new();
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let text = fs::read_to_string(path).unwrap();
            let pages = text.split("docs/").skip(1).filter_map(|rest| rest.split_once(".md"));
            named.extend(pages.map(|(page, _)| page.to_owned()).filter(|page| !page.contains(' ')));
        }
    }
    assert!(named.len() > 20);
    named.iter().for_each(|page| assert!(Path::new(&format!("{ROOT}/docs/{page}.md")).exists(), "{page}"));
}

#[test]
fn the_chart_and_the_changelog_have_the_version_and_no_other_page_spells_it_out() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(read("config/chart/Chart.yaml").ends_with(&format!("\nversion: {version}\nappVersion: {version}\n")));
    assert_eq!(read("CHANGELOG.md").lines().find_map(|line| line.strip_prefix("## ")), Some(version));
    for page in pages().into_iter().filter(|page| !page.ends_with("CHANGELOG.md")) {
        assert!(!fs::read_to_string(&page).unwrap().contains(version), "{}", page.display());
    }
}
