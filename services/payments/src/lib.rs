//! Wallets, top-ups, charges, refunds and royalties.
