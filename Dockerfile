# Two targets: controller (the default) and reporter. The binaries are static, so the runtime base can be empty.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --path . --root /out \
    --target "$(rustc --print host-tuple)" --bin node-readiness-controller --bin readiness-condition-reporter

FROM ${RUNTIME_IMAGE} AS reporter
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/readiness-condition-reporter /reporter
USER 65532:65532
ENTRYPOINT ["/reporter"]

FROM ${RUNTIME_IMAGE} AS controller
COPY --from=build /out/bin/node-readiness-controller /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
