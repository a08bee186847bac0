//! The one currency that the books are kept in.

use std::sync::Arc;

use anyhow::ensure;
use contracts::DEFAULT_CURRENCY;
use runtime::settings;
use sqlx::PgPool;

/// An ISO 4217 code, in capitals.
#[derive(Clone)]
pub struct Currency(Arc<str>);

impl Currency {
    /// Reads `PYMUSIC_CURRENCY`. Amounts are bare numbers, so a change would turn every rouble into a dollar.
    pub async fn of_books(db: &PgPool) -> anyhow::Result<Self> {
        let code = settings::optional::<String>("PYMUSIC_CURRENCY")?
            .unwrap_or(DEFAULT_CURRENCY.into())
            .to_uppercase();
        ensure!(
            code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase()),
            "PYMUSIC_CURRENCY must be a code of three letters, such as {DEFAULT_CURRENCY}"
        );
        let used = sqlx::query_scalar::<_, String>("select currency from top_ups limit 1");
        if let Some(used) = used.fetch_optional(db).await? {
            ensure!(used == code, "PYMUSIC_CURRENCY is {code}, but the wallets hold {used}");
        }
        Ok(Self(code.into()))
    }

    pub fn code(&self) -> &str {
        &self.0
    }
}
