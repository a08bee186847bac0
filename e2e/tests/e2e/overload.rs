//! Past its capacity a service says 503, keeps its memory, spares the others, and recovers by itself.

/// These would disturb any test that ran beside them.
mod crashes {
    use std::cell::{Cell, RefCell};
    use std::time::Duration;

    use e2e::{Client, Reply, System, eventually};
    use futures::future::join_all;
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    use serde_json::json;
    use sqlx::AssertSqlSafe;
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpStream;
    use tokio::time::{sleep, timeout};

    #[track_caller]
    fn assert_shed(reply: &Reply, cause: &str) {
        assert!(reply.problem(503).contains(cause), "{reply:?}");
        assert_ne!(reply.header("retry-after"), "");
    }

    #[tokio::test]
    async fn five_times_a_services_capacity_is_shed_and_the_rest_is_served() {
        // Two replicas have 24 connections, and each of these writes holds one for a second.
        const PER_SECOND: u32 = 5 * 24;
        let system = System::exclusive().await;
        let ada = system.sign_up("Ada").await;
        let slow_down = format!(
            "create function dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(1); return new; end';
             create trigger dawdle before insert on settings
             for each row when (new.user_id = '{}') execute function dawdle()",
            ada.id
        );
        let db = system.database("notifications");
        sqlx::raw_sql(AssertSqlSafe(slow_down)).execute(&db).await.unwrap();
        let before = system.resident_megabytes(&["gateway", "notifications"]);

        let write = || ada.put("/notifications-svc/settings").json(json!({ "email": false })).once();
        let is_shedding = Cell::new(false);
        let flood = join_all((0..3 * PER_SECOND).map(async |turn| {
            sleep(Duration::from_secs(1) * turn / PER_SECOND).await;
            let reply = write().await;
            is_shedding.set(is_shedding.get() || reply.status == 503);
            reply
        }));
        let another_service = async {
            eventually(|| async { is_shedding.get() }, |is_shedding| *is_shedding).await;
            ada.get("/payments-svc/wallet").once().await
        };
        let (replies, wallet) = tokio::join!(flood, another_service);
        sqlx::raw_sql("drop function dawdle cascade").execute(&db).await.unwrap();

        let (served, shed): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
        assert!(served.len() >= 24 && !shed.is_empty(), "{} served, {} shed", served.len(), shed.len());
        shed.iter().for_each(|reply| assert_shed(reply, "busy"));
        wallet.expect(200);
        assert!(system.resident_megabytes(&["gateway", "notifications"]) < before + 150);
        write().await.expect(200);
    }

    #[tokio::test]
    async fn requests_past_the_cap_are_refused_until_the_slow_ones_have_gone() {
        const IN_FLIGHT: usize = 1024;
        let system = System::exclusive().await;
        let (ada, about) = (system.sign_up("Ada").await, &system.about);
        let [url, token] = [&about["public"]["notifications"][0], &about["gateway_token"]]
            .map(|text| text.as_str().unwrap());
        let replica = Client::new(url);
        let read = || {
            let call = replica.get("/settings").header("x-gateway-token", token).header("x-user-id", &ada.id);
            call.once().into_future()
        };
        // Many systems start a process with room for just 1,024 files.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(4096).min(hard), hard).unwrap();
        let before = system.resident_megabytes(&["notifications"]);

        let unfinished = format!(
            "PUT /settings HTTP/1.1\r\nhost: test\r\nx-gateway-token: {token}\r\nx-user-id: {}\r\n\
             content-type: application/json\r\ncontent-length: 1000000\r\n\r\n{{",
            ada.id
        );
        let mut slow_clients = Vec::new();
        for _ in 0..IN_FLIGHT + 100 {
            let mut client = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
            client.write_all(unfinished.as_bytes()).await.unwrap();
            slow_clients.push(client);
        }

        assert_shed(&eventually(read, |reply| reply.status != 200).await, "overloaded");
        system.internal("notifications").get("/openapi.json").once().await.expect(200);
        assert!(system.resident_megabytes(&["notifications"]) < before + 150);
        drop(slow_clients);
        eventually(read, |reply| reply.status == 200).await;
    }

    #[tokio::test]
    async fn a_flood_of_sign_ins_is_shed_and_leaves_the_other_routes_working() {
        // If each were hashed at once, they would take 5.7 GB.
        const CLIENTS: usize = 300;
        let system = System::exclusive().await;
        let (ada, eve) = (system.sign_up("Ada").await, system.anonymous());
        let cores = std::thread::available_parallelism().unwrap().get();
        let most_memory = system.resident_megabytes(&["monolith"]) + 300 + 2 * 19 * cores;

        let refusals = RefCell::new(Vec::new());
        let flood = join_all((0..CLIENTS).map(async |_| {
            loop {
                let guess = json!({ "email": ada.email, "password": "a wrong guess" });
                let reply = eve.post("/auth/login", guess).once().await;
                if reply.status != 401 {
                    refusals.borrow_mut().push(reply);
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }));
        let meanwhile = async {
            eventually(|| async { refusals.borrow().len() }, |count| *count > 0).await;
            ada.get("/me").await.expect(200);
            ada.post("/playlists", json!({ "name": "Rain" })).await.expect(201);
            assert!(system.resident_megabytes(&["monolith"]) < most_memory);
        };
        tokio::select! {
            _ = flood => unreachable!("the flood has no end"),
            () = meanwhile => {}
        }

        let refusals = refusals.take();
        refusals.iter().for_each(|reply| assert_shed(reply, "Try again"));
        assert!(refusals.iter().any(|reply| reply.text().contains("signing in")));
        system.sign_up("Bob").await;
    }

    #[tokio::test]
    async fn an_open_transaction_stalls_no_relay_no_stream_and_no_change_feed() {
        let system = System::exclusive().await;
        let (author, ada) = tokio::join!(system.sign_up("Grace"), system.sign_up("Ada"));
        // Each has an id and a snapshot older than all that follows. How much older makes no difference.
        let mut old = Vec::new();
        for service in ["monolith", "podcasts", "payments", "notifications"] {
            let mut tx = system.database(service).begin().await.unwrap();
            let age = "set transaction isolation level repeatable read; select pg_current_xact_id()";
            sqlx::raw_sql(age).execute(&mut *tx).await.unwrap();
            old.push(tx);
        }
        let show = author.create_show("Night Radio", 0).await;
        ada.follow("shows", &show).await;
        let mut stream = ada.get("/notifications-svc/stream").into_request().send().await.unwrap();

        // Podcasts polls its outbox, and payments reads the log.
        let episode = author.publish_episode(&show, "Pilot").await;
        ada.top_up(100).await;

        let mut heard = String::new();
        while !(heard.contains(&episode) && heard.contains("top_up")) {
            let chunk = timeout(Duration::from_secs(60), stream.chunk()).await.expect("the stream goes on");
            heard += &String::from_utf8_lossy(&chunk.unwrap().expect("the stream stays open"));
        }
        let monolith = system.database("monolith");
        let is_copied = || async {
            let copy = sqlx::query("select from legacy.podcast_item where id = $1::uuid").bind(&episode);
            copy.fetch_optional(&monolith).await.unwrap().is_some()
        };
        eventually(is_copied, |is_copied| *is_copied).await;
        for tx in old {
            tx.commit().await.expect("it was open all along");
        }
    }
}
