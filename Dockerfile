# One build gives every binary, and one image holds them all. Each container runs one of them.

FROM rust:1.95-bookworm AS build
# `dev` builds sooner and runs slower.
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    binaries="pymusic gateway $(ls services)" \
    && cargo build --locked --workspace --profile "$PROFILE" $(printf -- '--bin %s ' $binaries) \
    && cd "target/$(echo "$PROFILE" | sed 's/^dev$/debug/')" \
    && install -D -t /out $binaries

FROM build AS build-e2e
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo test --locked --workspace --profile "$PROFILE" --test e2e --no-run --message-format json-render-diagnostics >/tmp/built \
    && install "$(grep -o '/src/target/[a-z]*/deps/e2e-[0-9a-f]*"' /tmp/built | tr -d '"' | tail -n 1)" /out/e2e

FROM debian:bookworm-slim AS services
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner of the folder that it is first mounted on.
RUN --mount=source=services,target=/tmp/services \
    useradd --uid 10001 --no-create-home pymusic \
    && install -d -o pymusic /stack /audio /mail \
    && for name in gateway postgres $(ls /tmp/services); do install -d -o pymusic "/secrets/$name"; done
COPY --chmod=755 deploy/health /usr/local/bin/
COPY --from=build /out /usr/local/bin
USER 10001
ENV PYMUSIC_DIR=/stack PYMUSIC_LISTEN=0.0.0.0:8080 PYMUSIC_INTERNAL_LISTEN=0.0.0.0:9000

FROM services AS e2e
# Some tests read the project's own files.
COPY --from=build /src /src
COPY --from=build-e2e /out/e2e /usr/local/bin/
COPY --chmod=755 deploy/run-e2e /usr/local/bin/
WORKDIR /src/e2e
ENV PYMUSIC_E2E_STACK=compose
ENTRYPOINT ["run-e2e"]

# What a plain `docker build` makes.
FROM services
