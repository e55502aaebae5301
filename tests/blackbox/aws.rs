//! `inject: aws`, with the AWS CLI and a server that checks signatures by the steps that AWS documents.

use std::collections::BTreeMap;
use std::sync::Mutex;

use aws_lc_rs::hmac;
use http::Response;
use sha2::{Digest, Sha256};

use crate::rig::*;

const KEY_ID: &str = "AKIAREALKEYID0000001";

/// A field of the `Authorization` header.
fn field<'a>(seen: &'a Seen, name: &str) -> &'a str {
    seen.header("authorization").split([' ', ',']).find_map(|field| field.strip_prefix(name)).unwrap_or_default()
}

fn is_signed(seen: &Seen) -> bool {
    let (key_id, scope) = field(seen, "Credential=").split_once('/').unwrap_or_default();
    let service = scope.split('/').nth(2).unwrap_or_default();
    let request_hash = hex::encode(Sha256::digest(canonical_request(seen, service)));
    let string_to_sign = ["AWS4-HMAC-SHA256", seen.header("x-amz-date"), scope, &request_hash].join("\n");
    let mut key = format!("AWS4{SECRET}").into_bytes();
    for text in scope.split('/').chain([string_to_sign.as_str()]) {
        key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec();
    }
    let signed_headers: Vec<&str> = field(seen, "SignedHeaders=").split(';').collect();
    let mut aws_headers = seen.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-"));
    let covers_all = aws_headers.all(|name| signed_headers.contains(&name));
    key_id == KEY_ID && covers_all && hex::encode(key) == field(seen, "Signature=")
}

