#[tokio::main]
async fn main() -> anyhow::Result<()> {
    card_sandbox::run().await
}
