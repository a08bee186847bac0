//! Reads a path as the most lenient upstream would.
//!
//! Servers differ: some decode `%2F`, decode twice, merge slashes, take `\` for `/`, drop `;parameters`
//! or ignore case. Each of those habits can only make a path match more routes. So the gateway picks the
//! route with all of them at once, and then demands that the path as sent matches that route too.
//! If it does, every server agrees on the route.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::refusal::Refusal;

/// How many layers of percent-encoding a path may have. A URL inside a URL inside a path needs three.
const MAX_DECODINGS: usize = 3;

/// The path decoded, with no parameters and no empty segments. Its case is left for the comparison to ignore.
pub fn lenient(path: &str) -> Result<Cow<'_, [u8]>, Refusal> {
    if !path.starts_with('/') {
        return Err(Refusal::BadPath("must start with a slash"));
    }
    if is_plain(path) {
        return Ok(path.as_bytes().into());
    }
    let decoded = decode(path)?;
    if decoded.iter().any(u8::is_ascii_control) {
        return Err(Refusal::BadPath("has a control character"));
    }
    let segments = decoded.split(|byte| b"/\\".contains(byte));
    // `/;a%2Fb/admin` is `/admin` to a server that drops parameters first, and `/b/admin` to one that decodes first.
    if decoded.contains(&b';') && segments.clone().count() != path.split('/').count() {
        return Err(Refusal::BadPath("has both a semicolon and an encoded slash"));
    }
    let mut lenient = Vec::with_capacity(decoded.len());
    for segment in segments.filter_map(|segment| segment.split(|&byte| byte == b';').next()) {
        match segment {
            // `/public/../admin` would leave its route, and clients resolve these segments before sending.
            b"." | b".." => return Err(Refusal::BadPath("has a `.` or `..` segment")),
            b"" => {}
            _ => lenient.extend(b"/".iter().chain(segment)),
        }
    }
    Ok(lenient.into())
}

/// Whether all servers read the path alike, but for its case. Nearly every path is plain.
pub fn is_plain(path: &str) -> bool {
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:@+=,".contains(&byte))
    };
    path.strip_prefix('/').is_some_and(|segments| segments.split('/').all(is_plain))
}

fn decode(path: &str) -> Result<Vec<u8>, Refusal> {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=MAX_DECODINGS {
        let decoded: Vec<u8> = percent_decode(&path).collect();
        if decoded == path {
            return Ok(path);
        }
        path = decoded;
    }
    Err(Refusal::BadPath("is percent-encoded too many times over"))
}
