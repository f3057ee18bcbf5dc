//! Models that are kept in an object store. One is fetched whole, and is then read like any other.

use std::path::Path;

use tenrace_tensor::{Result, ensure};

use crate::Located;

/// The URL that `path` spells, if it is one. It is an error if that has credentials in it, which messages would show.
pub fn url_of(path: &Path) -> Result<Option<&str>> {
    let is_scheme = |word: &str| word.len() > 1 && word.chars().all(|c| c.is_ascii_alphanumeric());
    let url = path.to_str().filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)));
    let names_user = |url: &str| url.split('/').nth(2).is_some_and(|host| host.contains(['@', ':']));
    ensure!(
        !url.is_some_and(names_user),
        "a model's URL may have no user, password or port; set those in the environment"
    );
    Ok(url.map(|url| url.trim_end_matches('/')))
}

/// Its number and its URL.
#[cfg(feature = "stores")]
pub type Version = (i64, String);

/// The URLs of the folders inside `url` whose names are numbers, in order, and the names of its files.
#[cfg(feature = "stores")]
pub fn numbered_versions(url: &str) -> Result<(Vec<Version>, Vec<String>)> {
    let [folders, files] = tenrace_store::Place::at(url)?.children()?;
    let mut versions =
        Vec::from_iter(folders.iter().filter_map(|name| Some((name.parse().ok()?, format!("{url}/{name}")))));
    versions.sort();
    Ok((versions, files))
}

/// A value that changes when a file under `url` does.
#[cfg(feature = "stores")]
pub fn listing(url: &str) -> Result<impl std::hash::Hash> {
    tenrace_store::Place::at(url)?.listing()
}

/// A copy of the file or the folder at `url`, which lasts as long as the result.
#[cfg(feature = "stores")]
pub fn fetch(url: &str) -> Result<Located> {
    let folder = crate::output::Temporary::private_folder()?;
    Ok(Located { path: tenrace_store::Place::at(url)?.fetch(folder.path())?, temporaries: vec![folder] })
}

/// As [`fetch`], but of a folder of numbered versions only the newest.
#[cfg(feature = "stores")]
pub(crate) fn fetch_model(url: &str) -> Result<Located> {
    let (mut versions, files) = numbered_versions(url)?;
    let is_model = files.iter().any(|name| crate::saved_model::FILE_NAMES.contains(&name.as_str()));
    fetch(versions.pop().filter(|_| !is_model).as_ref().map_or(url, |(_, newest)| newest))
}

#[cfg(not(feature = "stores"))]
pub(crate) fn fetch_model(_: &str) -> Result<Located> {
    Err(tenrace_tensor::Error::unsupported("a model in an object store needs the crate's feature `stores`"))
}
