//! Every way in which the pod of a check can end, by its status alone.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::policy::{
    requirements::{
        pod_outcome::{AsMade, Stage},
        pod_status::PodStatus,
    },
    time::Moment,
};

/// The pod starts at the epoch, and has 100 s.
fn at(seconds: i64) -> Moment {
    Moment(seconds * 1000)
}

fn ended(name: &str, code: i32, seconds: i64) -> Value {
    json!({"name": name, "state": {"terminated": {"exitCode": code, "startedAt": at(1), "finishedAt": at(seconds)}}})
}

fn running(name: &str, since: i64) -> Value {
    json!({"name": name, "state": {"running": {"startedAt": at(since)}}})
}

fn waiting(name: &str, reason: &str) -> Value {
    json!({"name": name, "state": {"waiting": {"reason": reason}}})
}

/// The same container with more fields in its `terminated`.
fn saying(mut container: Value, fields: Value) -> Value {
    json_patch::merge(&mut container, &json!({"state": {"terminated": fields}}));
    container
}

fn pod(phase: &str, containers: &[Value]) -> Value {
    json!({"phase": phase, "startTime": at(0), "containerStatuses": containers})
}

fn with(mut status: Value, field: &str, value: Value) -> Value {
    status[field] = value;
    status
}

fn late(containers: &[Value]) -> Value {
    with(pod("Failed", containers), "reason", json!("DeadlineExceeded"))
}

/// The template has the containers `test` and `helper`, the init container `prepare`, and the native sidecar `native`.
fn judged(status: &Value) -> String {
    let made = AsMade {
        created: at(0),
        timeout: Some(Duration::from_secs(100)),
        containers: vec!["test", "helper", "prepare"],
    };
    match PodStatus::deserialize(status).unwrap().stage(&made) {
        Stage::Ended(outcome) => format!("{:?}: {}", outcome.kind, outcome.ending.describe()),
        Stage::Running { if_overdue, .. } => format!("Running, and at the timeout {:?}", if_overdue.unwrap().kind),
        Stage::Pending(Some(obstacle)) => format!("Pending, {:?}: {}", obstacle.kind, obstacle.words),
        other => format!("{other:?}"),
    }
}

#[track_caller]
fn assert_judged<const N: usize>(cases: [(Value, &str); N]) {
    for (status, expected) in cases {
        assert!(judged(&status).starts_with(expected), "{status}: {}", judged(&status));
    }
}

#[test]
fn a_pod_that_has_not_started_says_what_is_in_its_way() {
    let unscheduled = json!([{"type": "PodScheduled", "status": "False", "message": "no GPU"}]);
    assert_judged([
        (json!({}), "Pending(None)"),
        (json!({"conditions": unscheduled}), "Pending, Unschedulable: Unschedulable: no GPU"),
        (pod("Pending", &[waiting("test", "ContainerCreating")]), "Pending(None)"),
        (pod("Pending", &[waiting("test", "ErrImagePull")]), "Pending, Other: ErrImagePull"),
        (pod("Pending", &[waiting("test", "CreateContainerConfigError")]), "Pending, Other"),
        (pod("Pending", &[waiting("test", "CreateContainerError")]), "Pending, CannotStart"),
    ]);
}

#[test]
fn the_exit_code_of_the_test_decides() {
    let exiting = |code| pod("Failed", &[ended("test", code, 9)]);
    let (lost, wrong_processor) =
        (json!({"reason": "ContainerStatusUnknown"}), json!({"message": "exec /t: exec format error"}));
    assert_judged([
        (
            pod("Succeeded", &[saying(ended("test", 0, 9), json!({"message": "9 TFLOPS\n"}))]),
            "Passed: ended with exit code 0: 9 TFLOPS",
        ),
        (pod("Succeeded", &[ended("test", 0, 101)]), "Passed"),
        (exiting(3), "Failed: ended with exit code 3"),
        (pod("Failed", &[saying(ended("test", 137, 9), json!({"reason": "OOMKilled"}))]), "Failed"),
        (pod("Running", &[running("test", 1), ended("helper", 2, 9)]), "Failed: ended with exit code 2"),
        (
            with(
                pod("Failed", &[saying(ended("test", 137, 9), lost.clone())]),
                "initContainerStatuses",
                json!([ended("prepare", 2, 5)]),
            ),
            "Failed: ended with exit code 2",
        ),
        (pod("Failed", &[ended("from-an-earlier-release", 3, 9)]), "Failed"),
        (exiting(75), "NotTheMachine: could not test"),
        (exiting(126), "PerhapsTheMachine"),
        (exiting(127), "PerhapsTheMachine"),
        (pod("Failed", &[saying(ended("test", 255, 9), wrong_processor)]), "PerhapsTheMachine"),
        (
            pod("Failed", &[saying(ended("test", 128, 9), json!({"reason": "StartError"}))]),
            "PerhapsTheMachine: could not be run (StartError)",
        ),
        (pod("Failed", &[saying(ended("test", 255, 9), json!({"reason": "Unknown"}))]), "PerhapsTheMachine"),
        (pod("Failed", &[saying(ended("test", 137, 9), lost)]), "PerhapsTheMachine: was lost"),
    ]);
}

