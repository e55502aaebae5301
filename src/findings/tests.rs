//! Where each kind of file sends its token.

use super::{Obstacle, tokens};

const TOKENS: [(&str, &str); 6] = [
    ("<npm>", "npm_Zq81hT5vLw0Kd93mXc27Rb64"),
    ("<gh>", "ghp_Zq81hT5vLw0Kd93mXc27Rb64"),
    ("<gl>", "glpat-Zq81hT5vLw0Kd93mXc27"),
    ("<pypi>", "pypi-AgEZq81hT5vLw0Kd93mXc27Rb64"),
    ("<ai>", "sk-proj-Zq81hT5vLw0Kd93mXc27Rb64"),
    ("<any>", "Zq81hT5vLw0Kd93mXc27Rb64"),
];

/// For each token: the host that the file names, or else its preset, or else why it is left.
fn destinations(form: &str) -> String {
    let mut content = form.to_owned();
    for (mark, token) in TOKENS {
        content = content.replace(mark, token);
    }
    let mut found = Vec::new();
    for token in tokens(&content) {
        found.push(match (token.obstacle, token.target()) {
            (Some(Obstacle::UnknownPlace), Some(target)) => format!("{}?", target.authority(443)),
            (Some(obstacle), _) => format!("{obstacle:?}"),
            (None, Some(target)) => target.authority(443),
            (None, None) => token.service.unwrap().to_owned(),
        });
    }
    found.join(" ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (form, expected) in cases {
        let as_windows_saves_it = format!("\u{feff}{}\r\n", form.replace('\n', "\r\n"));
        for form in [*form, &as_windows_saves_it] {
            let found = destinations(form);
            if found != *expected {
                wrong.push(format!("{form:?} gives {found:?} and not {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_host_that_a_package_managers_file_names_wins() {
    check(&[
        ("//npm.acme.test/:_authToken=<npm>", "npm.acme.test"),
        ("//npm.acme.test:8443/a/b/:_authToken = \"<any>\"", "npm.acme.test:8443"),
        ("//npm.pkg.github.com/:_authToken=<gh>\n//registry.npmjs.org/:_authToken=<npm>", "npm.pkg.github.com npm"),
        ("registry=https://npm.acme.test/\n_authToken=<npm>", "npm.acme.test"),
        ("registry=http://localhost:4873/\n//localhost:4873/:_authToken=<npm>", "NotPlain"),
        ("//npm.acme.test/:_auth=<any>", "NotPlain"),
        ("npmRegistries:\n  //npm.acme.test:\n    npmAuthToken: <npm>", "npm.acme.test"),
        (
            "npmScopes:\n  a:\n    npmAuthToken: <npm>\n    npmRegistryServer: https://a.test\nnpmAuthToken: <npm>2",
            "a.test UnknownHost",
        ),
        ("[install.scopes]\na = { token = \"<npm>\", url = \"https://a.test/\" }", "a.test"),
        ("[pypi]\npassword = <pypi>\n[own]\nrepository = https://a.test/\npassword = <pypi>2", "pypi a.test"),
        ("[testpypi]\nusername = __token__\npassword = <pypi>", "test.pypi.org"),
        ("[global]\nindex-url = https://me:<gl>@git.test/simple", "git.test"),
        ("---\nBUNDLE_RUBYGEMS__PKG__GITHUB__COM: \"<gh>\"", "rubygems.pkg.github.com"),
        ("---\nhttps://gems.test: rubygems_<any>", "gems.test"),
        (r#"{"gitlab-token": {"git.test": "<gl>"}, "github-oauth": {"github.com": "<gh>"}}"#, "git.test github"),
    ]);
}

#[test]
fn the_host_that_a_tools_file_names_wins() {
    check(&[
        ("machine github.com login me password <gh>\nmachine ghe.test\n login me\n password <gh>2", "github ghe.test"),
        ("machine a.test login me password <any>\ndefault login me password <gh>", "a.test? UnknownHost"),
        ("https://me:<gh>@ghe.test\nhttps://<gh>2:x-oauth-basic@github.com", "ghe.test github"),
        ("[http \"https://ghe.test/\"]\n\textraheader = Authorization: Bearer <gh>", "ghe.test"),
        ("github.com:\n  oauth_token: <gh>\nghe:\n  users:\n    me:\n      oauth_token: <gh>2", "github ghe"),
        ("host: gitlab.com\nhosts:\n  git.test:\n    token: <gl>", "git.test"),
        ("credentials \"tf.test\" {\n  token = \"<gl>\"\n}", "tf.test"),
        ("[tool.release]\ntoken = \"<gh>\"", "UnknownHost"),
        ("curl -H 'Authorization: Bearer <gh>' https://ghe.test/api", "ghe.test"),
        ("[defaults]\nurl=https://sentry.test/\n[auth]\ntoken=sntryu_<any>", "UnknownHost"),
        ("clusters:\n- cluster:\n    server: https://k.test\nusers:\n- user:\n    token: <gh>", "UnknownHost"),
        (r#"{"auths": {"ghcr.io": {"auth": "<any>"}}}"#, "NotPlain"),
    ]);
}

#[test]
fn the_host_that_an_agents_file_names_wins() {
    check(&[
        (
            r#"{"a":{"url":"https://mcp.test/","headers":{"Authorization":"Bearer <gh>"}},"b":{"url":"https://b.test"}}"#,
            "mcp.test",
        ),
        (
            r#"{"a":{"env":{"GITLAB_TOKEN":"<gl>","GITLAB_API_URL":"https://git.test/api"}},"b":{"env":{"GITLAB_TOKEN":"<gl>2"}}}"#,
            "git.test gitlab",
        ),
        (
            "[mcp_servers.a]\nurl = \"https://mcp.test\"\n[mcp_servers.a.http_headers]\nAuthorization = \"Bearer <gh>\"",
            "mcp.test",
        ),
        (r#"{"oauth":{"accessToken":"sk-ant-oat01-<any>","refreshToken":"sk-ant-ort01-<any>"}}"#, "Renewed Renewed"),
    ]);
}

#[test]
fn a_variable_goes_to_the_address_that_belongs_to_it_and_to_no_other() {
    const AWS: &str = "AWS_ACCESS_KEY_ID=AKIA234567ABCDEFGHI1\nAWS_SECRET_ACCESS_KEY=<any>";
    check(&[
        ("GITHUB_TOKEN=<gh>\nURL=https://app.test\nHOST=0.0.0.0\nGITHUB_REPOSITORY=a/b", "github"),
        ("GITHUB_TOKEN=<gh> # from https://github.com/settings\nGH_HOST=ghe.test", "ghe.test"),
        ("GITLAB_TOKEN=<gl>\nGITLAB_URL=https://git.test\nCOPY=<gl>", "git.test"),
        ("WORK_GITLAB_TOKEN=<gl>\nWORK_GITLAB_URL=https://git.test\nGITLAB_TOKEN=<gl>2", "git.test gitlab"),
        ("WORK_GITLAB_TOKEN=<gl>\nGITLAB_URL=https://git.test", "UnknownHost"),
        ("OPENAI_API_KEY=<ai>\nOPENAI_BASE_URL=https://api.openai.com/v1", "openai"),
        ("OPENAI_API_KEY=<ai>\nOPENAI_BASE_URL=https://llm.test/v1", "llm.test"),
        ("OPENAI_API_KEY=<ai>\n# OPENAI_BASE_URL=https://llm.test/v1", "openai"),
        ("OPENAI_API_KEY=<ai>\nOPENAI_BASE_URL=http://localhost:1234", "NotPlain"),
        ("OPENAI_API_KEY=<ai>\nOPENAI_BASE_URL=${GATEWAY}/v1", "UnknownHost"),
        ("VERCEL_TOKEN=<any>\nVERCEL_URL=app.vercel.app", "UnknownHost"),
        ("API_KEY=<ai>\nBASE_URL=https://llm.test", "UnknownHost"),
        ("SEARCH_API_KEY=<any>\nSEARCH_URL=https://search.test", "search.test?"),
        (
            "services:\n  a:\n    environment:\n    - OPENAI_API_KEY=<ai>\n    - OPENAI_API_BASE=https://llm.test",
            "llm.test",
        ),
        (AWS, "aws"),
        (&format!("{AWS}\nAWS_ENDPOINT_URL_S3=https://store.test"), "store.test"),
        (
            &format!("[a]\n{AWS}\nendpoint_url = https://store.test\n[b]\n{AWS}2")
                .to_lowercase()
                .replace("akia234567abcdefghi1", "AKIA234567ABCDEFGHI1"),
            "store.test aws",
        ),
    ]);
}

#[test]
fn a_file_that_does_not_parse_never_sends_a_token_to_the_public_host() {
    check(&[
        ("ghe.test:\n\toauth_token: <gh>", "ghe.test"),
        ("ghe.test\u{a0}:\n  oauth_token: <gh>", "UnknownHost"),
        ("[PYPI]\nPASSWORD = <pypi>\n[OWN]\nREPOSITORY = https://a.test\nPASSWORD = <pypi>2", "pypi a.test"),
        ("{\n// mine\n\"url\": \"https://a.test\",\n\"headers\": {\"Authorization\": \"Bearer <gh>\"}}", "a.test"),
        (r#"{"args": ["https://mcp.test/sse", "--header", "Authorization: Bearer <gh>"]}"#, "UnknownHost"),
        (r#"{"url": "https://mcp.test", "headers": {"X-GitHub-Token": "<gh>"}}"#, "mcp.test"),
    ]);
}

#[test]
fn a_password_in_a_url_is_stored_as_it_is_sent() {
    assert_eq!(tokens("URL=https://me:pass%2Fword1@a.test/")[0].secret.as_str(), "pass/word1");
}
