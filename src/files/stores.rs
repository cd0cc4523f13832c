//! Connects to a bucket or a web server when a URL first names it.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ClientConfigKey::Timeout;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore};
use url::{Position, Url};

use super::location::check_credentials;

/// For a whole request, which may be the download of a large file. The default is half a minute.
const TIMEOUT: &str = "1h";

/// Each store takes its credentials from the environment.
#[derive(Debug, Default)]
pub struct Stores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        check_credentials(Path::new(url.as_str())).map_err(|e| config_datafusion_err!("{e}"))?;
        self.0.get_store(url).or_else(|_| {
            let store = connect(url)?;
            self.0.register_store(url, Arc::clone(&store));
            Ok(store)
        })
    }
}

fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let origin = &url[..Position::BeforePath];
    Ok(match url.scheme() {
        "s3" => {
            let builder = AmazonS3Builder::from_env().with_url(origin);
            Arc::new(builder.with_config(AmazonS3ConfigKey::Client(Timeout), TIMEOUT).build()?)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_url(origin);
            Arc::new(builder.with_config(GoogleConfigKey::Client(Timeout), TIMEOUT).build()?)
        }
        scheme @ ("http" | "https") => {
            let options = ClientOptions::new()
                .with_allow_http(scheme == "http")
                .with_config(Timeout, TIMEOUT);
            Arc::new(HttpBuilder::new().with_url(origin).with_client_options(options).build()?)
        }
        other => return config_err!("a URL starts with s3, gs, https or http, not {other}"),
    })
}
