//! Where requests go, in each form that is needed of it.

use std::hash::{Hash, Hasher};

use garita_policy::{Refusal, Scheme, Target};
use http::uri::Authority;
use http::{HeaderValue, Uri};

use crate::error::bad_request;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Origin {
    pub scheme: Scheme,
    pub target: Target,
    pub authority: Authority,
    pub host_header: HeaderValue,
}

impl Origin {
    pub fn new(scheme: Scheme, target: Target) -> Self {
        let text = target.authority(scheme.default_port());
        let authority = text.parse().expect("a canonical host is plain ASCII");
        let host_header = text.parse().expect("a canonical host is plain ASCII");
        Self { scheme, target, authority, host_header }
    }

    pub fn of_url(uri: &Uri) -> Result<Self, Refusal> {
        let scheme = match uri.scheme_str() {
            Some("https") => Scheme::Https,
            Some("http") => Scheme::Http,
            _ => return Err(bad_request("This is a proxy: send it a CONNECT, or a request with a whole http(s) URL.")),
        };
        let authority = uri.authority().map_or("", Authority::as_str);
        let target = Target::parse(authority, scheme.default_port()).map_err(bad_request)?;
        Ok(Self::new(scheme, target))
    }

    /// Whether `authority` is a spelling of this host and port.
    pub fn is_named_by(&self, authority: &[u8]) -> bool {
        if authority == self.host_header.as_bytes() {
            return true;
        }
        let Ok(authority) = str::from_utf8(authority) else { return false };
        Target::parse(authority, self.scheme.default_port()).is_ok_and(|target| target == self.target)
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.host_header.as_bytes());
    }
}
