//! The currency that amounts are in, and how many decimals it has.
//!
//! This is the card provider's table, because amounts go to it unchanged. Other tables differ from it: a browser
//! gives the forint no decimals, so 1000 would be a thousand forints on the page and ten on the card.

use std::str::FromStr;
use std::sync::Arc;

/// The provider counts any other currency in hundredths, even ISK and UGX, which have no such coin.
const WITHOUT_DECIMALS: [&str; 15] =
    ["BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"];
const WITH_THREE_DECIMALS: [&str; 5] = ["BHD", "JOD", "KWD", "OMR", "TND"];

/// The one currency of all amounts.
#[derive(clap::Args)]
pub struct CurrencySettings {
    #[arg(env = "PYMUSIC_CURRENCY", default_value = "RUB")]
    pub currency: Currency,
}

/// An ISO 4217 code, in capitals.
#[derive(Clone, Debug)]
pub struct Currency(Arc<str>);

impl Currency {
    pub fn code(&self) -> &str {
        &self.0
    }

    /// An amount counts in the last of these decimals, the minor unit.
    pub fn decimals(&self) -> u32 {
        match self.code() {
            code if WITHOUT_DECIMALS.contains(&code) => 0,
            code if WITH_THREE_DECIMALS.contains(&code) => 3,
            _ => 2,
        }
    }

    /// Writes a price or a payment, which is never negative, as people do: `299.00 RUB`.
    pub fn format(&self, minor_units: i64) -> String {
        let (code, whole) = (self.code(), 10_i64.pow(self.decimals()));
        match self.decimals() as usize {
            0 => format!("{minor_units} {code}"),
            decimals => format!("{}.{:0decimals$} {code}", minor_units / whole, minor_units % whole),
        }
    }
}

impl FromStr for Currency {
    type Err = &'static str;

    fn from_str(code: &str) -> Result<Self, Self::Err> {
        if code.len() != 3 || !code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err("a currency must be a code of three letters, such as RUB");
        }
        Ok(Self(code.to_ascii_uppercase().into()))
    }
}