fn canonical_request(seen: &Seen, service: &str) -> String {
    // Every service but S3 has its path escaped twice. The CLI has escaped all but the escapes already.
    let path = if service == "s3" { seen.path.clone() } else { seen.path.replace('%', "%25") };
    let mut query: Vec<(&str, &str)> =
        seen.query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
    query.sort();
    let query: Vec<String> = query.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let names = field(seen, "SignedHeaders=");
    let mut headers = String::new();
    for name in names.split(';') {
        let value = if name == "host" { &seen.host } else { seen.header(name) };
        headers += &format!("{name}:{}\n", value.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    let hash = match seen.header("x-amz-content-sha256") {
        declared if declared.contains("UNSIGNED") => declared.to_owned(),
        _ => hex::encode(Sha256::digest(&seen.body)),
    };
    [&seen.method, &path, &query.join("&"), &headers, names, &hash].join("\n")
}

/// The content of an `aws-chunked` body.
fn unchunked(seen: &Seen) -> Vec<u8> {
    if !seen.header("content-encoding").contains("aws-chunked") {
        return seen.body.to_vec();
    }
    let mut rest = &seen.body[..];
    let mut content = Vec::new();
    loop {
        let line = rest.iter().position(|byte| *byte == b'\r').unwrap();
        let length = usize::from_str_radix(str::from_utf8(&rest[..line]).unwrap(), 16).unwrap();
        if length == 0 {
            return content;
        }
        content.extend(&rest[line + 2..][..length]);
        rest = &rest[line + length + 4..];
    }
}

/// The parts of each object, by its path and then by the query that uploaded the part.
type Objects = BTreeMap<String, BTreeMap<String, Vec<u8>>>;

/// Acts as S3 and STS. To any other service's call it answers with an empty object.
fn answer(seen: &Seen, objects: &mut Objects) -> Response<Body> {
    if !is_signed(seen) {
        return reply(403, &[], "<Error><Code>SignatureDoesNotMatch</Code></Error>");
    }
    match field(seen, "Credential=").split('/').nth(3).unwrap() {
        "s3" if seen.path.starts_with("/v20180820/") => reply(200, &[], "<Result/>"),
        "s3" => answer_as_s3(seen, objects.entry(seen.path.clone()).or_default()),
        "sts" => reply(200, &[], "<R><GetCallerIdentityResult><Account>123</Account></GetCallerIdentityResult></R>"),
        _ => reply(200, &[], "{}"),
    }
}

fn answer_as_s3(seen: &Seen, parts: &mut BTreeMap<String, Vec<u8>>) -> Response<Body> {
    let etag = ("etag", "\"1\"");
    if seen.method == "PUT" {
        parts.insert(seen.query.clone(), unchunked(seen));
        return reply(200, &[etag], "");
    }
    if seen.method == "POST" {
        return reply(200, &[], "<Result><UploadId>1</UploadId></Result>");
    }
    let object = parts.values().cloned().collect::<Vec<_>>().concat();
    let Some((first, last)) = seen.header("range").trim_start_matches("bytes=").split_once('-') else {
        let modified = ("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT");
        return reply(200, &[etag, modified, ("content-length", &object.len().to_string())], object);
    };
    let first = first.parse().unwrap();
    let last = last.parse().unwrap_or(object.len() - 1);
    let range = format!("bytes {first}-{last}/{}", object.len());
    reply(206, &[etag, ("content-range", &range)], object[first..=last].to_vec())
}

fn rig(secret: &str) -> Rig {
    let objects = Mutex::new(Objects::new());
    let rig =
        Rig::serving("credentials:\n  aws: {service: aws}", move |seen| answer(seen, &mut objects.lock().unwrap()));
    rig.set_secret("aws", secret);
    rig.write("home/.aws/config", "[default]\nregion = eu-west-1\n");
    rig
}

/// A script that reaches the origin with no Garita, and with this secret key.
fn run_directly(rig: &Rig, script: &str, secret_key: &str) -> Output {
    rig.shell(script)
        .env("AWS_ENDPOINT_URL", format!("https://localhost:{}", rig.origin.port))
        .env("AWS_CA_BUNDLE", rig.root.join("origin-ca.pem"))
        .env("AWS_ACCESS_KEY_ID", KEY_ID)
        .env("AWS_SECRET_ACCESS_KEY", secret_key)
        .finish()
}

const COPY: &str = "set -e; head -c 20000000 /dev/urandom >large; echo small >small
    for f in small large; do aws s3 cp --quiet $f \"s3://bucket/a b+ñ/$f\"; aws s3 cp --quiet \"s3://bucket/a b+ñ/$f\" back; cmp $f back; done";

#[test]
fn the_aws_cli_uploads_and_downloads_with_and_without_garita() {
    let rig = rig(&format!("{KEY_ID}:{SECRET}"));
    run_directly(&rig, COPY, "wrong").failed();
    run_directly(&rig, COPY, SECRET).ok();

    let (output, cards) = rig.approve_all(rig.start_agent(COPY));
    output.ok();
    let headlines: Vec<&str> = cards.iter().filter_map(|card| text(&card["detail"]).lines().next()).collect();
    assert_eq!(
        headlines,
        ["AWS s3:PutObject or CreateBucket in eu-west-1", "AWS s3:CompleteMultipartUpload in eu-west-1"]
    );
    let is_streamed = |seen: &Seen| {
        seen.host.contains("amazonaws") && seen.header("x-amz-content-sha256") == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    };
    assert!(rig.origin.seen().iter().any(is_streamed));
}

#[test]
fn a_call_is_judged_and_shown_by_its_operation() {
    let rig = rig(&format!(
        r#"{{"Version": 1, "AccessKeyId": "{KEY_ID}", "SecretAccessKey": "{SECRET}", "SessionToken": "session-token"}}"#
    ));
    assert_eq!(rig.agent("aws sts get-caller-identity --query Account --output text").ok(), "123");
    assert_eq!(rig.origin.seen()[0].header("x-amz-security-token"), "session-token");
    rig.agent("aws iam create-access-key").failed();
    let job = rig.start_agent("aws ec2 terminate-instances --instance-ids i-1");
    assert_has(text(&rig.deny()["detail"]), &["AWS ec2:TerminateInstances in eu-west-1", "InstanceId.1: i-1"]);
    job.finish().failed();
    assert_eq!(rig.results(), ["200", "policy", "denied"]);
}

#[test]
fn each_service_is_signed_in_its_own_way_at_each_form_of_host() {
    // An ARN in a path shows how often the path is escaped, and EBS leaves an upload's body unsigned.
    const BY_SERVICE: &str = "set -e; echo block >block
        aws s3tables list-namespaces --table-bucket-arn arn:aws:s3tables:eu-west-1:111122223333:bucket/b --prefix 'a b+/'
        aws s3vectors list-tags-for-resource --resource-arn arn:aws:s3vectors:eu-west-1:111122223333:bucket/b
        aws ebs put-snapshot-block --snapshot-id snap-1 --block-index 0 --block-data block --data-length 6 \\
            --checksum 'a   b' --checksum-algorithm SHA256";
    const BY_HOST: &str = "
        aws sagemaker-runtime invoke-endpoint --endpoint-name e --body x out
        aws dynamodbstreams list-streams
        aws pricing describe-services --region us-east-1
        aws s3control list-tags-for-resource --account-id 111122223333 --resource-arn arn:aws:s3:::bucket/a
        AWS_USE_DUALSTACK_ENDPOINT=true aws lambda get-account-settings";
    let rig = rig(&format!("{KEY_ID}:{SECRET}"));
    run_directly(&rig, BY_SERVICE, SECRET).ok();
    let direct_requests = rig.origin.seen().len();

    let (output, _cards) = rig.approve_all(rig.start_agent(&format!("{BY_SERVICE}{BY_HOST}")));
    output.ok();
    let describe = |seen: &Seen| {
        let scope: Vec<&str> = field(seen, "Credential=").split('/').collect();
        format!("{} at {} in {}", scope[3], seen.host, scope[2])
    };
    assert_eq!(
        rig.origin.seen()[direct_requests..].iter().map(describe).collect::<Vec<_>>(),
        [
            "s3tables at s3tables.eu-west-1.amazonaws.com in eu-west-1",
            "s3vectors at s3vectors.eu-west-1.api.aws in eu-west-1",
            "ebs at ebs.eu-west-1.amazonaws.com in eu-west-1",
            "sagemaker at runtime.sagemaker.eu-west-1.amazonaws.com in eu-west-1",
            "dynamodb at streams.dynamodb.eu-west-1.amazonaws.com in eu-west-1",
            "pricing at api.pricing.us-east-1.amazonaws.com in us-east-1",
            "s3 at 111122223333.s3-control.eu-west-1.amazonaws.com in eu-west-1",
            "lambda at lambda.eu-west-1.api.aws in eu-west-1",
        ]
    );
}

#[test]
fn no_coding_or_sister_service_disguises_a_call() {
    let rig = rig(&format!("{KEY_ID}:{SECRET}"));
    rig.apply("credentials:\n  aws: {service: aws}\napprovals: {hold: 200ms}");
    let output = rig.agent(
        r#"signed() { curl -s -o /dev/null -w '%header{garita-error}\n' -u $AWS_ACCESS_KEY_ID:x --aws-sigv4 aws:amz:eu-west-1:"$@"; }
           signed sts 'https://sts.eu-west-1.amazonaws.com//?Action=GetSessionToken' -H 'Content-Encoding: x' -H 'Content-Type: text/plain' -d x
           signed s3 'https://s3-control.eu-west-1.amazonaws.com/v20180820/jobs?uploads' -d x"#,
    );
    assert_eq!(output.words(), ["policy", "approval_timeout"]);
}
