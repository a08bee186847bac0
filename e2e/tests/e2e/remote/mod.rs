//! The operator's commands with `--url`: no folder, and no password but the admin's.

mod mocks;

use e2e::{System, binary};
use tokio::process::Command;

/// What a command printed, on both streams.
#[derive(Debug)]
struct Ran {
    succeeded: bool,
    text: String,
}

impl Ran {
    #[track_caller]
    fn succeeded_with(&self, text: &str) {
        assert!(
            self.succeeded && self.text.contains(text),
            "expected `{text}` from a success:\n{}",
            self.text
        );
    }

    #[track_caller]
    fn failed_with(&self, text: &str) {
        assert!(
            !self.succeeded && self.text.contains(text),
            "expected `{text}` from a failure:\n{}",
            self.text
        );
    }
}

/// Runs `pymusic` in an empty directory, with only these variables. It must create nothing and print no password.
async fn pymusic(arguments: &str, variables: &[(&str, &str)]) -> Ran {
    let empty = tempfile::tempdir().unwrap();
    let mut command = Command::new(binary());
    command.current_dir(&empty).env_clear().envs(std::env::var("PATH").map(|path| ("PATH", path)));
    let command = command.args(arguments.split(' ')).envs(variables.iter().copied()).kill_on_drop(true);
    let output = command.output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();

    assert_eq!(empty.path().read_dir().unwrap().count(), 0, "`{arguments}` created something");
    for (_, password) in variables.iter().filter(|(name, _)| name.ends_with("PASSWORD")) {
        assert!(!text.contains(password), "`{arguments}` printed a password:\n{text}");
    }
    Ran { succeeded: output.status.success(), text }
}

async fn as_admin(system: &System, arguments: &str) -> Ran {
    let password = system.about["admin"]["password"].as_str().unwrap();
    pymusic(arguments, &[("PYMUSIC_URL", system.gateway()), ("PYMUSIC_ADMIN_PASSWORD", password)]).await
}

#[tokio::test]
async fn the_commands_work_from_an_empty_directory_with_a_url_and_a_password() {
    let system = System::shared().await;
    let (url, password) = (system.gateway(), system.about["admin"]["password"].as_str().unwrap());
    let signed_in = [("PYMUSIC_ADMIN_PASSWORD", password)];
    for (command, text) in [
        ("status", "Stuck sagas"),
        ("status --json", r#""settled""#),
        ("trace none", "request none"),
        ("dead-letters list --topic none", "No dead letters."),
        ("sagas", "STATE"),
        ("mails", ""),
        ("strangler status", "podcasts"),
    ] {
        pymusic(&format!("--url {url} {command}"), &signed_in).await.succeeded_with(text);
        pymusic(&format!("{command} --url {url}/"), &signed_in).await.succeeded_with(text);
    }
    as_admin(&system, "sagas").await.succeeded_with("STATE");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{password}\n")).unwrap();
    let in_file = [("PYMUSIC_ADMIN_PASSWORD_FILE", file.path().to_str().unwrap())];
    pymusic(&format!("sagas --url {url}"), &in_file).await.succeeded_with("STATE");

    let wrong = [("PYMUSIC_ADMIN_PASSWORD", "not the right one")];
    pymusic(&format!("status --url {url}"), &wrong).await.failed_with("the password is wrong");
}

#[tokio::test]
async fn an_author_imports_a_feed_without_the_admins_password() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let feed = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&feed, r#"<rss version="2.0"><channel><title>Night Radio</title></channel></rss>"#)
        .unwrap();

    let import = format!("import {} --email {} --url {}", feed.path().display(), ada.email, system.gateway());
    pymusic(&import, &[("PYMUSIC_PASSWORD", e2e::User::PASSWORD)]).await.succeeded_with("feed.xml");
}

#[tokio::test]
async fn only_the_admin_may_run_an_audit_query_and_only_one_that_the_service_has_named() {
    let system = System::shared().await;
    system.sign_up("Ada").await.get("/admin/audit/monolith/users").await.problem(403);
    let admin = system.admin().await;
    assert!(admin.get("/admin/audit/monolith/users").await.text().ends_with("\"end\"\n"));
    for unknown in ["monolith/passwords", "monolith/users%3F", "nobody/users"] {
        admin.get(&format!("/admin/audit/{unknown}")).await.problem(404);
    }
}

mod crashes {
    use contracts::events::UserRegistered;
    use e2e::eventually;
    use events::Event;

    use super::*;

    #[tokio::test]
    async fn the_audit_works_by_url_on_slow_and_large_tables_and_names_a_service_that_is_down() {
        let system = System::private(&["--no-demo"], &[]).await;
        system.sign_up("Ada").await;
        as_admin(&system, "audit").await.succeeded_with("ok      leftovers");
        as_admin(&system, "stats rebuild").await.succeeded_with("is live");

        // A lock holds a query up for longer than any timeout of the pool, the console or the audit.
        let sandbox = system.database("card-sandbox");
        let mut lock = sandbox.begin().await.unwrap();
        sqlx::raw_sql("lock payment_intents").execute(&mut *lock).await.unwrap();
        let release = async {
            let slow = "select exists (select from pg_stat_activity
                                       where query like '%string_agg%' and query_start < now() - interval '33 s')";
            eventually(|| sqlx::query_scalar(slow).fetch_one(&sandbox), |found| matches!(found, Ok(true)))
                .await
                .unwrap();
            lock.rollback().await.unwrap();
        };
        tokio::join!(as_admin(&system, "audit"), release).0.succeeded_with("ok      cards");

        // More than the audit holds in memory, and more than it looks up with one call.
        let lose = "insert into outbox_journal (event_id, type, key)
                    select gen_random_uuid(), $1, 'key' from generate_series(1, 50020)";
        sqlx::query(lose).bind(UserRegistered::TYPE).execute(&system.database("monolith")).await.unwrap();
        as_admin(&system, "audit").await.failed_with("and 50000 more");

        system.kill("payments").await;
        let audit = as_admin(&system, "audit --wait 0 --skip events").await;
        audit.failed_with("payments cannot answer `unsent-events`");
        audit.failed_with("the audit failed: settled, books, cards, orders, subscriptions, plays, leftovers");
    }
}
