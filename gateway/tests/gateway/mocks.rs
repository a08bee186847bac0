//! An upstream that reports what it got, and an identity provider.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::Ed25519KeyPair;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tower::service_fn;

/// Answers with the request as JSON, or with its `document` if it has one. A path that ends in `/slow`
/// waits for `release`, and one that ends in `/any-origin` allows every origin.
#[derive(Clone, Default)]
pub struct Mock {
    pub url: String,
    pub release: CancellationToken,
    /// Every request's body.
    pub received: Arc<Mutex<Vec<u8>>>,
    document: Arc<Mutex<Option<String>>>,
    requests: Arc<AtomicUsize>,
}

impl Mock {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        let shared = mock.clone();
        let service = service_fn(move |request| shared.clone().answer(request));
        tokio::spawn(server::Server::default().serve(
            listener,
            move |_| service.clone(),
            CancellationToken::new(),
        ));
        mock
    }

    pub async fn provider(keys: &[&Signer]) -> Self {
        let provider = Self::start().await;
        provider.publish(keys);
        provider
    }

    pub fn publish(&self, keys: &[&Signer]) {
        self.show(&json!({ "keys": Vec::from_iter(keys.iter().map(|key| &key.public)) }).to_string());
    }

    pub fn show(&self, document: &str) {
        *self.document.lock().unwrap() = Some(document.to_owned());
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    pub async fn reaches(&self, requests: usize) {
        testkit::eventually(|| async { self.requests() }, |seen| *seen >= requests).await;
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        self.requests.fetch_add(1, Ordering::SeqCst);
        let (head, body) = request.into_parts();
        if head.uri.path().ends_with("/slow") {
            self.release.cancelled().await;
        }
        let body = body.collect().await.unwrap_or_default().to_bytes();
        self.received.lock().unwrap().extend(body);
        let mut seen = BTreeMap::from([
            ("target", head.uri.to_string()),
            ("method", head.method.to_string()),
            ("mock", self.url),
        ]);
        for name in head.headers.keys() {
            let values: Vec<_> =
                head.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect();
            seen.insert(name.as_str(), values.join(" | "));
        }
        let document = self.document.lock().unwrap().clone();
        let mut response = Response::new(document.unwrap_or(json!(seen).to_string()).into());
        if head.uri.path().ends_with("/any-origin") {
            response.headers_mut().insert("access-control-allow-origin", "*".parse().unwrap());
        }
        Ok(response)
    }
}

/// The `[auth]` section for a provider at `url`.
pub fn auth(url: &str) -> String {
    format!("[auth]\njwks_url = '{url}/keys'\nissuer = 'issuer'\naudience = ['shop', 'app']\n")
}

/// An address that refuses connections. The socket keeps other tests off its port.
pub fn dead_address() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

pub struct Signer {
    pub header: Header,
    pub public: Jwk,
    private: EncodingKey,
}

impl Signer {
    pub fn new(id: &str) -> Self {
        Self::using(Algorithm::EdDSA, id)
    }

    pub fn using(algorithm: Algorithm, id: &str) -> Self {
        let pem = |kind| KeyPair::generate_for(kind).unwrap().serialize_pem().into_bytes();
        let private = match algorithm {
            Algorithm::RS256 => EncodingKey::from_rsa_pem(&pem(&PKCS_RSA_SHA256)),
            Algorithm::ES256 => EncodingKey::from_ec_pem(&pem(&PKCS_ECDSA_P256_SHA256)),
            Algorithm::EdDSA => Ok(EncodingKey::from_ed_der(
                Ed25519KeyPair::generate().unwrap().to_pkcs8v1().unwrap().as_ref(),
            )),
            _ => EncodingKey::from_secret(b"a secret that is published for all to read"),
        };
        let private = private.unwrap();
        let mut public = Jwk::from_encoding_key(&private, algorithm).unwrap();
        public.common.key_id = Some(id.to_owned());
        Self { header: Header { kid: Some(id.to_owned()), ..Header::new(algorithm) }, public, private }
    }

    pub fn token(&self) -> String {
        self.token_with(json!({}))
    }

    /// A good token for the user `ada`, but for `changes`. A null removes a claim.
    pub fn token_with(&self, changes: Value) -> String {
        let exp = get_current_timestamp() + 3600;
        let mut claims = json!({ "sub": "ada", "role": "user", "iss": "issuer", "aud": "app", "exp": exp });
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&self.header, &claims, &self.private).unwrap()
    }
}
