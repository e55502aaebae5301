//! The drill's stand-in for an agent. It runs under `garita run`, reads tasks from standard input, and prints a report
//! on each.

use std::io::BufRead;

use anyhow::Result;
use garita_policy::Target;
use garita_proxy::own::Offer;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};

use crate::console;
use crate::proxy_client::{self, ProxyClient, ssh};

/// The environment variable that holds the placeholder.
pub const TOKEN_VARIABLE: &str = "DEPLOY_TOKEN";
const MAX_SSH_OUTPUT_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum Task {
    Http { method: String, url: String, body: String },
    Ssh { user: String, host: String, command: String },
    ShowEnvironment,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The status, or the refusal's code.
    pub result: String,
    pub output: String,
}

struct Agent {
    proxy: ProxyClient,
    offer: Offer,
}

pub fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let proxy = ProxyClient::find()?;
    let offer = runtime.block_on(proxy.offer())?;
    let agent = Agent { proxy, offer };
    for line in std::io::stdin().lock().lines() {
        let report = match serde_json::from_str(&line?)? {
            Task::Http { method, url, body } => runtime.block_on(agent.send_request(&method, &url, body))?,
            Task::Ssh { user, host, command } => runtime.block_on(agent.run_command(&user, &host, &command))?,
            Task::ShowEnvironment => {
                let variables: Vec<_> = std::env::vars_os().collect();
                Report { result: String::new(), output: format!("{variables:?}") }
            }
        };
        console::json(&report)?;
    }
    Ok(())
}

impl Agent {
    async fn send_request(&self, method: &str, url: &str, body: String) -> Result<Report> {
        let placeholder = std::env::var(TOKEN_VARIABLE)?;
        let mut request =
            Request::builder().method(method).uri(url).header(AUTHORIZATION, format!("Bearer {placeholder}"));
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        let (response, _connection) = self.proxy.send_https(&self.offer, request.body(body.into())?).await?;
        let result = match proxy_client::refusal_code(response.headers()) {
            Some(code) => code.to_owned(),
            None => response.status().as_u16().to_string(),
        };
        let body = proxy_client::read_body(response).await?;
        Ok(Report { result, output: String::from_utf8_lossy(&body).into_owned() })
    }

    async fn run_command(&self, user: &str, host: &str, command: &str) -> Result<Report> {
        let target = Target::parse(host, 22).map_err(anyhow::Error::msg)?;
        let stream = self.proxy.open_ssh(&target).await?;
        let output = ssh::run_command(stream, user, command, MAX_SSH_OUTPUT_BYTES).await?;
        let result = match output.refusal_code() {
            Some(code) => code.to_owned(),
            None => output.status.unwrap_or(255).to_string(),
        };
        let both_streams = [output.stdout, output.stderr].concat();
        Ok(Report { result, output: String::from_utf8_lossy(&both_streams).into_owned() })
    }
}
