//! Addresses to listen on, in Go's notation.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs},
    str::FromStr,
};

/// The addresses to try, in order. With none, the server is off.
#[derive(Clone, Debug, PartialEq)]
pub struct BindAddress(Vec<SocketAddr>);

impl FromStr for BindAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let addresses = match text.strip_prefix(':').map(str::parse::<u16>) {
            _ if matches!(text, "" | "0") => Ok(Vec::new()),
            // The IPv6 address takes IPv4 connections too. The IPv4 address is for a kernel without IPv6.
            Some(Ok(port)) => Ok(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]),
            _ => text.to_socket_addrs().map(Iterator::collect),
        };
        addresses
            .map(Self)
            .map_err(|error| format!("{error}; write HOST:PORT, :PORT for every interface, or 0 for off"))
    }
}

impl BindAddress {
    /// `what` names the server in the log.
    pub fn listen(&self, what: &str) -> anyhow::Result<Option<TcpListener>> {
        let Some(last) = self.0.last() else { return Ok(None) };
        let listen = || {
            let listener = TcpListener::bind(&*self.0)?;
            listener.set_nonblocking(true)?;
            tracing::info!("serving {what} on {}", listener.local_addr()?);
            Ok(Some(listener))
        };
        listen().map_err(|error: std::io::Error| anyhow::anyhow!("cannot serve {what} on {last}: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<String>, String> {
        text.parse::<BindAddress>().map(|address| address.0.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn go_forms() {
        assert_eq!(parse(":8081").unwrap(), ["[::]:8081", "0.0.0.0:8081"]);
        assert_eq!(parse("[::1]:80").unwrap(), ["[::1]:80"]);
        assert!(parse("0").unwrap().is_empty());
        assert!(parse("8081").unwrap_err().contains("HOST:PORT"));
    }
}
