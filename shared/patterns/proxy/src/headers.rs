//! Headers that describe one connection, and so must not cross a proxy.

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};

/// Removes `Connection`, the headers that it names, and the other connection-level headers.
///
/// [`Upstream::forward`](crate::Upstream::forward) does this in both directions. Call it yourself before
/// you add headers to a client's request, or the client could have yours removed by naming them.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == CONNECTION {
            let named =
                headers.get_all(CONNECTION).iter().flat_map(|list| list.as_bytes().split(|&b| b == b','));
            let named = named.filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok());
            for name in named.filter(|name| !is_hop_by_hop(name)).collect::<Vec<_>>() {
                headers.remove(name);
            }
        } else if name == TRANSFER_ENCODING {
            // If a message has both, its chunks frame the body. Passing the length on would make the next hop
            // end the body elsewhere, which is how requests are smuggled.
            headers.remove(CONTENT_LENGTH);
        }
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade")
        || name.starts_with("proxy-")
}
