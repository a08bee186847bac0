//! Finds the address that a request came from, behind any trusted proxies.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use crate::middleware::Request;
use crate::rate_limit::LimitKey;
use crate::refusal::Refusal;
use crate::state::State;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The sender of a request.
#[derive(Clone)]
pub struct Client {
    pub address: HeaderValue,
    pub key: LimitKey,
    pub is_behind_proxy: bool,
}

/// Who opened a connection: the client itself, or a trusted proxy.
pub enum Connection {
    Direct(Client),
    Proxy { address: IpAddr, trusted: Arc<[IpNet]> },
}

pub fn identify(peer: &Connection, request: &mut Request) -> Result<(), Refusal> {
    let client = match peer {
        Connection::Direct(client) => client.clone(),
        Connection::Proxy { address, trusted } => {
            Client::at(first_untrusted(*address, request.headers(), trusted), true)
        }
    };
    request.extensions_mut().insert(client);
    Ok(())
}

/// Each proxy appends its own peer to `X-Forwarded-For`, so the list is read from the right. The first
/// address that is not a trusted proxy is the client. Anything to its left is the client's own claim.
fn first_untrusted(mut address: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lists = headers.get_all(FORWARDED_FOR).into_iter().rev();
    for hop in lists.flat_map(|list| list.as_bytes().rsplit(|&byte| byte == b',')).map_while(parse) {
        address = hop;
        if !is_among(trusted, hop) {
            break;
        }
    }
    address
}

impl Connection {
    pub fn new(address: IpAddr, state: &State) -> Arc<Self> {
        let (address, trusted) = (address.to_canonical(), state.trusted_proxies.clone());
        if is_among(&trusted, address) {
            return Arc::new(Self::Proxy { address, trusted });
        }
        Arc::new(Self::Direct(Client::at(address, false)))
    }
}

impl Client {
    /// The client that [`identify`] found.
    pub fn of<B>(request: &http::Request<B>) -> &Self {
        request.extensions().get().expect("the client layer comes before those that read it")
    }

    fn at(address: IpAddr, is_behind_proxy: bool) -> Self {
        let key = match address {
            IpAddr::V4(address) => LimitKey::of(address),
            // One subscriber has a whole /64, and could take a new address for each request.
            IpAddr::V6(address) => LimitKey::of(&address.segments()[..4]),
        };
        let address = address.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown"));
        Self { address, key, is_behind_proxy }
    }
}

fn is_among(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

/// Some load balancers add a port, as in `192.0.2.1:4711`.
fn parse(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}
