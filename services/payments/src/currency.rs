//! The one currency that the books are kept in.

use anyhow::ensure;
use contracts::Currency;
use sqlx::PgPool;

/// Amounts are stored with no currency. Changing the setting from RUB to USD would make every rouble a dollar.
pub async fn check_unchanged(db: &PgPool, currency: &Currency) -> anyhow::Result<()> {
    let used = sqlx::query_scalar::<_, String>("select currency from top_ups limit 1");
    if let Some(used) = used.fetch_optional(db).await? {
        let code = currency.code();
        ensure!(used == code, "PYMUSIC_CURRENCY is {code}, but the wallets hold {used}");
    }
    Ok(())
}
