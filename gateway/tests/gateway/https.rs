//! Keys and upstreams behind TLS.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::NamedTempFile;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use crate::harness::{Gateway, route};
use crate::mocks::{Mock, Signer, auth};

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut certificate = CertificateParams::default();
    certificate.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(certificate, KeyPair::generate().unwrap()).unwrap()
}

/// An `https` address in front of the mock.
async fn behind_tls(mock: Mock, authority: &Authority) -> String {
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, authority).unwrap();
    let tls =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![certificate.into()], key.into());
    let (tls, listener) =
        (TlsAcceptor::from(Arc::new(tls.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, plain) =
                (tls.accept(stream), TcpStream::connect(mock.url.replace("http://", "")));
            tokio::spawn(async { copy_bidirectional(&mut handshake.await?, &mut plain.await?).await });
        }
    });
    url
}

#[tokio::test]
async fn keys_and_upstreams_work_over_https_but_only_with_a_trusted_certificate() {
    let (trusted, key, certificates) = (authority(), Signer::new("one"), NamedTempFile::new().unwrap());
    std::fs::write(&certificates, trusted.pem()).unwrap();
    let settings = [
        auth(&behind_tls(Mock::provider(&[&key]).await, &trusted).await),
        route("/", &behind_tls(Mock::start().await, &trusted).await, "user"),
        route("/stranger", &behind_tls(Mock::start().await, &authority()).await, "user"),
    ];
    let environment = [("SSL_CERT_FILE", certificates.path().to_str().unwrap())];
    let gateway = Gateway::start_with(&settings.concat(), &environment).await;

    assert_eq!(gateway.get_as("/", &key.token()).await.json()["x-user-id"], "ada");
    gateway.get_as("/stranger", &key.token()).await.problem(502);
}
