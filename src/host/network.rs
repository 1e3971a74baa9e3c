//! Tells this machine's network addresses from others'.

use std::io::ErrorKind::AddrNotAvailable;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

/// Whether a host name or an address leads to this machine. `None` if it cannot be resolved.
///
/// Only the resolver limits the wait for a name, so no hook may ask.
pub fn is_this_machine(address: &str) -> Option<bool> {
    // Only a machine's own addresses can be bound, and binding one sends nothing.
    let is_own = |address: SocketAddr| {
        !UdpSocket::bind(address).is_err_and(|error| error.kind() == AddrNotAvailable)
    };
    Some((address, 0).to_socket_addrs().ok()?.any(is_own))
}
