//! Paths as URLs. A remote file's path is its scheme, its host and its key, with nothing escaped.

use std::path::Path;

use anyhow::{Result, ensure};
use datafusion::datasource::listing::ListingTableUrl;
use url::Url;

use super::messages::cannot_read;

/// The origin and the key, if it is remote: `s3://bucket` and `folder/file.csv`.
pub fn split_remote(path: &Path) -> Option<(&str, &str)> {
    let text = path.to_str()?;
    let (scheme, rest) = text.split_once("://")?;
    let key = rest.split_once('/').map_or("", |(_, key)| key);
    let origin = text[..text.len() - key.len()].trim_end_matches('/');
    (!scheme.is_empty() && scheme.chars().all(char::is_alphanumeric)).then_some((origin, key))
}

/// Plans and errors show their URLs, so none may hold a password or a signature.
pub fn check_credentials(path: &Path) -> Result<()> {
    let Some((origin, key)) = split_remote(path) else { return Ok(()) };
    ensure!(
        !origin.contains(['@', '?']) && !key.contains('?'),
        "a URL may have no user, password or query, since plans and errors show it. \
         Give credentials in the environment"
    );
    Ok(())
}

/// `path` as a URL, because DataFusion takes `[`, `*` and `?` in a path for a pattern.
pub fn location(path: &Path) -> Result<ListingTableUrl> {
    let url = match split_remote(path) {
        Some((origin, key)) => Url::parse(origin).ok().and_then(|mut url| {
            url.path_segments_mut().ok()?.clear().extend(key.split('/'));
            Some(url)
        }),
        None if path.is_dir() => Url::from_directory_path(std::path::absolute(path)?).ok(),
        None => Url::from_file_path(std::path::absolute(path)?).ok(),
    };
    Ok(ListingTableUrl::parse(url.ok_or_else(|| cannot_read(path, "it has no URL"))?)?)
}
