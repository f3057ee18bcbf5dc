//! The client of one bucket, set up from the environment as each store's own tools are.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, panic, process, thread};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use tenrace_tensor::{Error, ErrorKind, Result, bail, ensure};
use tokio::runtime::Runtime;

/// The longest that one request may take. That of a large file must be allowed a long time.
const TIMEOUT: &str = "1h";
/// The longest that a server may say nothing.
const READ_TIMEOUT: &str = "30s";
/// With any of these, S3's client has credentials without asking the machine's metadata service.
const OWN_CREDENTIALS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
];

pub struct Bucket {
    pub store: Box<dyn ObjectStore>,
    runtime: Runtime,
}

impl Bucket {
    /// A client keeps its connections and its tokens, so each bucket has one. A forked process makes its own.
    pub fn named(scheme: &str, name: &str) -> Result<Arc<Bucket>> {
        static OPEN: Mutex<BTreeMap<(u32, String), Arc<Bucket>>> = Mutex::new(BTreeMap::new());
        let (mut open, key) =
            (OPEN.lock().unwrap_or_else(PoisonError::into_inner), (process::id(), format!("{scheme}://{name}")));
        if !open.contains_key(&key) {
            let store = client(scheme, name)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            open.insert(key.clone(), Arc::new(Bucket { store, runtime }));
        }
        Ok(open[&key].clone())
    }

    /// On a thread of its own, since the caller's may be inside another runtime.
    pub fn wait<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let outcome = thread::scope(|scope| scope.spawn(|| self.runtime.block_on(work)).join());
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

fn client(scheme: &str, name: &str) -> Result<Box<dyn ObjectStore>> {
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    ensure!(is_name, "it names no bucket; write s3://BUCKET/KEY or gs://BUCKET/KEY");
    // It fails only if the program has chosen a provider already.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider takes minutes to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
    let timeouts = [(ClientConfigKey::Timeout, TIMEOUT), (ClientConfigKey::ReadTimeout, READ_TIMEOUT)];
    match scheme {
        "s3" => {
            let mut builder = s3_from_environment()?.with_bucket_name(name).with_retry(retry);
            for (key, value) in timeouts {
                builder = builder.with_config(AmazonS3ConfigKey::Client(key), value);
            }
            Ok(Box::new(builder.build().map_err(failure)?))
        }
        "gs" => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name).with_retry(retry);
            for (key, value) in timeouts {
                builder = builder.with_config(GoogleConfigKey::Client(key), value);
            }
            Ok(Box::new(builder.build().map_err(failure)?))
        }
        _ => bail!("the stores are s3:// and gs://; copy a model from any other to a local folder"),
    }
}

fn s3_from_environment() -> Result<AmazonS3Builder> {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let may_ask_machine = setting("AWS_EC2_METADATA_DISABLED").is_none_or(|value| !value.eq_ignore_ascii_case("true"));
    ensure!(
        may_ask_machine || OWN_CREDENTIALS.into_iter().any(|name| setting(name).is_some()),
        "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    );
    let builder = AmazonS3Builder::from_env();
    // TensorFlow Serving has its own variables for a server that is not Amazon's.
    let of_tensorflow = setting("S3_ENDPOINT").map(|host| match setting("S3_USE_HTTPS").as_deref() {
        _ if host.contains("://") => host,
        Some("0") => format!("http://{host}"),
        _ => format!("https://{host}"),
    });
    let endpoint =
        ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"].into_iter().find_map(setting).or(of_tensorflow);
    Ok(match endpoint {
        Some(endpoint) => builder.with_allow_http(endpoint.starts_with("http://")).with_endpoint(endpoint),
        None => builder,
    })
}

pub fn failure(error: object_store::Error) -> Error {
    Error::new(ErrorKind::Io, without_reply(&error.to_string()))
}

/// Leaves out what a server has replied, but for its code. A refusal may quote the request, with its key and its token.
fn without_reply(message: &str) -> String {
    let (ours, reply) = message.split_at(message.find(['<', '{']).unwrap_or(message.len()));
    let code = reply.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    format!("{ours}{}", code.map_or("", |(code, _)| code))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_shows_no_credentials() {
        let reply = "<?xml?><Error><Code>SignatureDoesNotMatch</Code><AWSAccessKeyId>KEY</AWSAccessKeyId></Error>";
        assert_eq!(super::without_reply(&format!("403 Forbidden: {reply}")), "403 Forbidden: SignatureDoesNotMatch");
    }
}
