fn main() -> std::process::ExitCode {
    node_readiness_controller::run_reporter()
}
