//! Internal to tenrace: lists and fetches the files of models on S3 and Google Cloud Storage.
//!
//! A store has no folders, only keys. A *folder* here is a prefix of keys, up to a slash.

mod bucket;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};
use tenrace_tensor::{Error, Result, bail, ensure};

use self::bucket::{Bucket, failure};

/// How many files are fetched at once.
const MOST_DOWNLOADS: usize = 4;

/// A file or a folder in a store.
pub struct Place {
    bucket: Arc<Bucket>,
    key: Key,
}

/// The files under a folder at one moment, in order.
#[derive(PartialEq, Eq)]
pub struct Listing(Vec<ObjectMeta>);

impl std::hash::Hash for Listing {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|file| (&file.location, file.size, file.last_modified, &file.e_tag).hash(hasher));
    }
}

impl Place {
    /// Reads `s3://BUCKET/KEY` or `gs://BUCKET/KEY`.
    pub fn at(url: &str) -> Result<Place> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let key = Key::parse(key).map_err(Error::invalid)?;
        Ok(Place { bucket: Bucket::named(scheme, name)?, key })
    }

    /// The names of the folders right inside this one, and then those of the files.
    pub fn children(&self) -> Result<[Vec<String>; 2]> {
        let found = self.bucket.wait(self.bucket.store.list_with_delimiter(Some(&self.key))).map_err(failure)?;
        let files = Vec::from_iter(found.objects.into_iter().map(|file| file.location));
        Ok([found.common_prefixes, files]
            .map(|keys| keys.iter().filter_map(|key| Some(key.filename()?.to_owned())).collect()))
    }

    pub fn listing(&self) -> Result<Listing> {
        let mut files: Vec<ObjectMeta> =
            self.bucket.wait(self.bucket.store.list(Some(&self.key)).try_collect()).map_err(failure)?;
        // TensorFlow and consoles mark a folder with an empty object of its name.
        let marks_folder = |file: &ObjectMeta, all: &[ObjectMeta]| {
            let holds =
                |other: &ObjectMeta| other.location != file.location && other.location.prefix_matches(&file.location);
            file.location == self.key || (file.size == 0 && all.iter().any(holds))
        };
        let all = files.clone();
        files.retain(|file| !marks_folder(file, &all));
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(Listing(files))
    }

    /// Copies the file or the folder into the empty folder `to`, and gives the path of the copy. It is an error if a file
    /// changes meanwhile.
    pub fn fetch(&self, to: &Path) -> Result<PathBuf> {
        let copy = to.join(local_path(self.key.filename().unwrap_or("model"))?);
        let listing = self.listing()?;
        if listing.0.is_empty() {
            self.bucket.wait(self.download(&self.key, copy.clone()))?;
            return Ok(copy);
        }
        let mut downloads = Vec::new();
        for file in &listing.0 {
            let inside = file.location.as_ref()[self.key.as_ref().len()..].trim_start_matches('/');
            downloads.push(self.download(&file.location, copy.join(local_path(inside)?)));
        }
        self.bucket.wait(stream::iter(downloads).buffer_unordered(MOST_DOWNLOADS).try_collect::<()>())?;
        ensure!(self.listing()? == listing, "it changed as it was fetched; try again once it is whole");
        Ok(copy)
    }

    async fn download(&self, key: &Key, to: PathBuf) -> Result<()> {
        let mut chunks = match self.bucket.store.get(key).await {
            Ok(file) => file.into_stream(),
            // The mark of an empty folder is listed without the slash that its key ends in.
            Err(object_store::Error::NotFound { .. }) if *key != self.key => return Ok(()),
            Err(error) => return Err(failure(error)),
        };
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        let mut file = File::create_new(to)?;
        while let Some(chunk) = chunks.try_next().await.map_err(failure)? {
            file.write_all(&chunk)?;
        }
        Ok(())
    }
}

/// `key` as a path that stays inside the folder that it is joined to.
fn local_path(key: &str) -> Result<&Path> {
    match Path::new(key) {
        path if path.components().all(|part| matches!(part, Component::Normal(_))) => Ok(path),
        _ => bail!("the key '{key}' cannot be the name of a file"),
    }
}
