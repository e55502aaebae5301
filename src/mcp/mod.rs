//! `garita mcp`: four tools over the proxy and the SSH channel. It has no secret and no authority of its own.

mod credential;
mod http_tool;
mod output;
mod ssh_tool;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow};
use garita_proxy::own::CredentialRequest;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use rmcp::schemars::{self, JsonSchema};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Deserialize;

use crate::proxy_client::ProxyClient;
use http_tool::HttpRequest;
use ssh_tool::SshExec;

/// Well within the time after which clients give up on a silent call.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct McpServer;

#[derive(Deserialize, JsonSchema)]
struct RequestCredential {
    /// A short name for it, such as "stripe"
    name: String,
    /// The hosts that it is for
    hosts: Vec<String>,
    /// What you need it for
    why: String,
}

pub fn serve() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let server = McpServer.serve(rmcp::transport::stdio()).await?;
        server.waiting().await?;
        Ok(())
    });
    // Calls that still wait must end with the agent, and standard input's reader cannot be interrupted.
    runtime.shutdown_background();
    result
}

#[tool_router]
impl McpServer {
    #[tool(
        description = "Send an HTTPS request with a stored credential, which you never see. A write may wait for the user's approval."
    )]
    async fn http_request(
        &self,
        Parameters(request): Parameters<HttpRequest>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        run_tool(context, request.send()).await
    }

    #[tool(description = "Run a command on a server with a stored SSH key. It may wait for the user's approval.")]
    async fn ssh_exec(
        &self,
        Parameters(call): Parameters<SshExec>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        run_tool(context, call.run()).await
    }

    #[tool(
        description = "List the credentials that you can use, and where each may go.",
        annotations(read_only_hint = true)
    )]
    async fn list_credentials(&self, context: RequestContext<RoleServer>) -> CallToolResult {
        run_tool(context, list_credentials()).await
    }

    #[tool(
        description = "Tell the user that you need a credential which is not listed. Never ask them to paste one to you."
    )]
    async fn request_credential(
        &self,
        Parameters(request): Parameters<RequestCredential>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        run_tool(context, request.send()).await
    }
}

#[tool_handler(
    name = "garita",
    instructions = "Garita holds the user's credentials. After a refusal, do what its message says and do not look for another way."
)]
impl ServerHandler for McpServer {}

async fn list_credentials() -> Result<String> {
    let offer = ProxyClient::find()?.offer().await?;
    Ok(serde_json::to_string(&offer.credentials)?)
}

impl RequestCredential {
    async fn send(self) -> Result<String> {
        let Self { name, hosts, why } = self;
        ProxyClient::find()?.request_credential(&CredentialRequest { name, hosts, why }).await?;
        Ok("The user has been told. If they agree they will run `garita add`, and list_credentials will show it."
            .into())
    }
}

/// Reports progress while the call waits. A cancelled call is dropped, which closes its connection.
async fn run_tool(context: RequestContext<RoleServer>, call: impl Future<Output = Result<String>>) -> CallToolResult {
    let result = tokio::select! {
        biased;
        () = context.ct.cancelled() => Err(anyhow!("cancelled")),
        result = call => result,
        never = report_progress(&context) => match never {},
    };
    match result {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

async fn report_progress(context: &RequestContext<RoleServer>) -> Infallible {
    let mut progress = 0.0;
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        progress += 1.0;
        if let Some(token) = context.meta.get_progress_token() {
            let notification = ProgressNotificationParam::new(token, progress)
                .with_message("Waiting for the user's approval or for the server");
            // If the client has gone, the server is about to stop anyway.
            let _ = context.peer.notify_progress(notification).await;
        }
    }
}
