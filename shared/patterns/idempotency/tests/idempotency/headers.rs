//! Which headers make a key.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use idempotency::{Error, Key};

fn read(values: &[&[u8]]) -> Result<Key, Error> {
    let mut headers = HeaderMap::new();
    for value in values {
        headers.append("idempotency-key", HeaderValue::from_bytes(value).unwrap());
    }
    Key::from_headers(&headers)
}

#[test]
fn a_quoted_key_and_a_bare_one_are_the_same() {
    assert_eq!(read(&[b"\"order 7\""]).unwrap(), read(&[b"order 7"]).unwrap());
}

#[test]
fn a_key_survives_being_saved_as_text() {
    for value in [&b"plain"[..], b"\"\"twice quoted\"\"", b"\"", &[b'k'; Key::MAX_LENGTH]] {
        let key = read(&[value]).unwrap();
        assert_eq!(key.as_str().parse::<Key>().unwrap(), key);
    }
}

#[test]
fn a_missing_key_is_a_bad_request_that_names_the_header() {
    let error = read(&[]).unwrap_err();
    assert_eq!(error.status(), StatusCode::BAD_REQUEST);
    assert!(error.to_string().contains("needs an Idempotency-Key"));
}

#[test]
fn an_empty_long_unprintable_or_doubled_key_is_refused() {
    let long = [b'k'; Key::MAX_LENGTH + 1];
    for values in [&[&b""[..]][..], &[b"\"\""], &[&long], &["ключ".as_bytes()], &[b"a\tb"], &[b"a", b"b"]]
    {
        assert!(matches!(read(values), Err(Error::Malformed)), "{values:?}");
    }
}
