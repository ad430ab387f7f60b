//! A serving certificate that follows its files.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};

use crate::pacing::ProblemLog;

/// The files are polled, because the kubelet swaps a Secret through symbolic links that notifications lose track of.
const POLL: Duration = Duration::from_secs(1);

type Pem = (Vec<u8>, Vec<u8>);

pub struct Certificate {
    config: RustlsConfig,
    source: Option<(PathBuf, Pem)>,
}

fn read(directory: &Path) -> anyhow::Result<Pem> {
    let file = |name| {
        let path = directory.join(name);
        std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok((file("tls.crt")?, file("tls.key")?))
}

fn unusable(directory: &Path) -> String {
    format!("cannot use tls.crt and tls.key in {}", directory.display())
}

impl Certificate {
    pub async fn load(directory: &Path) -> anyhow::Result<Self> {
        let (chain, key) = read(directory)?;
        let config = RustlsConfig::from_pem(chain.clone(), key.clone()).await.with_context(|| unusable(directory))?;
        Ok(Self { config, source: Some((directory.to_owned(), (chain, key))) })
    }

    pub async fn self_signed() -> anyhow::Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        let config = RustlsConfig::from_pem(made.cert.pem().into(), made.signing_key.serialize_pem().into()).await?;
        Ok(Self { config, source: None })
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
                Ok(pem) => match self.config.reload_from_pem(pem.0.clone(), pem.1.clone()).await {
                    Ok(()) => {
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
