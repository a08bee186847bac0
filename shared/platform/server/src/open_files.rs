//! The process's limit on open files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracing::warn;

/// Many systems start a process with 1,024, and a proxy needs two for each client: one socket to the
/// client and one to the upstream.
const OPEN_FILES: u64 = 65_536;

/// Raises the soft limit, as far as the hard limit allows. Call it once at start, after logging is set up.
pub fn raise_open_file_limit() {
    if let Ok((soft @ ..OPEN_FILES, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, hard.min(OPEN_FILES), hard)
    {
        warn!(%error, "only {soft} files can be open");
    }
}
