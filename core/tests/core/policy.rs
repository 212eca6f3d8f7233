use sandal_core::{Mode, Policy};

#[test]
fn a_bad_policy_names_the_line_and_the_key() {
    for (text, expected) in [
        (
            "mode = 'read-write'\n\ntreshold = 5",
            "line 3: `treshold`: unknown key `treshold`; did you mean `threshold`?",
        ),
        ("[limits]\nmax_row = 5", "line 2: `limits.max_row`: unknown key `max_row`; did you mean `max_rows`?"),
        ("mode = 'ReadWrite'", "line 1: `mode`: unknown value `ReadWrite`; did you mean `read-write`?"),
        ("[limits]\ntimeout = 30", "line 2: `limits.timeout`: expected a time with its unit"),
        ("[limits]\ntimeout = '0s'", "line 2: `limits.timeout`: must be between"),
        ("threshold = -1", "line 1: `threshold`: invalid value"),
        ("[decisions]\n\ndestructive = 'allow'", "line 3: `decisions.destructive`: this tier can never be `allow`"),
        (
            "[access]\ndeny_columns = ['users.a, users.b']",
            "line 2: `access.deny_columns`: `users.a, users.b` is not one name",
        ),
        ("mode = 'read-only'\nmode = 'read-write'", "line 2: "),
    ] {
        let error = Policy::from_toml(text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = "mode = \"read-write\"\n[limits]\ntimeout = \"1m 30s\"\n";
    assert_eq!(Policy::from_toml(&format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"))), Policy::from_toml(clean));
    assert_eq!(Policy::from_toml(clean).unwrap().limits.timeout.as_secs(), 90);
}

#[test]
fn a_policy_survives_its_own_json() {
    let policy = Policy::from_toml("mode = 'read-write'\naccess.schemas = []\nlimits.max_cost = 1e6").unwrap();
    assert_eq!(Policy::from_json(serde_json::to_value(&policy).unwrap()), Ok(policy));
}

#[test]
fn the_file_outranks_the_callers_default_mode() {
    let mode = |text| Policy::from_toml_with_mode(text, Mode::ReadWrite).unwrap().mode;
    assert_eq!((mode(""), mode("mode = 'read-only'")), (Mode::ReadWrite, Mode::ReadOnly));
}
