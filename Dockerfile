# Two targets: controller (the default) and reporter. The binaries are static, so the runtime base can be empty.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

# The compiler always runs on the builder's own processor, so a build for another one needs no emulation.
FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS build
ARG TARGETARCH
# This puts the list of crates in each binary, where a scanner of images finds it.
RUN cargo install --locked cargo-auditable@0.7.7
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
# Naming the target keeps the flags away from procedural macros, which cannot be static.
RUN set -e; \
    target=$(rustc --print host-tuple); \
    flags="-C target-feature=+crt-static"; \
    cpu=$(echo "$TARGETARCH" | sed 's/amd64/x86_64/; s/arm64/aarch64/'); \
    if [ "$cpu" != "$(uname -m)" ]; then \
        target=$cpu-unknown-linux-gnu; \
        flags="$flags -C linker=$cpu-linux-gnu-gcc"; \
        rustup target add "$target"; \
        apt-get update; \
        apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi; \
    RUSTFLAGS=$flags cargo auditable install --locked --path . --root /out --target "$target" \
        --bin node-readiness-controller --bin readiness-condition-reporter

FROM ${RUNTIME_IMAGE} AS reporter
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/readiness-condition-reporter /reporter
USER 65532:65532
ENTRYPOINT ["/reporter"]

FROM ${RUNTIME_IMAGE} AS controller
COPY --from=build /out/bin/node-readiness-controller /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
