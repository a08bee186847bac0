#[tokio::main]
async fn main() -> anyhow::Result<()> {
    musician::run().await
}