#[test]
fn a_pod_that_the_kubelet_stops_or_refuses_has_not_failed() {
    let evicted = |status| with(status, "conditions", json!([{"type": "DisruptionTarget", "status": "True"}]));
    assert_judged([
        (evicted(pod("Succeeded", &[ended("test", 0, 9)])), "NotTheMachine"),
        (evicted(pod("Failed", &[ended("test", 143, 9)])), "NotTheMachine"),
        (evicted(pod("Running", &[ended("test", 0, 9), running("injected", 1)])), "Running"),
        (with(pod("Failed", &[ended("test", 137, 9)]), "reason", json!("Evicted")), "NotTheMachine"),
        (with(pod("Failed", &[]), "reason", json!("UnexpectedAdmissionError")), "PerhapsTheMachine: was refused"),
    ]);
}

#[test]
fn a_sidecar_neither_keeps_a_test_from_passing_nor_makes_it_fail() {
    let with_init = |status, init| with(status, "initContainerStatuses", json!([init]));
    let sidecar = "NotTheMachine: has a container injected that is not part of the test, and that failed. A sidecar must be a native one";
    assert_judged([
        (pod("Running", &[running("injected", 1), ended("test", 0, 9)]), "Passed"),
        (pod("Pending", &[waiting("injected", "ErrImagePull"), ended("test", 0, 9)]), "Passed"),
        (late(&[ended("injected", 137, 101), ended("test", 0, 9)]), "Passed"),
        (pod("Failed", &[ended("injected", 1, 10), ended("test", 0, 9)]), "Passed"),
        (with_init(pod("Succeeded", &[ended("test", 0, 9)]), ended("native", 143, 9)), "Passed"),
        (pod("Running", &[running("injected", 1), ended("test", 3, 9)]), "Failed: ended with exit code 3"),
        (late(&[ended("injected", 137, 101), ended("test", 3, 9)]), "Failed: ended with exit code 3"),
        (with_init(pod("Failed", &[ended("test", 3, 9)]), ended("native", 143, 9)), "Failed: ended with exit code 3"),
        (pod("Running", &[ended("injected", 1, 5), running("test", 1)]), sidecar),
        (pod("Failed", &[ended("injected", 1, 5), ended("test", 3, 9)]), sidecar),
        (pod("Failed", &[ended("injected", 1, 9), ended("test", 0, 9)]), sidecar),
        (with_init(pod("Failed", &[waiting("test", "PodInitializing")]), ended("injected", 1, 5)), sidecar),
    ]);
}

#[test]
fn a_timeout_fails_only_a_test_that_had_its_time_and_did_not_end() {
    let started_at = |seconds| saying(ended("test", 137, 101), json!({"startedAt": at(seconds)}));
    let (timeout, sidecar) =
        ("Failed: did not end within 1m40s", "NotTheMachine: timed out after its first container had succeeded");
    assert_judged([
        (late(&[ended("test", 137, 101)]), timeout),
        (late(&[running("test", 1)]), timeout),
        (late(&[started_at(50)]), timeout),
        (late(&[started_at(51)]), "NotTheMachine: took 51s of its 1m40s to start"),
        // A test can exit with 0 when it is told to stop.
        (late(&[ended("test", 0, 100)]), timeout),
        (late(&[ended("test", 0, 100), ended("injected", 137, 130)]), timeout),
        (pod("Running", &[ended("test", 0, 100), running("injected", 1)]), "Running, and at the timeout Failed"),
        (late(&[ended("helper", 137, 101), ended("test", 0, 9)]), sidecar),
        (late(&[ended("helper", 0, 9), ended("test", 137, 101)]), timeout),
        (pod("Running", &[running("helper", 1), ended("test", 0, 9)]), "Running, and at the timeout NotTheMachine"),
        (pod("Running", &[running("test", 1)]), "Running, and at the timeout Failed"),
        (pod("Running", &[running("test", 51)]), "Running, and at the timeout NotTheMachine"),
        (
            late(&[waiting("test", "ImagePullBackOff")]),
            "NotTheMachine: did not start within the timeout (ImagePullBackOff)",
        ),
        (late(&[waiting("test", "CreateContainerError")]), "PerhapsTheMachine"),
        (
            with(
                late(&[waiting("test", "PodInitializing")]),
                "initContainerStatuses",
                json!([ended("prepare", 143, 101)]),
            ),
            "NotTheMachine",
        ),
    ]);
}
