//! Where a stored secret is traded for a token.

use crate::file::Mint;
use crate::keywords::MintKind;
use crate::secret::Secret;

impl Mint {
    /// The policy's `token_url`, or else the service's usual one.
    pub fn endpoint_url(&self, secret: &Secret) -> String {
        #[derive(serde::Deserialize)]
        struct GoogleKeyFile {
            token_uri: String,
        }
        match (&self.token_url, self.kind) {
            (Some(url), _) => url.clone(),
            (None, MintKind::GithubApp) => {
                let installation = self.installation_id.unwrap_or_default();
                format!("https://api.github.com/app/installations/{installation}/access_tokens")
            }
            (None, MintKind::GoogleServiceAccount) => match serde_json::from_slice::<GoogleKeyFile>(secret.expose()) {
                Ok(file) => file.token_uri,
                Err(_) => "https://oauth2.googleapis.com/token".into(),
            },
            (None, MintKind::OauthRefresh | MintKind::OauthClient) => {
                unreachable!("a policy without one does not load")
            }
        }
    }
}
