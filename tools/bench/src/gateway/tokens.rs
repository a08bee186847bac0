//! An RS256 key and the tokens that the load sends.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp};
use rcgen::{KeyPair, PKCS_RSA_SHA256, SigningKey};
use serde_json::{Value, json};

const KNOWN: usize = 1_000;
/// More than the gateway remembers. They are sent in turn, so each is forgotten before it comes again.
const NEW: usize = 50_000;

/// Writes `keys.json`, `key.pem`, `known.tokens` and `new.tokens`, and returns one good token.
pub fn write(folder: &Path) -> Result<String> {
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
    let public = Jwk::from_encoding_key(
        &EncodingKey::from_rsa_pem(key.serialize_pem().as_bytes())?,
        Algorithm::RS256,
    )?;
    fs::write(folder.join("keys.json"), json!({ "keys": [public] }).to_string())?;
    fs::write(folder.join("key.pem"), key.public_key_pem())?;

    eprintln!("signing {} tokens", KNOWN + NEW);
    let sign_all = |users: std::ops::Range<usize>| {
        users.map(|user| Ok(sign(&key, user)? + "\n")).collect::<Result<String>>()
    };
    fs::write(folder.join("known.tokens"), sign_all(NEW..NEW + KNOWN)?)?;
    let (first, second) = thread::scope(|threads| {
        let first = threads.spawn(|| sign_all(0..NEW / 2));
        let second = sign_all(NEW / 2..NEW);
        (first.join(), second)
    });
    fs::write(folder.join("new.tokens"), first.map_err(|_| anyhow!("signing panicked"))?? + &second?)?;
    sign(&key, NEW)
}

/// By hand, because jsonwebtoken checks the private key anew for each token, which takes longer than signing.
fn sign(key: &KeyPair, user: usize) -> Result<String> {
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    let (sub, exp) = (format!("00000000-0000-4000-8000-{user:012}"), get_current_timestamp() + 24 * 60 * 60);
    let claims = json!({ "sub": sub, "role": "user", "iss": "pymusic", "aud": "pymusic", "exp": exp });
    let message = format!("{}.{}", encode(json!({ "alg": "RS256", "typ": "JWT" })), encode(claims));
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(key.sign(message.as_bytes())?)))
}
