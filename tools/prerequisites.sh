# shellcheck shell=sh disable=SC2154
# What ./dev needs on a machine, and how it gets what is missing. ./dev reads this file, and has set $root.

say() { echo "dev: $*" >&2; }
fail() { say "$*" && exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }

# need GROUP...: installs whatever those groups lack, and Rust.
need() {
    missing='' apt_packages='' brew_packages=''
    for group in "$@"; do "check_$group"; done
    [ -z "$missing" ] || install_packages
    install_rust
}

# lacks WHAT APT_PACKAGES BREW_PACKAGES
lacks() {
    missing="${missing:+$missing, }$1" apt_packages="$apt_packages $2" brew_packages="$brew_packages $3"
}

# librdkafka and the cryptography are compiled from C.
check_compilers() {
    { has cc && has c++ && has make && has perl; } || lacks "C and C++ compilers, make and perl" "build-essential perl" ""
    has curl || lacks curl "curl ca-certificates" curl
    has pkg-config || lacks pkg-config pkg-config pkgconf
    pkg-config --exists openssl 2>/dev/null || lacks "OpenSSL's headers" libssl-dev openssl@3
    pkg-config --exists zlib 2>/dev/null || lacks "zlib's headers" zlib1g-dev ""
}

check_servers() {
    ! has brew || export HOMEBREW_PREFIX="${HOMEBREW_PREFIX:-$(brew --prefix)}"
    has_postgres || lacks "PostgreSQL 15 or later" postgresql postgresql@18
    has_java || lacks "Java 17 or later" default-jre-headless openjdk
    [ -n "${KAFKA_HOME-}" ] || has mvn || lacks "Maven, which fetches Kafka" maven maven
    has pgrep || lacks pgrep procps ""
}

check_testers() {
    has jq || lacks jq jq jq
    has chromedriver || lacks "Chromium and its driver" "chromium chromium-driver" "google-chrome chromedriver"
}

check_linters() {
    has shellcheck || lacks ShellCheck shellcheck shellcheck
    has tsc || lacks "TypeScript, which checks the pages' scripts" node-typescript typescript
}

check_peers() {
    PATH=$PATH:/usr/sbin
    has haproxy || lacks HAProxy haproxy haproxy
    has nginx || lacks nginx nginx-light nginx
    has wrk || lacks wrk wrk wrk
}

has_postgres() {
    for initdb in initdb /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb \
        /opt/homebrew/opt/postgresql@*/bin/initdb /usr/local/opt/postgresql@*/bin/initdb; do
        [ "$(major_version "$initdb")" -lt 15 ] || return 0
    done
    return 1
}

has_java() {
    for java in "${JAVA_HOME-}/bin/java" java "${HOMEBREW_PREFIX-}/opt/openjdk/bin/java"; do
        [ "$(major_version "$java")" -lt 17 ] || return 0
    done
    return 1
}

# The first number that the program gives as its version, or 0.
major_version() {
    { "$1" --version 2>/dev/null || true; echo 0; } | grep -oE '[0-9]+' | sed -n 1p
}

# shellcheck disable=SC2086 # The lists are meant to be split.
install_packages() {
    say "missing: $missing"
    if has apt-get; then
        sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        [ -z "$sudo" ] || has sudo || fail "as root, run: apt-get install$apt_packages"
        say "running: ${sudo:+sudo }apt-get install$apt_packages"
        $sudo apt-get update -qq || say "some package lists are out of date; trying with those at hand"
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $apt_packages >&2
    elif has brew; then
        say "running: brew install$brew_packages"
        brew install $brew_packages >&2
    else
        fail "install those with your package manager, then run this again"
    fi
}

install_rust() {
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    has cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    found=$(rustc --version 2>/dev/null | cut -d. -f2)
    [ "${found:-0}" -lt "${wanted#1.}" ] || return 0

    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    if ! has rustup; then
        say "Rust $wanted or later is missing: installing rustup from rustup.rs, for this user only"
        curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none >&2
        has rustup || fail "install Rust $wanted or later, then run this again"
    fi
    # The user's default toolchain stays as it is.
    export RUSTUP_TOOLCHAIN="$wanted"
    rustup toolchain list | grep -q "^$wanted" && return 0
    say "running: rustup toolchain install $wanted"
    rustup toolchain install "$wanted" --profile minimal >&2
}

install_linters() {
    cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 && return 0
    has rustup || fail "install rustfmt and clippy, then run this again"
    say "running: rustup component add rustfmt clippy"
    rustup component add rustfmt clippy >&2
}
