//! The built-in presets for services, checked against what the services publish.

use std::process::Command;

use garita_policy::presets::SERVICES;
use garita_policy::{Action, ApprovalKind, Claim, Code, Effect, HttpAction, Policy, Requester, Signature, Target};

use crate::rig::*;

#[derive(Debug, PartialEq)]
enum Outcome {
    Passes,
    Masks(Vec<&'static str>),
    Asks,
    Refused(Code),
}

/// One credential for each preset, under the preset's name. Those that people host themselves are at `own.example`.
fn every_preset() -> Policy {
    let mut text = "credentials:\n".to_owned();
    for (name, preset) in SERVICES.iter() {
        let hosts = if preset.hosts.is_empty() { ", hosts: [own.example]" } else { "" };
        text += &format!("  {name}: {{service: {name}{hosts}}}\n");
    }
    Policy::parse(&text, &[0; 32]).unwrap()
}

fn only(preset: &str) -> Policy {
    let hosts = if SERVICES[preset].hosts.is_empty() { ", hosts: [own.example]" } else { "" };
    Policy::parse(&format!("credentials: {{{preset}: {{service: {preset}{hosts}}}}}"), &[0; 32]).unwrap()
}

/// `request` is a method, or an AWS operation, and then a URL.
fn outcome(policy: &Policy, preset: &str, request: &str) -> Outcome {
    let (first, url) = request.split_once(' ').unwrap();
    let is_operation = first.contains(':');
    let mut action = HttpAction::new(if is_operation { "POST" } else { first }, url).unwrap();
    action.claim = Claim::Placed(preset.parse().unwrap());
    if is_operation {
        action.effect = Effect::Calls(vec![first.into()]);
    }
    let masked = policy.credential(preset).unwrap().http().unwrap().masked_fields(&action);
    match policy.judge(&Action::Http(action), Requester { signature: Signature::Pinned, agent: None, scope: None }) {
        Err(refusal) => Outcome::Refused(refusal.code),
        Ok(needs) if needs.approval == Some(ApprovalKind::Call) => Outcome::Asks,
        Ok(_) if masked.is_empty() => Outcome::Passes,
        Ok(_) => Outcome::Masks(masked),
    }
}

#[test]
fn every_preset_loads_beside_the_others_and_names_its_sources() {
    assert!(SERVICES.len() >= 40);
    let policy = every_preset();
    for credential in policy.credentials() {
        let preset = credential.http().unwrap().preset;
        let placeholder = credential.placeholder.as_str();
        assert!(!preset.sources.is_empty() && !preset.env.is_empty());
        assert!(placeholder.starts_with(&preset.shape.prefix));
        assert_eq!(policy.placeholders_in(placeholder.as_bytes()).next().unwrap().name, credential.name);
    }
}

#[test]
fn no_read_that_an_api_description_says_returns_a_secret_passes_unmasked() {
    let listed = std::fs::read_to_string(source("tests/fixtures/secret_reads.tsv")).unwrap();
    let rows: Vec<&str> = listed.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(rows.len() > 400);
    let policy = every_preset();
    let mut leaks = Vec::new();
    for row in rows {
        let [preset, request, fields] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let request = if request.contains(' ') { request.to_owned() } else { format!("GET {request}") };
        let is_safe = match outcome(&policy, preset, &request) {
            Outcome::Passes => false,
            Outcome::Masks(masked) => fields.split(' ').all(|field| masked.contains(&field)),
            Outcome::Asks | Outcome::Refused(Code::Policy) => true,
            // AWS has hosts that its preset leaves out. Anywhere else, the row would have tested nothing.
            Outcome::Refused(code) => code == Code::WrongHost && preset == "aws",
        };
        if !is_safe {
            leaks.push(row);
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn reads_that_no_description_shows_to_return_a_secret_ask_too() {
    let policy = every_preset();
    for (preset, request) in [
        ("aws", "GET https://finspace-api.us-east-1.amazonaws.com/credentials/programmatic?environmentId=1"),
        ("aws", "GET https://s3-control.us-east-1.amazonaws.com/v20180820/accessgrantsinstance/dataaccess"),
        ("github", "GET https://api.github.com/user/codespaces/a-b?internal=true"),
        ("gitlab", "GET https://gitlab.com/jwt/auth?service=container_registry"),
        ("gitlab", "GET https://gitlab.com/api/v4/projects/a%2Fb/pipeline_schedules/7"),
    ] {
        assert_eq!(outcome(&policy, preset, request), Outcome::Asks, "{request}");
    }
}

#[test]
fn everyday_reads_and_model_calls_raise_no_card() {
    const BEDROCK: &str = "https://bedrock-runtime.us-east-1.amazonaws.com/model";
    let policy = every_preset();
    for (preset, request) in [
        ("aws", format!("POST {BEDROCK}/anthropic.claude-v2%3A1/invoke").as_str()),
        (
            "aws",
            &format!("POST {BEDROCK}/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprofile%2Fa/invoke-with-response-stream"),
        ),
        ("aws", "POST https://bedrock-runtime-fips.us-east-1.api.aws/model/a/converse-stream"),
        ("aws", "POST https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages"),
        ("aws", "GET https://assets.s3.us-east-1.amazonaws.com/apps/index.html"),
        ("aws", "GET https://amplify.us-east-1.amazonaws.com/apps/a/branches/main/jobs"),
        ("aws", "GET https://eks.us-east-1.amazonaws.com/clusters/a"),
        ("cloudflare", "GET https://api.cloudflare.com/client/v4/accounts/a/pages/projects/b"),
        ("cloudflare", "GET https://api.cloudflare.com/client/v4/accounts/a/challenges/widgets"),
        ("gcp", "GET https://run.googleapis.com/v2/projects/a/locations/b/services/c"),
        ("gcp", "GET https://container.googleapis.com/v1/projects/a/locations/b/clusters/c"),
        ("github", "GET https://api.github.com/repos/a/b/pulls/1"),
        ("github", "GET https://api.github.com/user/codespaces"),
        ("gitlab", "GET https://gitlab.com/api/v4/projects/a%2Fb"),
        ("gitlab", "GET https://gitlab.com/api/v4/projects/1/pipeline_schedules"),
        ("netlify", "GET https://api.netlify.com/api/v1/sites/a"),
        ("vercel", "GET https://api.vercel.com/v9/projects/a"),
    ] {
        let outcome = outcome(&policy, preset, request);
        assert!(matches!(outcome, Outcome::Passes | Outcome::Masks(_)), "{request}: {outcome:?}");
    }
    // DynamoDB would ignore the path, and do what a header names.
    for url in
        ["https://bedrock-runtime.ddb.us-east-1.amazonaws.com/model/a/invoke", &format!("{BEDROCK}/../async-invoke")]
    {
        assert_eq!(outcome(&policy, "aws", &format!("POST {url}")), Outcome::Asks, "{url}");
    }
    let file = "GET https://api.github.com/repos/a/b/contents/fixture.json";
    assert_eq!(outcome(&policy, "github", file), Outcome::Passes, "a project's own file is never altered");
}

#[test]
fn the_aws_preset_is_bound_to_the_hosts_in_botocores_endpoint_rules_and_not_to_customers_hosts() {
    // These need SigV4A, an S3 Express session, or hardware on the customer's premises, or are for AWS's own use.
    const LEFT_OUT: [&str; 7] =
        ["endpoint.events", "endpoints.email", "s3-global", "s3express-", "s3-outposts", "kinesisid1", ".us-gov."];
    let script = source("tests/clients/aws_endpoints.py");
    let output = Command::new(format!("{TOOLS}/bin/python")).arg(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listed = String::from_utf8(output.stdout).unwrap();
    assert!(listed.lines().count() > 1500);

    let policy = only("aws");
    let is_bound =
        |host: &str| policy.credential("aws").unwrap().http().unwrap().is_bound_to(&Target::parse(host, 443).unwrap());
    // Joining every prefix to every rule also gives S3 names with two ids, which botocore never forms.
    let is_left_out = |host: &str| {
        LEFT_OUT.iter().any(|part| host.contains(part)) || (host.starts_with("id1.id1") && host.contains(".s3"))
    };
    let unbound: Vec<&str> = listed.lines().filter(|host| !is_bound(host) && !is_left_out(host)).collect();
    assert_eq!(unbound, [""; 0]);
    for host in [
        "abc123.execute-api.us-east-1.amazonaws.com",
        "abc123.appsync-api.us-east-1.amazonaws.com",
        "app-1.us-east-1.elb.amazonaws.com",
        "ec2-1-2-3-4.eu-west-1.compute.amazonaws.com",
        "abc123.lambda-url.us-east-1.on.aws",
    ] {
        assert!(!is_bound(host), "{host}");
    }
}

#[test]
fn downloads_from_hugging_faces_storage_hosts_raise_no_card() {
    let policy = only("huggingface");
    let asks = |host: &str| {
        let action = HttpAction::new("GET", &format!("https://{host}/file")).unwrap();
        let needs = policy
            .judge(&Action::Http(action), Requester { signature: Signature::Pinned, agent: None, scope: None })
            .unwrap();
        needs.approval.is_some()
    };
    for host in [
        "cdn-lfs-us-1.hf.co",
        "transfer.xethub-eu.hf.co",
        "aws.cdn.hf.co",
        "eu-west-3.aws.cdn.hf.co",
        "us-east1.us.gcp.cdn.hf.co",
    ] {
        assert!(!asks(host), "{host}");
    }
    assert!(asks("someones-app.hf.space"));
}

#[test]
fn a_vercel_deploy_hook_is_refused_even_without_the_placeholder() {
    let rig = Rig::new("credentials:\n  vercel: {service: vercel, hosts: [api.example]}\n");
    let output = rig.agent(
        "TOKEN=none; call https://api.example/v1/integrations/deploy/prj_1/hook; call https://api.example/v2/user",
    );
    assert_eq!(output.words(), ["policy", "200"]);
    assert_eq!(rig.origin.seen().len(), 1);
}

#[test]
fn the_aws_cli_calls_a_bedrock_model_with_no_card() {
    let rig = Rig::serving("credentials:\n  aws: {service: aws}\n", |_| reply(200, &[], "{}"));
    rig.set_secret("aws", &format!("AKIAREALKEYID0000001:{SECRET}"));
    let bedrock = "aws --region eu-west-1 bedrock-runtime";
    let model = "--model-id arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.model-v1:0";
    rig.agent(&format!("{bedrock} converse {model} && {bedrock} invoke-model {model} --body '{{}}' reply")).ok();
    assert_eq!(rig.origin.seen().len(), 2);
    assert_eq!(rig.cards_raised(), [""; 0]);

    // A job writes to a bucket.
    let output = "--output-data-config 's3OutputDataConfig={s3Uri=s3://bucket}'";
    let job = rig.start_agent(&format!("{bedrock} start-async-invoke {model} --model-input '{{}}' {output}"));
    assert_has(rig.approve().to_string(), &["async-invoke"]);
    job.finish().ok();
}
