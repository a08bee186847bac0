//! Every service reads an amount as the card provider does.

use contracts::Currency;

#[test]
fn an_amount_has_the_decimals_that_the_card_provider_gives_its_currency() {
    let written =
        ["RUB", "huf", "IDR", "UGX", "jpy", "KWD"].map(|code| code.parse::<Currency>().unwrap().format(1005));
    assert_eq!(written, ["10.05 RUB", "10.05 HUF", "10.05 IDR", "10.05 UGX", "1005 JPY", "1.005 KWD"]);
}

#[test]
fn a_code_that_is_not_three_letters_is_refused() {
    for code in ["", "EURO", "€", "U$D"] {
        assert!(code.parse::<Currency>().unwrap_err().contains("three letters"), "{code}");
    }
}
