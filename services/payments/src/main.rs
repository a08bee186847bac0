#[tokio::main]
async fn main() -> anyhow::Result<()> {
    payments::run().await
}
