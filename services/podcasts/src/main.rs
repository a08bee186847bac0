#[tokio::main]
async fn main() -> anyhow::Result<()> {
    podcasts::run().await
}
