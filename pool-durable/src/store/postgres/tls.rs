//! TLS, which is on only when it is required, and is then always verified.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, error::Result};

/// Trusts the certificates in `pem`, or else the system's.
pub(super) fn connector(pem: Option<&[u8]>) -> Result<MakeRustlsConnect> {
    let roots: RootCertStore = pem.map_or_else(system_roots, given_roots)?;
    let mut config: ClientConfig = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::invalid(format!("setting up TLS: {cause}")))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// The program's own choice, or else ring, which builds in seconds with only a C compiler.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; a program can install one that has"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed: Option<Arc<CryptoProvider>> = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

fn system_roots() -> Result<RootCertStore> {
    let mut roots: RootCertStore = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    some(
        roots,
        "TLS is required, and the system has no root certificates",
    )
}

fn given_roots(pem: &[u8]) -> Result<RootCertStore> {
    let damaged = |cause: &dyn std::error::Error| {
        Error::invalid(format!("a root certificate is damaged: {cause}"))
    };
    let pem: &[u8] = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let mut roots: RootCertStore = RootCertStore::empty();
    for root in CertificateDer::pem_slice_iter(pem) {
        let root: CertificateDer<'_> = root.map_err(|cause| damaged(&cause))?;
        roots.add(root).map_err(|cause| damaged(&cause))?;
    }
    some(roots, "the root certificates hold no PEM certificate")
}

fn some(roots: RootCertStore, fault: &str) -> Result<RootCertStore> {
    match roots.is_empty() {
        true => Err(Error::invalid(fault)),
        false => Ok(roots),
    }
}
