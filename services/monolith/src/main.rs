#[tokio::main]
async fn main() -> anyhow::Result<()> {
    monolith::run().await
}
