//! git-lfs with hosts that store the large files themselves, and tell the client which login to send for them.

use std::collections::HashMap;
use std::sync::Mutex;

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

use crate::rig::git::GitHost;
use crate::rig::*;

/// GitLab makes a token for the transfer. This is `user:lfs-token`.
const GITLAB_LOGIN: &str = "Basic dXNlcjpsZnMtdG9rZW4=";

struct LfsHost {
    service: &'static str,
    git: GitHost,
    objects: Mutex<HashMap<String, Bytes>>,
}

impl LfsHost {
    fn answer(&self, seen: &Seen) -> Response<Body> {
        // nginx, which stands before both, refuses a second login.
        if seen.headers.get_all("authorization").iter().count() > 1 {
            return reply(400, &[], "");
        }
        let has_secret = seen.basic_login().is_some_and(|login| login.ends_with(SECRET));
        if !has_secret && seen.header("authorization") != GITLAB_LOGIN {
            return reply(401, &[("www-authenticate", "Basic realm=\"git\"")], "");
        }
        let Some((_, object)) = seen.path.split_once("lfs/objects/") else { return self.git.answer(seen) };
        let oid = object.split('/').next().unwrap();
        match seen.method.as_str() {
            "POST" => self.batch(seen),
            "PUT" => {
                self.objects.lock().unwrap().insert(oid.into(), seen.body.clone());
                reply(200, &[], "")
            }
            _ => reply(200, &[], self.objects.lock().unwrap()[oid].clone()),
        }
    }

    fn batch(&self, seen: &Seen) -> Response<Body> {
        let is_gitlab = self.service == "gitlab";
        let folder = if is_gitlab { "gitlab-lfs" } else { "info/lfs" };
        // Gitea repeats the login that it was sent.
        let login = if is_gitlab { GITLAB_LOGIN } else { seen.header("authorization") };
        let repository = "https://git.example/team/app.git";
        let mut batch: Value = serde_json::from_slice(&seen.body).unwrap();
        let is_upload = batch["operation"] == "upload";
        for object in batch["objects"].as_array_mut().unwrap() {
            let url = format!("{repository}/{folder}/objects/{}", text(&object["oid"]));
            let mut actions = json!({});
            if is_upload {
                let header = json!({"Authorization": login, "Transfer-Encoding": "chunked"});
                actions["upload"] = json!({"href": format!("{url}/{}", object["size"]), "header": header});
                if !is_gitlab {
                    let verify = format!("{repository}/info/lfs/verify");
                    actions["verify"] = json!({"href": verify, "header": {"Authorization": login}});
                }
            } else {
                actions["download"] = json!({"href": url, "header": {"Authorization": login}});
            }
            object["actions"] = actions;
        }
        let body = json!({"objects": batch["objects"]}).to_string();
        reply(200, &[("content-type", "application/vnd.git-lfs+json")], body)
    }
}

fn rig(service: &'static str) -> Rig {
    let host = LfsHost { service, git: GitHost::new(), objects: Mutex::default() };
    let policy = format!("credentials:\n  git: {{service: {service}, hosts: [git.example], env: TOKEN}}");
    Rig::serving(&policy, move |seen| host.answer(seen))
}

#[test]
fn with_gitlab_and_gitea_an_lfs_push_is_one_card_and_a_clone_gets_the_files() {
    for service in ["gitlab", "gitea"] {
        let rig = rig(service);
        rig.sh("git lfs install --skip-repo; git init -q; git lfs install").ok();
        let job = rig.start_agent(
            "set -e; url=https://git.example/team/app.git; git lfs track '*.bin'; head -c 300000 /dev/urandom >a.bin
             git add .; git commit -qm data; git push -q $url main; git clone -q $url /tmp/again; cmp a.bin /tmp/again/a.bin",
        );
        let (output, cards) = rig.approve_all(job);
        output.ok();
        let actions: Vec<&str> = cards.iter().map(|card| text(&card["action"])).collect();
        assert_eq!(actions, ["POST https://git.example/team/app.git/git-receive-pack"], "{service}");
    }
}

#[test]
fn the_token_that_gitlab_makes_for_a_transfer_does_not_reach_the_agent() {
    let batch = r#"{"operation": "upload", "objects": [{"oid": "0a", "size": 1}]}"#;
    let output = rig("gitlab").agent(&format!(
        "curl -sS -u oauth2:$TOKEN --json '{batch}' https://git.example/team/app.git/info/lfs/objects/batch"
    ));
    let answer: Value = serde_json::from_str(output.ok()).unwrap();
    assert_eq!(answer["objects"][0]["actions"]["upload"]["header"]["Authorization"], "*".repeat(GITLAB_LOGIN.len()));
}
