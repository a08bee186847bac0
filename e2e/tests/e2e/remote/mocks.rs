//! What the commands say when the URL, the password or the server is not what they expect.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::pymusic;

const PASSWORD: (&str, &str) = ("PYMUSIC_ADMIN_PASSWORD", "correct horse");

async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// Signs anyone in. The tokens are "0", "1" and so on.
fn gateway() -> Router {
    let issued = Arc::new(AtomicUsize::new(0));
    let login =
        async move || Json(json!({ "access_token": issued.fetch_add(1, Ordering::Relaxed).to_string() }));
    let sagas = async || Json(json!({ "items": [] }));
    Router::new().route("/auth/login", post(login)).route("/admin/sagas", get(sagas))
}

#[tokio::test]
async fn a_bad_url_or_a_missing_password_is_named() {
    let url = serve(gateway()).await;
    let address = url.trim_start_matches("http://");
    for bad in [address.to_owned(), address.replace("127.0.0.1", "localhost"), format!("ftp://{address}")] {
        pymusic(&format!("sagas --url {bad}"), &[PASSWORD])
            .await
            .failed_with("--url is not valid: it must begin with http");
    }
    let with_password = format!("http://admin:{}@{address}", PASSWORD.1);
    pymusic("sagas", &[("PYMUSIC_URL", &with_password), PASSWORD])
        .await
        .failed_with("PYMUSIC_URL is not valid");
    pymusic(&format!("sagas --url {url}"), &[]).await.failed_with("set PYMUSIC_ADMIN_PASSWORD");
    let no_file = [("PYMUSIC_ADMIN_PASSWORD_FILE", "absent")];
    pymusic(&format!("sagas --url {url}"), &no_file).await.failed_with("cannot read absent");
}

#[tokio::test]
async fn a_server_that_is_no_gateway_is_named_and_its_reply_is_not_printed() {
    for status in [StatusCode::OK, StatusCode::NOT_FOUND, StatusCode::BAD_GATEWAY] {
        let echo = serve(Router::new().fallback(async move |body: String| (status, body))).await;
        pymusic(&format!("status --url {echo}"), &[PASSWORD])
            .await
            .failed_with("not from a Py.Music gateway");
    }
    let elsewhere = format!("{}/auth/login", serve(gateway()).await);
    let redirect = Redirect::temporary(&elsewhere);
    let url = serve(Router::new().fallback(async move || redirect)).await;
    pymusic(&format!("sagas --url {url}"), &[PASSWORD])
        .await
        .failed_with(&format!("redirects to {elsewhere}"));
}

#[tokio::test]
async fn a_server_that_is_down_or_silent_is_named() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ask = async |command, address: std::io::Result<std::net::SocketAddr>| {
        let url = format!("http://{}", address.unwrap());
        pymusic(&format!("{command} --url {url}"), &[PASSWORD])
            .await
            .failed_with(&format!("no answer from {url}"));
    };
    tokio::join!(
        ask("status", closed.local_addr()),
        ask("status", silent.local_addr()),
        ask("audit", silent.local_addr())
    );
}

#[tokio::test]
async fn a_command_that_outlives_its_token_signs_in_again_and_its_hint_repeats_the_url() {
    let state = |dead_letters| Json(json!({ "live": 1, "filling": 2, "dead_letters": dead_letters }));
    let poll = async move |headers: HeaderMap| {
        let tokens = Vec::from_iter(headers.get_all("authorization"));
        if tokens == ["Bearer 1"] { Ok(state(1)) } else { Err(StatusCode::UNAUTHORIZED) }
    };
    let url = serve(gateway().route("/admin/stats/rebuild", post(async move || state(0)).get(poll))).await;

    let rebuild = pymusic(&format!("stats rebuild --url {url}"), &[PASSWORD]).await;
    rebuild.failed_with(&format!("see `pymusic --url {url} dead-letters`"));
}

#[tokio::test]
async fn an_audit_fails_a_check_whose_answer_is_cut_short() {
    let all_but_cards = "events,books,orders,subscriptions,notifications,plays,copies,slices,leftovers";
    for (reply, text) in [
        ("\"heartbeat\"\n\"end\"\n", "ok      cards"),
        ("\"heartbeat\"\n", "payments cannot answer `wallet-top-ups`: its reply broke off"),
        ("{\"failed\":\"disk full\"}\n", "payments cannot answer `wallet-top-ups`: disk full"),
    ] {
        let url = serve(gateway().route("/admin/audit/{service}/{query}", get(reply))).await;
        // The mock has no status, so the check `settled` always fails.
        pymusic(&format!("audit --wait 0 --skip {all_but_cards} --url {url}"), &[PASSWORD])
            .await
            .failed_with(text);
    }
}

#[tokio::test]
async fn a_command_for_a_local_stack_never_follows_a_url() {
    let url = serve(gateway()).await;
    let remote = [("PYMUSIC_URL", url.as_str()), PASSWORD];
    for command in ["down", "kill podcasts", "logs", "tour", "serve console"] {
        pymusic(&format!("{command} --url {url}"), &[PASSWORD]).await.failed_with("takes no --url");
    }
    pymusic("down", &remote).await.succeeded_with("PYMUSIC_URL is not used");
    for command in ["kill podcasts", "tour"] {
        pymusic(command, &remote).await.failed_with("PYMUSIC_URL is not used");
    }

    pymusic("sagas --dir here", &remote).await.failed_with("no stack runs in");
    pymusic("sagas", &[remote[0], PASSWORD, ("PYMUSIC_DIR", "here")]).await.succeeded_with("STATE");
    pymusic(&format!("--dir here sagas --url {url}"), &[PASSWORD]).await.failed_with("leave one of them out");
}

/// macOS takes its authorities from the keychain, and not from `SSL_CERT_FILE`.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn https_works_with_an_authority_that_is_trusted_and_not_with_another() {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
    use tokio_rustls::TlsAcceptor;
    use tokio_rustls::rustls::ServerConfig;
    use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

    let [trusted, other] = [(); 2].map(|()| {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap()
    });
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &trusted).unwrap();
    let tls =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![certificate.into()], key.into());
    let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));

    let (plain, listener) = (serve(gateway()).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let sagas = format!("sagas --url https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let Ok(mut client) = tls.accept(client).await else { continue };
            let mut server =
                tokio::net::TcpStream::connect(plain.trim_start_matches("http://")).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });

    let file = tempfile::NamedTempFile::new().unwrap();
    let variables = [PASSWORD, ("SSL_CERT_FILE", file.path().to_str().unwrap())];
    std::fs::write(&file, trusted.pem()).unwrap();
    pymusic(&sagas, &variables).await.succeeded_with("STATE");
    std::fs::write(&file, other.pem()).unwrap();
    pymusic(&sagas, &variables).await.failed_with("certificate");
}
