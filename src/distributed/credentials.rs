//! The secret that a coordinator and its workers share, and whose certificates they trust.

use std::{env, fs};

use datafusion::common::{Result, config_datafusion_err, config_err};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::transport::{Certificate, ClientTlsConfig};
use tonic::{Request, Status};

pub const SECRET: &str = "DFCUDA_WORKER_SECRET";
pub const SECRET_FILE: &str = "DFCUDA_WORKER_SECRET_FILE";
const CA_FILE: &str = "DFCUDA_WORKER_CA_FILE";
const SHORTEST_SECRET: usize = 16;

/// The secret that a coordinator and its workers share, and the certificate authority that they
/// trust. Unless they are given these, both use [`from_env`](Self::from_env).
///
/// ```
/// # use std::sync::Arc;
/// use datafusion::prelude::SessionConfig;
/// use datafusion_cuda::{GpuWorker, WorkerCredentials};
///
/// # let secret = "only for this example";
/// let credentials = WorkerCredentials::default().with_secret(secret)?;
/// let worker = GpuWorker::new(None).with_credentials(credentials.clone());
/// let coordinator = SessionConfig::new().with_extension(Arc::new(credentials));
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct WorkerCredentials {
    /// Marked sensitive, which keeps it out of `Debug` and of HTTP/2's header tables.
    bearer: Option<HeaderValue>,
    authority: Option<Certificate>,
}

impl WorkerCredentials {
    /// Takes the secret from `DFCUDA_WORKER_SECRET` or the file at `DFCUDA_WORKER_SECRET_FILE`, and
    /// the authority from the file at `DFCUDA_WORKER_CA_FILE`. None of them has to be set.
    pub fn from_env() -> Result<Self> {
        let none = Self { bearer: None, authority: read_file(CA_FILE)?.map(Certificate::from_pem) };
        let (variable, secret) = match (env::var_os(SECRET), read_file(SECRET_FILE)?) {
            (None, None) => return Ok(none),
            (Some(secret), None) => (SECRET, secret.to_string_lossy().into_owned()),
            (None, Some(secret)) => (SECRET_FILE, secret),
            (Some(_), Some(_)) => return config_err!("set {SECRET} or {SECRET_FILE}, not both"),
        };
        none.with_secret(&secret).map_err(|error| error.context(format!("bad {variable}")))
    }

    /// A secret is one line of at least 16 ASCII characters. Space around it is ignored.
    pub fn with_secret(self, secret: &str) -> Result<Self> {
        let secret = secret.trim_start_matches('\u{feff}').trim();
        match HeaderValue::try_from(format!("Bearer {secret}")) {
            Ok(mut bearer) if secret.is_ascii() && secret.len() >= SHORTEST_SECRET => {
                bearer.set_sensitive(true);
                Ok(Self { bearer: Some(bearer), ..self })
            }
            _ => config_err!(
                "a secret is one line of at least {SHORTEST_SECRET} ASCII characters: \
                 make one with `openssl rand -hex 32`"
            ),
        }
    }

    /// Trusts these PEM certificates for `https://` workers, instead of the system's.
    #[must_use]
    pub fn with_certificate_authority(self, pem: impl AsRef<[u8]>) -> Self {
        Self { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    pub(super) fn has_secret(&self) -> bool {
        self.bearer.is_some()
    }

    pub(super) fn client_tls(&self) -> ClientTlsConfig {
        match self.authority.clone() {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority),
            None => ClientTlsConfig::new().with_native_roots(),
        }
    }

    pub(super) fn present(&self, headers: &mut HeaderMap) {
        headers.extend(self.bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
    }

    /// Checks a call's secret, and removes it.
    pub(super) fn admit(&self, mut call: Request<()>) -> Result<Request<()>, Status> {
        let presented = call.metadata_mut().remove(AUTHORIZATION.as_str());
        let Some(own) = &self.bearer else { return Ok(call) };
        // Digests have one length, so the time does not tell the secret's.
        let is_own = |other: &[u8]| Sha256::digest(own)[..].ct_eq(&Sha256::digest(other)).into();
        let cause = match presented {
            Some(presented) if is_own(presented.as_bytes()) => return Ok(call),
            Some(_) => "has another secret",
            None => "needs a secret",
        };
        Err(Status::unauthenticated(format!(
            "this worker {cause}: give the coordinator and every worker the same {SECRET} or \
             {SECRET_FILE}"
        )))
    }
}

/// Its error leaves out the path, which may be a secret in the wrong variable.
fn read_file(variable: &str) -> Result<Option<String>> {
    let text = env::var_os(variable).map(fs::read_to_string).transpose();
    text.map_err(|error| config_datafusion_err!("cannot read the file at {variable}: {error}"))
}
