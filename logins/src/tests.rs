use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::{Duration, SystemTime};

use garita_policy::Secret;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Error, LoginFile, Tokens, key_in_settings};

fn file_with(agent: &str, content: &Value) -> (TempDir, LoginFile) {
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".agent")).unwrap();
    let file = LoginFile { agent: agent.into(), path: home.path().join(".agent/login.json"), key_source: None };
    fs::write(&file.path, content.to_string()).unwrap();
    (home, file)
}

fn content(file: &LoginFile) -> Value {
    serde_json::from_slice(&fs::read(&file.path).unwrap()).unwrap()
}

fn tokens(answer: &Value) -> Tokens {
    Tokens::parse(&Secret::new(answer.to_string().as_bytes())).unwrap()
}

fn claude(refresh_token: &str) -> Value {
    json!({"claudeAiOauth": {"accessToken": "old", "refreshToken": refresh_token, "subscriptionType": "max"}})
}

#[test]
fn a_refresh_goes_through_a_link_and_keeps_the_rest_of_the_file() {
    let (home, file) = file_with("claude", &claude("first"));
    let target = home.path().join("elsewhere.json");
    fs::rename(&file.path, &target).unwrap();
    symlink(&target, &file.path).unwrap();

    file.begin_update().unwrap().renew(file.read().unwrap(), &tokens(&json!({"access_token": "new"}))).unwrap();
    let login = &content(&file)["claudeAiOauth"];
    assert_eq!([&login["accessToken"], &login["refreshToken"], &login["subscriptionType"]], ["new", "first", "max"]);
    assert!(file.path.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().mode() & 0o777, 0o600);
    assert!(file.companions().iter().all(|path| !path.exists()));
}

#[test]
fn a_refresh_does_not_undo_a_logout_or_a_login_that_came_meanwhile() {
    for meanwhile in [json!({}), claude("another")] {
        let (_home, file) = file_with("claude", &claude("first"));
        let update = file.begin_update().unwrap();
        let spent = file.read().unwrap();
        fs::write(&file.path, meanwhile.to_string()).unwrap();
        update.renew(spent, &tokens(&json!({"access_token": "new"}))).unwrap();
        assert_eq!(content(&file), meanwhile);
    }
}

#[test]
fn a_key_is_found_however_its_file_was_saved() {
    let key = "AIza0123456789abcdefghijklmnopqrstuvwxy";
    for form in ["GEMINI_API_KEY=@", "\u{feff}GEMINI_API_KEY=@\r\n\r\n", "A=b\nexport GEMINI_API_KEY = \"@\" # mine\n"]
    {
        assert_eq!(key_in_settings("gemini", &form.replace('@', key)).as_deref(), Some(key), "{form}");
    }
    for form in ["# GEMINI_API_KEY=@", "OLD_GEMINI_API_KEY=@", "GEMINI_API_KEY=gateway-@"] {
        assert_eq!(key_in_settings("gemini", &form.replace('@', key)), None, "{form}");
    }
}

#[test]
fn a_lock_that_a_killed_agent_left_is_taken_over() {
    let (_home, file) = file_with("claude", &claude("first"));
    let lock = file.path.with_file_name(".oauth_refresh.lock");
    fs::create_dir(&lock).unwrap();
    File::open(&lock).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    assert!(file.begin_update().is_ok());
}

#[test]
fn a_login_for_another_purpose_does_not_replace_a_subscription() {
    let (_home, file) = file_with("claude", &claude("first"));
    let console = json!({"access_token": "a", "refresh_token": "r", "scope": "org:create_api_key user:profile"});
    assert!(matches!(file.begin_update().unwrap().replace(&tokens(&console)), Err(Error::MissingScope(_))));
    assert_eq!(content(&file), claude("first"));
}

#[test]
fn a_hand_back_neither_makes_the_file_unreadable_nor_replaces_one_that_is() {
    let (_home, file) = file_with("claude", &claude("first"));
    let nested = format!("{}{}0{}", "[".repeat(100), "0,".repeat(20_000), "]".repeat(100));
    for entry in [format!("\"{}\"", "x".repeat(1 << 20)), nested] {
        let written = format!(r#"{{"mcpOAuth": {{"server": {entry}}}}}"#);
        assert!(matches!(file.hand_back(None, written.as_bytes()), Err(Error::TooLarge)));
        assert_eq!(content(&file), claude("first"));
    }
    fs::write(&file.path, "{half of a login").unwrap();
    assert!(matches!(file.hand_back(None, br#"{"mcpOAuth": {"server": 1}}"#), Err(Error::Malformed)));
    assert_eq!(fs::read_to_string(&file.path).unwrap(), "{half of a login");
}

#[test]
fn only_the_other_services_logins_that_a_session_changed_are_handed_back() {
    let given = json!({"claudeAiOauth": "placeholders", "mcpOAuth": {"a/b": 1, "both": 1, "removed": 1}});
    let written =
        json!({"claudeAiOauth": "planted", "gateway": {"url": 2}, "mcpOAuth": {"a/b": 2, "both": 2, "new": 2}});
    let real = json!({"claudeAiOauth": "real", "mcpOAuth": {"a/b": 1, "both": 3, "removed": 1}});
    let (_home, file) = file_with("claude", &real);
    let outcome = file.hand_back(Some(&given.to_string()), written.to_string().as_bytes());
    assert_eq!(outcome.unwrap().changed, ["a/b", "new"]);
    let merged = json!({"claudeAiOauth": "real", "mcpOAuth": {"a/b": 2, "both": 3, "removed": 1, "new": 2}});
    assert_eq!(content(&file), merged);
}
