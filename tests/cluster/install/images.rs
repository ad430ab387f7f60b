//! What `make image` asks of each builder. A script stands in for the builder, and prints its arguments.

use super::*;

#[test]
fn an_image_is_for_both_processors_where_the_builder_can_keep_both() {
    let scratch = Scratch::new();
    let build = |version: &str, store: &str, arguments: &[&str]| {
        let script = format!(r#"case $1 in --version) echo {version};; info) echo {store};; build) echo "$@";; esac"#);
        let builder = format!("CONTAINER_TOOL=sh {}", scratch.write("builder", script));
        let output = run(tool("make").args(["--silent", "IMG=i:1", &builder]).args(arguments), b"");
        assert_eq!(output.code, 0, "{output:?}");
        let label = concat!(" --label org.opencontainers.image.version=", env!("CARGO_PKG_VERSION"));
        let (before, after) = output.stdout.trim().split_once(label).unwrap();
        (format!("{before}{after}"), output.stderr.contains("only for its own"))
    };
    let both = "build --platform linux/amd64,linux/arm64";
    let own =
        format!("--build-arg BUILDPLATFORM=linux/{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" });
    let cases = [
        (
            build("Docker", "io.containerd.snapshotter.v1", &["image"]),
            format!("{both} --target controller --tag i:1 ."),
            false,
        ),
        (build("buildah", "", &["reporter-image"]), format!("{both} {own} --target reporter --manifest i:1 ."), false),
        (
            build("Docker", "overlay2", &["image", "BUILD_FLAGS=--pull"]),
            "build --pull --target controller --tag i:1 .".to_owned(),
            true,
        ),
        (
            build("podman", "", &["image", "PLATFORMS=linux/arm64"]),
            format!("build --platform linux/arm64 {own} --target controller --tag i:1 ."),
            false,
        ),
    ];
    for (found, arguments, is_warned) in cases {
        assert_eq!(found, (arguments, is_warned));
    }
}
