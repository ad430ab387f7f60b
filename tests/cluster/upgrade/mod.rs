//! Today's build against each earlier release: what a release stored still opens, and what it offered is still there.

mod build;
mod checks;
mod handover;
mod helm;
mod interface;
mod newer_fields;
mod safe_defaults;

use build::Build;

/// The commit of each release. A new release joins the tests by being added here.
const RELEASES: [&str; 3] = ["bd8f476", "52265c0", "ecae616"];

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn a_handover_in_either_direction_moves_no_taint_writes_no_node_and_repeats_no_event() {
    for commit in RELEASES {
        handover::there_and_back(&Build::release(commit), &Build::today());
    }
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn every_flag_metric_event_and_field_of_a_release_is_still_there() {
    let today = interface::of(&Build::today());
    for commit in RELEASES {
        let released = interface::of(&Build::release(commit));
        // CHANGELOG.md has the upgrade step for this one.
        let lost: Vec<_> = released.difference(&today).filter(|name| *name != "crd column Failed").collect();
        assert!(lost.is_empty(), "release {commit} has these, and this build does not: {lost:#?}");
        println!("all {} names of release {commit} are still there", released.len());
    }
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn helm_upgrades_a_release_and_rolls_back_to_it() {
    for commit in RELEASES {
        helm::there_and_back(&Build::release(commit));
    }
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn the_first_release_treats_newer_requirements_as_the_upgrade_page_says() {
    newer_fields::after_a_rollback(&Build::release(RELEASES[0]));
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn stored_boots_and_the_timeout_label_come_through_the_first_release_whole() {
    newer_fields::boots_there_and_back(&Build::release(RELEASES[0]));
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn results_of_checks_and_the_count_of_replacements_come_through_each_release_whole() {
    let (before_checks, with_checks) = RELEASES.split_at(2);
    for commit in before_checks {
        // Such a release takes `timeoutAction: Replace` for an invalid spec, and so it leaves that rule's nodes alone.
        checks::there_and_back(&Build::release(commit), ("False", "InvalidSpec"));
    }
    for commit in with_checks {
        checks::there_and_back(&Build::release(commit), ("True", "Enforcing"));
    }
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn a_passed_a_failed_and_a_running_check_of_format_5_become_results() {
    checks::from_format_5(&Build::release(RELEASES[2]));
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn the_upgrade_to_safe_defaults_lifts_only_the_taints_that_the_changelog_names() {
    safe_defaults::only_useless_holds_end(&Build::release(RELEASES[1]), &Build::today());
}

#[test]
#[ignore = "builds earlier releases; `make test-upgrade` runs it"]
fn a_rollback_from_safe_defaults_goes_as_the_upgrade_page_says_and_loses_nothing_stored() {
    safe_defaults::there_and_back(&Build::release(RELEASES[1]));
}
