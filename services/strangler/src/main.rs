#[tokio::main]
async fn main() -> anyhow::Result<()> {
    strangler::run().await
}
