//! Finds the address that a request came from, behind any proxies that we trust.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderValue};
use ipnet::IpNet;

use crate::layers::rate_limit::Key;
use crate::layers::upstream_headers::FORWARDED_FOR;

/// The other end of a connection.
pub struct Peer {
    address: IpAddr,
    itself: Client,
}

#[derive(Clone)]
pub struct Client {
    pub address: HeaderValue,
    pub key: Key,
    pub is_behind_proxy: bool,
}

impl Peer {
    pub fn new(address: IpAddr) -> Self {
        let address = address.to_canonical();
        Self { address, itself: Client::at(address, false) }
    }

    pub fn client(&self, headers: &HeaderMap, trusted_proxies: &[IpNet]) -> Client {
        let is_trusted = |address: &IpAddr| trusted_proxies.iter().any(|network| network.contains(address));
        if !is_trusted(&self.address) {
            return self.itself.clone();
        }
        // Each proxy appends its own peer. So read from the right: all that lies beyond the first stranger
        // is that stranger's invention.
        let lists = headers.get_all(FORWARDED_FOR).into_iter().rev();
        let mut address = self.address;
        for hop in lists.flat_map(|list| list.as_bytes().rsplit(|&byte| byte == b',')).map_while(parse) {
            address = hop;
            if !is_trusted(&hop) {
                break;
            }
        }
        Client::at(address, true)
    }
}

impl Client {
    fn at(address: IpAddr, is_behind_proxy: bool) -> Self {
        let key = match address {
            IpAddr::V4(address) => Key::of(address),
            // One subscriber has a whole /64, and could take a new address for each request.
            IpAddr::V6(address) => Key::of(&address.segments()[..4]),
        };
        let address = address.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown"));
        Self { address, key, is_behind_proxy }
    }
}

/// Some load balancers add the port.
fn parse(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}
