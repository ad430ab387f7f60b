//! Which proxy, if any, leads to the API server.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use http::{Uri, uri::Authority};
use hyper_util::client::proxy::matcher::Matcher;

use super::with_scheme;

/// The kubeconfig's proxy is always used. One from a variable is not, for loopback and for what `NO_PROXY` lists.
pub fn choose(
    in_kubeconfig: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    let read =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|text| !text.is_empty());
    let is_tls = server.scheme_str() == Some("https");
    let port = server.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let is_direct = is_loopback(server) || is_listed(server, port, &read("NO_PROXY").unwrap_or_default());
    let from_variable = if is_direct { None } else { read(if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" }) };
    in_kubeconfig.or(from_variable.as_deref()).map(parse).transpose()
}

/// An error does not quote the address, because that can have a password in it.
fn parse(address: &str) -> anyhow::Result<Uri> {
    let proxy: Uri = with_scheme(address, "http").parse().context("the proxy's address is not a URL")?;
    let (scheme, authority) = proxy.scheme_str().zip(proxy.authority()).context("the proxy's address has no host")?;
    ensure!(
        ["http", "https", "socks5", "socks5h"].contains(&scheme),
        "a proxy must be http, https or socks5, not {scheme}"
    );
    let lacks_port = scheme.starts_with("socks") && proxy.port().is_none();
    Ok(if lacks_port { format!("{scheme}://{authority}:1080").parse()? } else { proxy })
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// hyper's matcher knows addresses, ranges and domains. Go also takes a port, and a leading `*`.
fn is_listed(server: &Uri, port: u16, list: &str) -> bool {
    list.split(',').map(str::trim).any(|entry| {
        let with_port =
            entry.parse::<Authority>().ok().and_then(|both| Some((both.host().to_owned(), both.port_u16()?)));
        let (host, wanted_port) = with_port.unwrap_or((entry.to_owned(), port));
        let pattern = host.trim_start_matches('*').trim_matches(['[', ']']);
        let is_matched = Matcher::builder().all("any-proxy").no(pattern).build().intercept(server).is_none();
        // A leading dot stands for the subdomains alone.
        entry == "*" || (is_matched && wanted_port == port && pattern.strip_prefix('.') != server.host())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(in_kubeconfig: Option<&str>, server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(in_kubeconfig, &server.parse().unwrap(), variable).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn no_proxy_means_what_it_does_in_go() {
        let cases = [
            ("https://api.example.com", "example.com", true),
            ("https://api.example.com", ".example.com", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com", " ,<local>, API.example.com:443,", true),
            ("https://api.example.com:6443", "api.example.com:443", false),
            ("https://example.com", ".example.com", false),
            ("https://notexample.com", "example.com", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://192.0.2.7:6443", "other,*", true),
            ("https://192.0.2.7:6443", "", false),
            ("https://[2001:db8::1]:6443", "2001:db8::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://localhost", "", true),
            ("https://127.1.2.3", "", true),
            ("https://[::1]", "", true),
        ];
        for (server, list, is_direct) in cases {
            let proxy = chosen(None, server, &[("HTTPS_PROXY", "proxy:3128"), ("no_proxy", list)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {list:?}");
        }
    }

    #[test]
    fn the_scheme_picks_the_variable_and_the_kubeconfig_wins() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "a:1"), ("HTTP_PROXY", "socks5://b"), ("NO_PROXY", "c")];
        assert_eq!(chosen(None, "https://server", &variables).unwrap(), "http://a:1/");
        assert_eq!(chosen(None, "http://server", &variables).unwrap(), "socks5://b:1080/");
        assert_eq!(chosen(Some("https://own"), "https://c", &variables).unwrap(), "https://own/");
    }
}
