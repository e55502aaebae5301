//! npm's, PyPI's and cargo's registries with the one package `tiny` each, and enough of GitHub's and Kubernetes' APIs.

use std::fs;
use std::path::Path;

use http::Response;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Body, Seen, reply};

const WHEEL: &str = "tiny-1.0-py3-none-any.whl";

/// `packages` is the folder where `toolchains.sh` has put its files.
pub fn answer(seen: &Seen, packages: &Path) -> Response<Body> {
    let host = &seen.host;
    match (seen.method.as_str(), seen.path.as_str()) {
        ("GET", "/tiny") => json_reply(npm_package(host)),
        ("GET", "/simple/tiny/") => {
            let link = format!("<a href=\"https://{host}/download/{WHEEL}\">{WHEEL}</a>");
            reply(200, &[("content-type", "text/html")], link)
        }
        ("GET", "/config.json") => json_reply(cargo_index_config(host)),
        ("GET", "/ti/ny/tiny") => json_reply(cargo_index_entry(packages)),
        ("GET" | "HEAD", path) if path.starts_with("/download/") => {
            let file = fs::read(packages.join(path.trim_start_matches("/download/"))).unwrap();
            reply(200, &[("cache-control", "max-age=31536000, immutable"), ("etag", "\"1\"")], file)
        }
        ("GET", "/user") => json_reply(json!({"login": "test"})),
        ("GET", "/version") => json_reply(json!({"gitVersion": "v1.0.0"})),
        ("POST", "/graphql") => json_reply(json!({"data": github_graphql(&seen.text())})),
        ("GET", _) => reply(404, &[], "{}"),
        // Every publish succeeds.
        _ => json_reply(json!({})),
    }
}

fn json_reply(value: Value) -> Response<Body> {
    reply(200, &[("content-type", "application/json")], value.to_string())
}

fn npm_package(host: &str) -> Value {
    let tarball = format!("https://{host}/download/tiny.tgz");
    json!({
        "name": "tiny",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": tarball}}},
    })
}

fn cargo_index_config(host: &str) -> Value {
    json!({
        "dl": format!("https://{host}/download/{{crate}}.crate"),
        "api": "https://crates.io",
        "auth-required": host != "index.crates.io",
    })
}

fn cargo_index_entry(packages: &Path) -> Value {
    let checksum = hex::encode(Sha256::digest(fs::read(packages.join("tiny.crate")).unwrap()));
    json!({"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum})
}

/// The data for each of the requests that `gh pr create` sends.
fn github_graphql(request: &str) -> Value {
    if request.contains("createPullRequest") {
        json!({"createPullRequest": {"pullRequest": {"id": "P_1", "url": "https://github.com/team/app/pull/1"}}})
    } else if request.contains("pullRequests") {
        json!({"repository": {"pullRequests": {"nodes": []}}})
    } else {
        json!({"repository": {
            "id": "R_1",
            "name": "app",
            "owner": {"login": "team"},
            "viewerPermission": "WRITE",
            "defaultBranchRef": {"name": "main"},
        }})
    }
}
