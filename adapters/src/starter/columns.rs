//! Guesses from a name and a type whether a column holds a secret or personal data.

use sandal_core::catalog::{Column, Table};

use super::snake_case;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Deny,
    /// The mask, as TOML.
    Mask(&'static str),
}

const FINDABLE: Treatment = Treatment::Mask(r#"{ show = "token", lookup = true }"#);

/// The words that give a column away, the gravest first.
const SIGNS: [(&str, Treatment); 4] = [
    (
        "password passwd pwd passphrase passcode secret token tokens salt apikey api_key access_key private_key \
         signing_key encryption_key session_key license_key credential credentials otp totp recovery_code \
         recovery_codes backup_codes reset_code verification_code security_answer cvv cvc pin",
        Treatment::Deny,
    ),
    (
        "card_number credit_card cc_number pan iban account_number bank_account routing_number",
        Treatment::Mask("\"last4\""),
    ),
    (
        "email emails e_mail first_name last_name full_name firstname lastname fullname surname given_name family_name",
        FINDABLE,
    ),
    (
        "ssn social_security national_id passport tax_id drivers_license phone telephone mobile fax address street \
         ip dob birth birthday birthdate salary",
        Treatment::Mask("\"hidden\""),
    ),
];

/// A last word that makes a column a fact about such a value, as in `token_type` and `address_id`.
const FACTS: &str = "id uuid at on count type kind status verified confirmed enabled required used length algorithm \
                     name expires expiry limit total provider template subject domain country";

/// The words of the tables whose whole purpose is a secret.
const SECRET_TABLES: &str = "api_keys api_key apikeys credentials secrets tokens password_resets passwords";

/// The tables whose plain `name` is a person's.
const PEOPLE: &str = "users user customers customer people person employees employee patients patient contacts members";

fn has_phrase(name: &str, phrases: &str) -> bool {
    phrases.split_whitespace().any(|phrase| format!("_{name}_").contains(&format!("_{phrase}_")))
}

fn ends_in(name: &str, phrases: &str) -> bool {
    phrases.split_whitespace().any(|phrase| format!("_{name}").ends_with(&format!("_{phrase}")))
}

pub(super) fn holds_secrets(table: &Table) -> bool {
    ends_in(&snake_case(&table.name.name), SECRET_TABLES)
}

pub(super) fn treatment(table: &Table, column: &Column) -> Option<Treatment> {
    let (name, owner) = (snake_case(&column.name), snake_case(&table.name.name));
    let type_name = column.type_name.to_ascii_lowercase();
    // A MongoDB object is listed with each of its fields too.
    if ["bool", "tinyint(1)", "bit", "object", "enum"].iter().any(|start| type_name.starts_with(start)) {
        return None;
    }
    let name = match name.as_str() {
        "name" if ends_in(&owner, PEOPLE) => "full_name".to_owned(),
        "number" if ends_in(&owner, "cards card") => "card_number".to_owned(),
        "cards_number" => "card_number".to_owned(),
        // PostgreSQL folds `passwordHash` into one word.
        "passwordhash" | "hashedpassword" | "accesstoken" | "refreshtoken" | "clientsecret" => "secret".to_owned(),
        _ => name,
    };
    let is_meant = |signs: &str| ends_in(&name, signs) || (has_phrase(&name, signs) && !ends_in(&name, FACTS));
    let (_, treatment) = SIGNS.into_iter().find(|(signs, _)| is_meant(signs))?;
    // `input_tokens` is a count, and `password_changed` a time.
    let is_figure =
        ["int", "num", "dec", "real", "float", "double", "date", "time"].iter().any(|kind| type_name.contains(kind));
    let can_be_a_figure = treatment != Treatment::Deny || ends_in(&name, "pin cvv cvc otp");
    (can_be_a_figure || !is_figure).then_some(treatment)
}
