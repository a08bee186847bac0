//! A bad setting stops the start, and the message says where and why.

use crate::harness::Gateway;
use crate::mocks::Mock;

const GOOD: &str = r#"listen = "127.0.0.1:0"
trusted_proxies = ["10.0.0.0/8"]
upstream_token_file = "token"
cors = { origins = ["https://app.test"] }
limits = { per_ip = { per_second = 100, burst = 200 } }
[[route]]
prefix = "/a"
methods = ["GET"]
upstream = ["http://127.0.0.1:1"]
access = "public"
timeout_ms = 10
[[route]]
prefix = "/b"
methods = ["GET", "POST"]
upstream = ["http://127.0.0.1:2"]
access = 'public'
[[route]]
prefix = "/c"
upstream = "shop"
access = "public"
[upstreams]
shop = ["http://127.0.0.1:3"]
"#;

async fn complaint(settings: &str) -> String {
    let mut gateway = Gateway::spawn(settings, &[]);
    assert_eq!(gateway.exit().await.code(), Some(1));
    gateway.logged("Error").await
}

#[tokio::test]
async fn a_bad_setting_is_named_with_its_line() {
    Gateway::spawn(GOOD, &[]).logged("gateway is ready").await;
    for (good, bad, line, reason) in [
        ("listen", "lisen", 1, "unknown field `lisen`"),
        ("127.0.0.1:0", "localhost", 1, "socket address"),
        ("10.0.0.0/8", "10.0.0.0/99", 2, "a network such as"),
        ("\"token\"", "\"absent\"", 3, "cannot read"),
        ("app.test", "app.test/", 4, "no final slash"),
        ("per_second = 100", "per_second = 0", 5, "above 0"),
        ("per_second = 100", "per_second = -1", 5, "above 0"),
        ("burst = 200", "burst = 0", 5, "nonzero"),
        ("access = \"public\"", "", 6, "missing field `access`"),
        ("\"/a\"", "\"a\"", 7, "plain path"),
        ("\"/a\"", "\"/a/*\"", 7, "wildcards"),
        ("[\"GET\"]", "[\"get\"]", 8, "capitals"),
        ("[\"GET\"]", "[]", 8, "one or more"),
        ("127.0.0.1:1", "127.0.0.1:1/v1", 9, "no path"),
        ("[\"http://127.0.0.1:1\"]", "[]", 9, "at least one"),
        ("\"public\"", "\"everyone\"", 10, "`optional`"),
        ("timeout_ms = 10", "timeout_ms = 0", 11, "nonzero"),
        ("\"/b\"", "\"/A/\"", 12, "same prefix"),
        ("'public'", "'user'", 12, "[auth]"),
        ("\"shop\"", "\"shoe\"", 19, "`shoe` is not a name in [upstreams]"),
        ("\"shop\"", "3", 19, "a name from [upstreams], or a list"),
        ("127.0.0.1:3", "127.0.0.1:3/v1", 22, "no path"),
    ] {
        let complaint = complaint(&GOOD.replace(good, bad)).await;
        let has_line = [',', ':'].iter().any(|end| complaint.contains(&format!("line {line}{end}")));
        assert!(has_line && complaint.contains(reason), "{bad}: {complaint}");
    }
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let taken = Mock::start().await.url.replace("http://", "");
    assert!(
        complaint(&GOOD.replace("127.0.0.1:0", &taken)).await.contains(&format!("cannot listen on {taken}"))
    );
}
