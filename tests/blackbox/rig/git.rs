//! A git host: `git http-backend` behind Basic authentication, with a small LFS server.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

use super::{Body, SECRET, Seen, reply};

/// As at GitHub, large files go to a host of their own, with a signature that the batch reply gives.
const STORAGE: &str = "github-cloud.s3.amazonaws.com";

pub struct GitHost {
    folder: tempfile::TempDir,
    objects: Mutex<HashMap<String, Bytes>>,
}

impl GitHost {
    /// With the one empty repository `team/app.git`.
    pub fn new() -> Self {
        let host = Self { folder: tempfile::tempdir().unwrap(), objects: Mutex::default() };
        assert!(host.git().args(["init", "-q", "--bare", "-b", "main", "team/app.git"]).status().unwrap().success());
        host
    }

    pub fn add_update_hook(&self, script: &str) {
        let path = self.folder.path().join("team/app.git/hooks/update");
        std::fs::write(&path, script).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn answer(&self, seen: &Seen) -> Response<Body> {
        if seen.host == STORAGE {
            if seen.header("authorization") != signature_for(&seen.path[1..]) {
                return reply(403, &[], "");
            }
            return self.lfs(seen, &seen.path);
        }
        if !has_secret_as_password(seen) {
            return reply(401, &[("www-authenticate", "Basic realm=\"git\"")], "");
        }
        match seen.path.split_once("/info/lfs/") {
            Some((_, lfs_path)) => self.lfs(seen, lfs_path),
            None => cgi_response(self.run_backend(seen)),
        }
    }

    /// Runs `git http-backend` as a CGI program, and returns its output.
    fn run_backend(&self, seen: &Seen) -> Bytes {
        let mut backend = self
            .git()
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", self.folder.path())
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("GIT_PROTOCOL", seen.header("git-protocol"))
            .env("REMOTE_USER", "test")
            .env("REQUEST_METHOD", &seen.method)
            .env("PATH_INFO", &seen.path)
            .env("QUERY_STRING", &seen.query)
            .env("CONTENT_TYPE", seen.header("content-type"))
            .env("HTTP_CONTENT_ENCODING", seen.header("content-encoding"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = backend.stdin.take().unwrap();
        let body = seen.body.clone();
        std::thread::spawn(move || input.write_all(&body));
        Bytes::from(backend.wait_with_output().unwrap().stdout)
    }

    fn lfs(&self, seen: &Seen, path: &str) -> Response<Body> {
        let answer = |value: Value| reply(200, &[("content-type", "application/vnd.git-lfs+json")], value.to_string());
        match (seen.method.as_str(), path) {
            ("POST", "objects/batch") => {
                let mut batch: Value = serde_json::from_slice(&seen.body).unwrap();
                let operation = batch["operation"].as_str().unwrap().to_owned();
                for object in batch["objects"].as_array_mut().unwrap() {
                    let oid = object["oid"].as_str().unwrap();
                    let href = format!("https://{STORAGE}/{oid}");
                    let header = json!({"Authorization": signature_for(oid)});
                    object["actions"] = json!({&operation: {"href": href, "header": header}});
                    object["authenticated"] = true.into();
                }
                answer(json!({"objects": batch["objects"]}))
            }
            // The client checks for locks before a push.
            ("POST", _) => answer(json!({"ours": [], "theirs": []})),
            ("PUT", _) => {
                self.objects.lock().unwrap().insert(path.into(), seen.body.clone());
                reply(200, &[], "")
            }
            _ => reply(200, &[], self.objects.lock().unwrap()[path].clone()),
        }
    }

    fn git(&self) -> Command {
        let mut git = Command::new("/usr/bin/git");
        git.current_dir(self.folder.path()).env_clear();
        git
    }
}

fn signature_for(oid: &str) -> String {
    format!("AWS4-HMAC-SHA256 Credential=storage/20270104/us-east-1/s3/aws4_request,SignedHeaders=host,Signature={oid}")
}

fn has_secret_as_password(seen: &Seen) -> bool {
    seen.basic_login().is_some_and(|login| login.ends_with(&format!(":{SECRET}")))
}

fn cgi_response(output: Bytes) -> Response<Body> {
    let head_length = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let head = str::from_utf8(&output[..head_length]).unwrap();
    let headers: Vec<(&str, &str)> = head.lines().filter_map(|line| line.split_once(": ")).collect();
    let status = match headers.iter().find(|(name, _)| *name == "Status") {
        Some((_, value)) => value[..3].parse().unwrap(),
        None => 200,
    };
    reply(status, &headers, output.slice(head_length + 4..))
}
