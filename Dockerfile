# The builder needs cargo, a C compiler with a static libc, and CA roots. glibc is what the benchmarks measure.
ARG BUILDER=rust:1.95-bookworm
ARG BASE=scratch

FROM ${BUILDER} AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY e2e e2e
# Naming the target keeps the static flag away from build scripts and macros.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin provdiag --target "$target" \
 && mkdir -p /out/etc/ssl/certs \
 && cp "target/$target/release/provdiag" /out/ \
 && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/

FROM ${BASE}
COPY --from=build /out/ /
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/provdiag"]
CMD ["run"]
