//! Proxies, from the kubeconfig and from variables.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};

use super::*;

/// A proxy on loopback that speaks SOCKS5 and HTTP's CONNECT. Whatever a client asks for, it gets the API server.
struct Tunnel {
    address: String,
    /// Each client's protocol, and the credentials that it gave.
    seen: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Tunnel {
    fn to(cluster: &Cluster) -> Self {
        let (runtime, seen) = (Runtime::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, server) = (listener.local_addr().unwrap().to_string(), cluster.api.url.replace("https://", ""));
        let log = seen.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut client, server, log) = (BufReader::new(client), server.clone(), log.clone());
                tokio::spawn(async move {
                    let is_socks = client.fill_buf().await?.starts_with(&[5]);
                    let how = if is_socks { greet_socks(&mut client).await? } else { greet_http(&mut client).await? };
                    log.lock().unwrap().push(how);
                    io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
                });
            }
        });
        Self { address, seen, _runtime: runtime }
    }

    /// Both kubectl and the plugin must work, and come in this way, or not at all if `how` is empty.
    #[track_caller]
    fn expect(&self, call: &Call, how: &str) {
        for run in [Call::kubectl, Call::plugin] {
            run(call).ok();
            let mut seen = std::mem::take(&mut *self.seen.lock().unwrap());
            seen.dedup();
            assert_eq!(seen.concat(), how);
        }
    }
}

async fn read_bytes(client: &mut BufReader<TcpStream>, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    client.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn read_counted(client: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let count = client.read_u8().await?;
    read_bytes(client, count).await
}

async fn greet_socks(client: &mut BufReader<TcpStream>) -> io::Result<String> {
    const WITH_PASSWORD: u8 = 2;
    const BY_NAME: u8 = 3;
    client.read_u8().await?;
    let (has_password, mut how) = (read_counted(client).await?.contains(&WITH_PASSWORD), "socks".to_owned());
    client.write_all(&[5, if has_password { WITH_PASSWORD } else { 0 }]).await?;
    if has_password {
        client.read_u8().await?;
        for _ in ["user", "password"] {
            how = format!("{how} {}", String::from_utf8_lossy(&read_counted(client).await?));
        }
        client.write_all(&[1, 0]).await?;
    }
    let is_by_name = read_bytes(client, 4).await?[3] == BY_NAME;
    let address_length = if is_by_name { client.read_u8().await? } else { 4 };
    read_bytes(client, address_length + 2).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.map(|()| how)
}

async fn greet_http(client: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let credentials = head.lines().find_map(|line| line.split_once(": Basic")).map_or("", |(_, given)| given);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.map(|()| format!("http{credentials}"))
}

#[test]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let cluster = Cluster::new();
    let tunnel = Tunnel::to(&cluster);
    let (address, with_password) = (&tunnel.address, format!("http {}", base64("ann:p@ss")));
    let call = |changes: Value| Call::with(&cluster, &kubeconfig(&cluster, changes, administrator(&cluster)));
    // Only the proxy knows this name, and the variables do not apply to loopback.
    let remote = json!({"server": "https://api.cluster.test", "tls-server-name": "localhost"});
    let proxies = [
        (format!("socks5://{address}"), "socks"),
        (format!("socks5://ann:p%40ss@{address}"), "socks ann p@ss"),
        (format!("http://{address}"), "http"),
        (format!("http://ann:p%40ss@{address}"), &with_password),
    ];
    for (url, how) in &proxies {
        tunnel.expect(&call(json!({"proxy-url": url})).set("NO_PROXY", "127.0.0.1,"), how);
        tunnel.expect(&call(remote.clone()).set("HTTPS_PROXY", url).set("NO_PROXY", "<local>,, *.other.test,"), how);
    }
    tunnel.expect(&call(remote).set("HTTPS_PROXY", "").set("https_proxy", address), "http");
    for host in ["127.0.0.1", "localhost"] {
        let local = call(json!({"server": cluster.api.url.replace("127.0.0.1", host)}));
        tunnel.expect(&local.set("HTTPS_PROXY", address).set("ALL_PROXY", address), "");
    }
    call(json!({"proxy-url": format!("ftp://{address}")})).fails("a proxy must be http, https or socks5");
}
