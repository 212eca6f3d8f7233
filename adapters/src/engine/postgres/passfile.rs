//! The `.pgpass` file.

use std::path::Path;

/// The password of the first line that matches. As in libpq, a file that others can read is ignored.
pub(super) fn look_up(path: &Path, host: &str, port: u16, database: &str, user: &str) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    let port = port.to_string();
    let mut lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).map(fields);
    lines.find_map(|fields| {
        let [line_host, line_port, line_database, line_user, password, ..] = fields.as_slice() else { return None };
        let fits = |field: &str, wanted: &str| field == "*" || field == wanted;
        let host_fits = fits(line_host, host) || (host.starts_with('/') && line_host == "localhost");
        let all_fit = host_fits && fits(line_port, &port) && fits(line_database, database) && fits(line_user, user);
        all_fit.then(|| password.clone())
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => field.push(chars.next().unwrap_or(c)),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}
