//! Looks a host up once, checks its addresses, and dials those same addresses.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use garita_gate::Route;
use garita_policy::{Refusal, Target};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;

use crate::error::in_time;

/// The head start of each address over the next, from RFC 8305.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Dials the route's host, or what `upstream.connect_to` puts in its place.
pub(crate) async fn connect_directly(route: Route<'_>) -> Result<TcpStream, Refusal> {
    let target = route.target();
    let policy = &route.snapshot().policy;
    if let Some(redirection) = policy.redirection(target) {
        return connect_configured(route, redirection).await;
    }
    let addresses = resolve(route, target).await?;
    for address in &addresses {
        route.check_address(address.ip())?;
    }
    in_time(first_to_answer(addresses), &cannot_reach(target)).await
}

/// Dials an address that the policy itself gives, which may therefore be private.
pub(crate) async fn connect_configured(route: Route<'_>, target: &Target) -> Result<TcpStream, Refusal> {
    let addresses = resolve(route, target).await?;
    in_time(first_to_answer(addresses), &cannot_reach(target)).await
}

async fn resolve(route: Route<'_>, target: &Target) -> Result<Vec<SocketAddr>, Refusal> {
    let found = in_time(lookup_host((target.host.as_str(), target.port)), &cannot_reach(target)).await?;
    let mut addresses: Vec<SocketAddr> = found.collect();
    for address in &addresses {
        route.check_not_own(*address)?;
    }
    // The other family's first address goes second, in case the preferred family has no route.
    if let Some(other) = addresses.iter().position(|address| address.is_ipv4() != addresses[0].is_ipv4()) {
        addresses[1..=other].rotate_right(1);
    }
    Ok(addresses)
}

/// Starts the next attempt when one fails or has had its head start.
async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let Ok(finished) = tokio::time::timeout(ATTEMPT_DELAY, attempts.join_next()).await else { continue };
        let Some(result) = finished else { return Err(failure) };
        match result? {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Err(error) => failure = error,
        }
    }
}

fn cannot_reach(target: &Target) -> String {
    format!("Cannot reach {target}")
}
