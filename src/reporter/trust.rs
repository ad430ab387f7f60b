//! Which certificates the reporter accepts from its endpoint.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
};

/// Trusts what `SSL_CERT_FILE` names, or else the system's bundle. Having neither is an error only if TLS `is_needed`.
pub fn client_config(is_needed: bool) -> anyhow::Result<ClientConfig> {
    #[allow(deprecated, reason = "kube uses ring, and one crypto provider is enough")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let (loaded, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    roots.add_parsable_certificates(loaded.certs.iter().cloned());
    if roots.is_empty() {
        let cause = loaded.errors.first().map_or("none was found".to_owned(), ToString::to_string);
        anyhow::ensure!(
            !is_needed,
            "cannot load CA certificates for CHECK_ENDPOINT: {cause}. Point SSL_CERT_FILE at them"
        );
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    }
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
    let verifier = Arc::new(AlsoSelfSigned { usual, trusted: loaded.certs });
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// `openssl req -x509` marks its certificate as a CA, and rustls lets no server present a CA's certificate. Go does, if
/// that very certificate is trusted, and so does this.
#[derive(Debug)]
struct AlsoSelfSigned {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for AlsoSelfSigned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(presented, chain, name, ocsp, now) {
            // The dates have been checked by the time of this error, and the name has not.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.trusted.contains(presented) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&presented.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, presented, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, presented, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
