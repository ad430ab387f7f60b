//! A serving certificate that follows its files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::ServerConfig;

use crate::pacing::ProblemLog;

/// The files are polled, because the kubelet swaps a Secret through symbolic links that notifications lose track of.
const POLL: Duration = Duration::from_secs(1);

const FILES: [&str; 2] = ["tls.crt", "tls.key"];

type Pem = (Vec<u8>, Vec<u8>);

pub struct Certificate {
    config: RustlsConfig,
    source: Option<(PathBuf, Pem)>,
}

fn read(directory: &Path) -> anyhow::Result<Pem> {
    let [chain, key] = FILES.map(|name| {
        let path = directory.join(name);
        std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    });
    Ok((chain?, key?))
}

fn unusable(directory: &Path) -> String {
    format!("cannot use tls.crt and tls.key in {}", directory.display())
}

/// The library offers HTTP/2 in the handshake, which the server does not speak.
async fn for_http1((chain, key): Pem) -> std::io::Result<Arc<ServerConfig>> {
    let mut config = Arc::unwrap_or_clone(RustlsConfig::from_pem(chain, key).await?.get_inner());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

impl Certificate {
    pub async fn load(directory: &Path) -> anyhow::Result<Self> {
        let pem = read(directory)?;
        let config = RustlsConfig::from_config(for_http1(pem.clone()).await.with_context(|| unusable(directory))?);
        Ok(Self { config, source: Some((directory.to_owned(), pem)) })
    }

    /// A certificate that has yet to be issued is no reason to stop gating nodes. It is loaded when it comes.
    pub async fn load_or_self_signed(directory: Option<&Path>) -> anyhow::Result<Self> {
        if let Some(directory) = directory {
            if FILES.iter().all(|name| directory.join(name).exists()) {
                return Self::load(directory).await;
            }
            tracing::warn!(
                "{} has no tls.crt and tls.key yet, so a self-signed certificate is used",
                directory.display()
            );
        }
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        let config = for_http1((made.cert.pem().into(), made.signing_key.serialize_pem().into())).await?;
        let source = directory.map(|directory| (directory.to_owned(), Pem::default()));
        Ok(Self { config: RustlsConfig::from_config(config), source })
    }

    pub(super) fn acceptor(&self) -> RustlsAcceptor {
        RustlsAcceptor::new(self.config.clone())
    }

    pub(super) async fn keep_current(&self) -> ! {
        let Some((directory, mut current)) = self.source.clone() else {
            match std::future::pending::<std::convert::Infallible>().await {}
        };
        let mut log = ProblemLog::default();
        loop {
            tokio::time::sleep(POLL).await;
            let problem = match read(&directory) {
                Ok(pem) if pem == current => continue,
                Ok(pem) => match for_http1(pem.clone()).await {
                    Ok(config) => {
                        self.config.reload_from_config(config);
                        tracing::info!("loaded a new certificate from {}", directory.display());
                        current = pem;
                        continue;
                    }
                    Err(error) => anyhow::Error::new(error).context(unusable(&directory)),
                },
                Err(problem) => problem,
            };
            log.error(format_args!("{problem:#}. The last certificate stays in use"));
        }
    }
}
