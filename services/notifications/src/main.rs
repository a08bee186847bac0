#[tokio::main]
async fn main() -> anyhow::Result<()> {
    notifications::run().await
}
